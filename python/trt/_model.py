"""`Model`, which runs a plan on the tensors of an array library."""

import os
import threading
import weakref
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _files, _names
from ._caches import TorchCaches
from ._contexts import Contexts, Execute, Runner, find_tensors
from ._cuda_arrays import CudaArrays
from ._device_arrays import DeviceArray, Mixed, Pool
from ._errors import Error, Reporter
from ._files import PathLike
from ._trt import (
    ICudaEngine,
    IExecutionContext,
    IHostMemory,
    Refitter,
    Runtime,
    TensorIOMode,
    _Buffer,
    _Signature,
    create_report,
)
from ._types import nptype


class TensorInfo(NamedTuple):
    """An input or output. A size that varies is -1."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _Loaded:
    """What a model has on its device."""

    def __init__(self, engine: ICudaEngine, reporter: Reporter) -> None:
        self.engine = engine
        self.input_names = list(find_tensors(engine, TensorIOMode.INPUT))
        outputs = find_tensors(engine, TensorIOMode.OUTPUT)
        self.output_names = {name.removeprefix(_arrays.ECHO) for name in outputs}
        self.shape_inputs = set(filter(engine.is_shape_inference_io, self.input_names))
        self.contexts = Contexts(engine, reporter)
        self.buffers: dict[str, _Buffer] = {}
        self.pool = Pool(engine)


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
        self._loaded: _Loaded | None = None
        self._companions: dict[str, Any] = {}
        _models[id(self)] = self

    @property
    def targets(self) -> list[str]:
        """The targets that the plan has programs for."""
        return self._inspector.targets

    @property
    def target(self) -> str:
        """Where the model runs: the GPU if the plan has a program for it, else the host."""
        return self._target or self._engine.target

    @property
    def layers(self) -> list[tuple[str, str]]:
        """The name and the schedule of each launch for `target`, even if it cannot run here.

        A kernel that has variants for several sizes is listed once for each.
        """
        return self._inspector.get_layers(self.targets.index(self.target))

    def _load(self) -> _Loaded:
        with self._lock:
            if not self._loaded:
                engine = self._runtime.deserialize_cuda_engine(self._plan, self._target)
                self._loaded = _Loaded(self._reporter.check(engine), self._reporter)
            return self._loaded

    @property
    def _engine(self) -> ICudaEngine:
        return self._load().engine

    def _describe(self, mode: TensorIOMode) -> dict[str, TensorInfo]:
        return {
            name.removeprefix(_arrays.ECHO): TensorInfo(
                tuple(self._engine.get_tensor_shape(name) or ()), np.dtype(nptype(dtype))
            )
            for name, dtype in find_tensors(self._engine, mode).items()
        }

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        """The shape and type of each input. This loads the model."""
        return self._describe(TensorIOMode.INPUT)

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        """The shape and type of each output. This loads the model."""
        return self._describe(TensorIOMode.OUTPUT)

    def run(self, inputs: Mapping[str, Any], *, keep: Collection[str] = ()) -> dict[str, Any]:
        """Runs on NumPy arrays, which must have the inputs' exact types, and waits.

        The outputs that `keep` names stay on the device, each as a `DeviceArray` for later runs.
        A name may contain `*`.
        """
        with self._lock:
            values = inputs.values() if isinstance(inputs, Mapping) else ()
            if not keep and not any(isinstance(x, DeviceArray) for x in values):
                return self._run(inputs, self._numpy())
            loaded, names = self._load(), set[str]()
            for pattern in [keep] if isinstance(keep, str) else keep:
                names.update(_names.match(pattern, loaded.output_names) or [pattern])
            if unknown := names - loaded.output_names:
                known = _names.quote(sorted(loaded.output_names))
                raise Error(f"expected outputs to keep, got {sorted(unknown)}; there are {known}")
            return self._run(inputs, Mixed(loaded.pool, loaded.buffers, names))

    def refit(self, weights: Mapping[str, Any]) -> None:
        """Replaces weights by name, with arrays of any float type. It needs `refittable=True`.

        The weights of a linear layer of PyTorch also go by their name in its `state_dict`, and
        then have its layout.

        Weights that are folded together, such as a filter and its batch norm, must all be given
        the first time. The model keeps a copy of them, so that later calls may give only one.
        """
        with self._lock:
            loaded, check = self._load(), self._reporter.check
            if not loaded.engine.refittable:
                raise Error("the model cannot be refitted; build it with refittable=True")
            loaded.contexts.check_faults()
            refitter, known = Refitter(loaded.engine, self._reporter), dict(self._companions)
            for given, array in weights.items():
                transposed = refitter.get_transposed_weights(given)
                name = transposed or given
                dtype = check(refitter.get_weights_prototype(name)).dtype
                shape = tuple(check(refitter.get_weights_shape(name)))
                own = _arrays.to_weights(given, array, dtype, shape[::-1] if transposed else shape)
                known[name] = own.T.copy() if transposed else own
                check(refitter.set_named_weights(name, known[name]))
            while earlier := known.keys() & refitter.get_missing_weights():
                for name in earlier:
                    check(refitter.set_named_weights(name, known[name]))
            check(refitter.refit_cuda_engine())
            self._companions, self._target = known, loaded.engine.target
            self._plan = check(loaded.engine.serialize())
            self._inspector = check(self._runtime.create_plan_inspector(self._plan))

    def _numpy(self) -> _arrays.Arrays:
        if self.target == "host":
            return _arrays.NumPyOnHost()
        return _arrays.NumPyOnGpu(self._engine, self._load().buffers)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs on tensors that are on the model's device already, given in order or by name.

        Returns a tensor of the same library, or a tuple of them if there are several outputs.
        With PyTorch, the call is asynchronous on the current stream and can be captured in a
        CUDA graph. Other libraries go through DLPack or `__cuda_array_interface__`, and NumPy
        arrays through `run`.

        An asynchronous call cannot raise its own `Fault`. The first call after the GPU has met
        the fault raises it, and so does `check_faults`.
        """
        with self._lock:
            loaded = self._load()
            inputs = dict(zip(loaded.input_names, args, strict=False)) | kwargs
            if len(inputs) != len(args) + len(kwargs):
                raise Error(f"expected one tensor for each of {loaded.input_names}")
            # Shape inputs may come from another library, since the host reads them.
            values = [x for name, x in inputs.items() if name not in loaded.shape_inputs]
            values = values or [*inputs.values()]
            if _arrays.are_numpy(values):
                outputs = self.run(inputs)
            elif _arrays.are_torch(values):
                outputs = self._run(inputs, TorchCaches(loaded.engine.device))
            elif hasattr(values[0], "__cuda_array_interface__") and not hasattr(
                values[0], "__dlpack__"
            ):
                outputs = self._run(inputs, CudaArrays(loaded.engine))
            else:
                outputs = self._run(inputs, _arrays.DLPack(loaded.engine, values[0]))
        results = tuple(outputs.values())
        return results[0] if len(results) == 1 else results

    def _run(
        self,
        inputs: Mapping[str, Any],
        arrays: _arrays.Arrays,
        execute: Execute = IExecutionContext.execute_async_v3,
    ) -> dict[str, Any]:
        try:
            with self._lock:
                return self._load().contexts.run(arrays.queue, Runner.run, inputs, arrays, execute)
        except Error:
            raise
        except RuntimeError as error:
            # A kernel's crash shows only when its results are copied back.
            raise Error(str(error)) from error

    def _call(
        self, signature: _Signature, args: tuple[Any, ...], queue: _arrays.Queue
    ) -> list[Any]:
        with self._lock:
            loaded = self._loaded or self._load()
            return loaded.contexts.run(queue, Runner.call, signature, args, queue)

    def check_faults(self) -> None:
        """Waits for the calls so far, and raises a `Fault` that none of them has raised.

        It does not wait for the replays of a captured graph, so synchronize with those first.
        """
        with self._lock:
            if self._loaded:
                self._loaded.contexts.check_faults()

    def set_random_seed(self, seed: int) -> None:
        """Waits for the calls so far, and restarts the sequence of random values from `seed`."""
        if not 0 <= seed < 1 << 64:
            raise Error(f"expected a seed from 0 to 2^64 - 1, got {seed}")
        with self._lock:
            self._load().contexts.set_seed(seed)

    def _recover_from_fork(self) -> None:
        """Another thread may have been in the middle of a call, which now will never end.

        New contexts also keep the child from repeating the random values of its parent.
        """
        self._lock = threading.RLock()
        self._reporter.take_error()
        if self._loaded:
            _inherited.append(self._loaded.contexts)
            self._loaded.contexts = Contexts(self._loaded.engine, self._reporter)

    def save(self, path: PathLike) -> None:
        """Writes the whole plan or nothing, and never over a file that it was built from."""
        if Path(path).is_file():
            _files.check_output(path, self._sources)
        _files.write_atomically(path, self._plan)
        self._copies.add(Path(path).absolute())

    def save_report(self, path: PathLike, inputs: Mapping[str, Any]) -> None:
        """Times each launch on inputs such as `run` takes, and writes a page of HTML about them."""
        if Path(path).is_file():
            _files.check_output(path, [*self._sources, *self._copies])

        def write(context: IExecutionContext, stream: int) -> bool:
            page = self._reporter.check(create_report(context, stream, self._reporter))
            _files.write_atomically(path, page)
            return True

        with self._lock:
            self._run(inputs, self._numpy(), write)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the plan alone. The copy loads it on its own device, when it first needs it."""
        return Model, (bytes(self._plan), self._target)  # type: ignore[arg-type]


# Unlike a WeakSet, this can be listed while other threads add to it.
_models: weakref.WeakValueDictionary[int, Model] = weakref.WeakValueDictionary()
# Destroying these in the child of a fork would call CUDA, through PyTorch or a plugin.
_inherited: list[Contexts] = []


def _recover_from_fork() -> None:
    for model in _models.values():
        model._recover_from_fork()


os.register_at_fork(after_in_child=_recover_from_fork)


def check_faults() -> None:
    """Calls `Model.check_faults` for every model, including those behind `torch.compile`."""
    for reference in _models.valuerefs():
        if model := reference():
            model.check_faults()


def load(path: PathLike, target: str | None = None) -> Model:
    """Reads and verifies a plan. `target` picks one of its programs."""
    model = Model(_files.read(path), target)
    model._copies.add(Path(path).absolute())
    return model
