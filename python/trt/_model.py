"""`Model`, which runs a plan on the tensors of an array library."""

import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from . import _arrays, _files
from ._errors import Error, Reporter
from ._files import PathLike
from ._trt import (
    DataType,
    ICudaEngine,
    IExecutionContext,
    IHostMemory,
    IOutputAllocator,
    Runtime,
    TensorFormat,
    TensorIOMode,
    _Buffer,
    create_report,
)
from ._types import PACKED

_Execute = Callable[[IExecutionContext, int], object]

# In a plan, this sets an output apart from an input that has its name.
_ECHO = "trt.output:"


def _tensors(engine: ICudaEngine, mode: TensorIOMode) -> dict[str, DataType]:
    names = map(engine.get_tensor_name, range(engine.num_io_tensors))
    return {n: engine.get_tensor_dtype(n) for n in names if engine.get_tensor_mode(n) == mode}


class _Runner(IOutputAllocator):
    """An execution context that takes its tensors from an array library."""

    def __init__(self, engine: ICudaEngine, reporter: Reporter) -> None:
        super().__init__()
        self._check = reporter.check
        self._inputs = _tensors(engine, TensorIOMode.INPUT)
        self._outputs = _tensors(engine, TensorIOMode.OUTPUT)
        self._packed = [n for n, dtype in (self._inputs | self._outputs).items() if dtype in PACKED]
        self._shape_inputs = set(filter(engine.is_shape_inference_io, self._inputs))
        for name in self._inputs | self._outputs:
            if (layout := engine.get_tensor_format(name)) != TensorFormat.LINEAR:
                raise Error(f"'{name}' has the format {layout.name}; use IExecutionContext")
        self._context = self._check(engine.create_execution_context())
        self._arrays: _arrays.Arrays | None = None
        self._failure: Exception | None = None

    def run(
        self, inputs: Mapping[str, Any], arrays: _arrays.Arrays, execute: _Execute
    ) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            raise Error(f"expected a dict of {list(self._inputs)}, got {type(inputs).__name__}")
        if inputs.keys() != self._inputs.keys():
            raise Error(f"expected the inputs {list(self._inputs)}, got {list(inputs)}")
        if self._packed and not isinstance(arrays, _arrays.NumPyOnHost | _arrays.NumPyOnGpu):
            raise Error(f"'{self._packed[0]}' is packed; use run() or IExecutionContext")
        # The host reads shape inputs, wherever the rest is.
        on_host = _arrays.NumPyOnHost()
        for name, dtype in self._inputs.items():
            value = inputs[name]
            if name in self._shape_inputs:
                value = value.cpu() if _arrays.are_torch([value]) else value
                address, shape = on_host.borrow(name, value, dtype)
            else:
                address, shape = arrays.borrow(name, value, dtype)
            self._check(self._context.set_input_shape(name, shape))
            self._context.set_tensor_address(name, address)

        self._arrays = arrays
        self._set_allocator(self)
        try:
            self._check(execute(self._context, arrays.stream))
        except Error as error:
            raise error from self._failure
        finally:
            # Left in place, this cycle would hold the GPU's memory until a garbage collection.
            self._set_allocator(None)
            self._arrays = self._failure = None
        return {name.removeprefix(_ECHO): arrays.result(name) for name in self._outputs}

    def _set_allocator(self, allocator: IOutputAllocator | None) -> None:
        for name in self._outputs:
            self._context.set_output_allocator(name, allocator)

    def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
        shape = self._context.get_tensor_shape(name)
        assert self._arrays is not None and shape is not None
        try:
            return self._arrays.allocate(name, tuple(shape), self._outputs[name])
        except Exception as failure:
            self._failure = failure
            return 0


class Model:
    """A plan, which is loaded on its device when it is first needed. Threads may share it."""

    # Pickles name the class by this.
    __module__ = "trt"

    def __init__(self, plan: bytes | IHostMemory, target: str | None = None) -> None:
        """Verifies the bytes of a plan. `target` picks one of its programs."""
        self._plan = plan
        self._reporter = Reporter()
        self._runtime = Runtime(self._reporter)
        self._runtime.engine_host_code_allowed = True
        # The files that the plan was built from, and those that hold it.
        self._sources: list[Path] = []
        self._copies: set[Path] = set()
        self._inspector = self._reporter.check(self._runtime.create_plan_inspector(plan))
        if target is not None and target not in self.targets:
            found = ", ".join(self.targets)
            raise Error(f"the plan has no program for '{target}', only for {found}")
        self._target = self.targets[0] if len(self.targets) == 1 else target
        self._lock = threading.RLock()
        # Runs on different streams may overlap, so each stream has its own working memory.
        self._runners: dict[int, _Runner] = {}
        self._buffers: dict[str, _Buffer] = {}

    @property
    def targets(self) -> list[str]:
        """The targets that the plan has programs for."""
        return self._inspector.targets

    @property
    def target(self) -> str:
        """Where the model runs: the GPU if the plan has a program for it, else the host."""
        with self._lock:
            return self._target or self._engine.target

    @property
    def layers(self) -> list[tuple[str, str]]:
        """The name and the schedule of each launch for `target`, even if it cannot run here."""
        return self._inspector.get_layers(self.targets.index(self.target))

    @cached_property
    def _engine(self) -> ICudaEngine:
        return self._reporter.check(self._runtime.deserialize_cuda_engine(self._plan, self._target))

    @cached_property
    def _input_names(self) -> list[str]:
        return list(_tensors(self._engine, TensorIOMode.INPUT))

    @cached_property
    def _shape_inputs(self) -> set[str]:
        return set(filter(self._engine.is_shape_inference_io, self._input_names))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Runs on NumPy arrays, which must have the inputs' exact types, and waits."""
        with self._lock:
            return self._run(inputs, self._numpy())

    def _numpy(self) -> _arrays.Arrays:
        if self.target == "host":
            return _arrays.NumPyOnHost()
        return _arrays.NumPyOnGpu(self._engine, self._buffers)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs on tensors that are on the model's device already, given in order or by name.

        Returns a tensor of the same library, or a tuple of them if there are several outputs.
        With PyTorch, the call is asynchronous on the current stream and can be captured in a
        CUDA graph. Other libraries go through DLPack, and NumPy arrays through `run`.
        """
        with self._lock:
            inputs = dict(zip(self._input_names, args, strict=False)) | kwargs
            if len(inputs) != len(args) + len(kwargs):
                raise Error(f"expected one tensor for each of {self._input_names}")
            # Shape inputs may come from another library, since the host reads them.
            values = [x for name, x in inputs.items() if name not in self._shape_inputs]
            values = values or [*inputs.values()]
            if _arrays.are_numpy(values):
                outputs = self.run(inputs)
            elif _arrays.are_torch(values):
                outputs = self._run(inputs, _arrays.Torch(self._engine))
            else:
                outputs = self._run(inputs, _arrays.DLPack(self._engine, values[0]))
        results = tuple(outputs.values())
        return results[0] if len(results) == 1 else results

    def _run(
        self,
        inputs: Mapping[str, Any],
        arrays: _arrays.Arrays,
        execute: _Execute = IExecutionContext.execute_async_v3,
    ) -> dict[str, Any]:
        if arrays.stream not in self._runners:
            self._runners[arrays.stream] = _Runner(self._engine, self._reporter)
        try:
            return self._runners[arrays.stream].run(inputs, arrays, execute)
        except Error:
            raise
        except RuntimeError as error:
            # A kernel's fault shows only when its results are copied back.
            raise Error(str(error)) from error

    def save(self, path: PathLike) -> None:
        """Writes the whole plan or nothing, and never over a file that it was built from."""
        _files.check_output(path, filter(Path.is_file, self._sources))
        _files.write_atomically(path, self._plan)
        self._copies.add(Path(path).absolute())

    def save_report(self, path: PathLike, inputs: Mapping[str, Any]) -> None:
        """Times each launch on inputs such as `run` takes, and writes a page of HTML about them."""
        _files.check_output(path, filter(Path.is_file, [*self._sources, *self._copies]))

        def write(context: IExecutionContext, stream: int) -> bool:
            page = self._reporter.check(create_report(context, stream, self._reporter))
            _files.write_atomically(path, page)
            return True

        with self._lock:
            self._run(inputs, self._numpy(), write)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the plan alone. The copy loads it on its own device, when it first needs it."""
        return Model, (bytes(self._plan), self._target)  # type: ignore[arg-type]


def load(path: PathLike, target: str | None = None) -> Model:
    """Reads and verifies a plan. `target` picks one of its programs."""
    model = Model(_files.read(path), target)
    model._copies.add(Path(path).absolute())
    return model
