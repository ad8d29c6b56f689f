"""`compile`, `load` and `Model`, on top of the classes that have TensorRT's names."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from . import _arrays, _files
from ._calibration import ArrayCalibrator
from ._errors import Error, Reporter
from ._files import PathLike
from ._trt import (
    Builder,
    BuilderFlag,
    DataType,
    IBuilderConfig,
    ICudaEngine,
    IExecutionContext,
    IHostMemory,
    IInt8Calibrator,
    IOutputAllocator,
    IProgressMonitor,
    OnnxParser,
    Runtime,
    TensorFormat,
    TensorIOMode,
    _Buffer,
    create_report,
)
from ._types import PACKED

ShapeRange = tuple[Sequence[int], Sequence[int], Sequence[int]]
_Execute = Callable[[IExecutionContext, int], object]

# In a plan, this sets an output apart from an input that has its name.
_ECHO = "trt.output:"


class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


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
        self._plan = plan
        self._reporter = Reporter()
        self._runtime = Runtime(self._reporter)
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

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Runs on NumPy arrays, which must have the inputs' exact types, and waits."""
        with self._lock:
            return self._run(inputs, self._numpy())

    def _numpy(self) -> _arrays.Arrays:
        if self.target == "host":
            return _arrays.NumPyOnHost()
        return _arrays.NumPyOnGpu(self._engine, self._buffers)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs on tensors that are on the model's device already, given in order or by name.

        Returns a tensor of the same library, or a tuple of them if there are several outputs.
        With PyTorch, the call is asynchronous on the current stream and can be captured in a
        CUDA graph. Other libraries go through DLPack, and NumPy arrays through `run`.
        """
        with self._lock:
            inputs = dict(zip(self._input_names, args, strict=False)) | kwargs
            values = [*args, *kwargs.values()]
            if len(inputs) != len(values):
                raise Error(f"expected one tensor for each of {self._input_names}")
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
        """Writes the plan: the whole file or nothing."""
        _files.write_atomically(path, self._plan)

    def save_report(self, path: PathLike, inputs: Mapping[str, Any]) -> None:
        """Times each launch on inputs such as `run` takes, and writes a page of HTML about them."""

        def write(context: IExecutionContext, stream: int) -> bool:
            page = self._reporter.check(create_report(context, stream, self._reporter))
            _files.write_atomically(path, page)
            return True

        with self._lock:
            self._run(inputs, self._numpy(), write)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the plan alone. The copy loads it on its own device, when it first needs it."""
        return Model, (bytes(self._plan), self._target)  # type: ignore[arg-type]


def _set_precision(config: IBuilderConfig, precision: str | None, pins: Mapping[str, str]) -> None:
    flags: dict[str | None, list[BuilderFlag]] = {
        None: [],
        "fp16": [BuilderFlag.FP16],
        "bf16": [BuilderFlag.BF16],
        "int8": [BuilderFlag.INT8, BuilderFlag.FP16],
        "fp8": [BuilderFlag.FP8, BuilderFlag.FP16],
    }
    if precision not in flags:
        raise Error(f"expected a precision among {list(flags)}, got {precision!r}")
    for flag in flags[precision]:
        config.set_flag(flag)
    types = {
        "fp32": DataType.FLOAT,
        "fp16": DataType.HALF,
        "bf16": DataType.BF16,
        "int8": DataType.INT8,
        "fp8": DataType.FP8,
    }
    for pattern, name in pins.items():
        if name not in types:
            raise Error(f"expected a precision among {list(types)} for '{pattern}', got {name!r}")
        config.set_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        config.set_layer_precision(pattern, types[name])


def compile(
    model: PathLike | bytes | _ModelProto,
    target: str | Sequence[str] | None = None,
    precision: Literal["fp16", "bf16", "int8", "fp8"] | None = None,
    tf32: bool = True,
    shapes: Mapping[str, ShapeRange] | None = None,
    optimization_level: int = 3,
    *,
    calibration: PathLike | Iterable[Any] | IInt8Calibrator | None = None,
    calibration_method: Literal["entropy", "minmax"] = "minmax",
    calibration_cache: PathLike | None = None,
    layer_precisions: Mapping[str, str] | None = None,
    timing_cache: PathLike | None = None,
    progress: IProgressMonitor | None = None,
) -> Model:
    """Compiles an ONNX model. By default, this needs no GPU.

    Args:
        model: A path, the bytes of a file, or an `onnx.ModelProto`.
        target: "sm_90", "sm_80", "host", or several as a sequence or joined by commas. The default
            is the best for the GPU present, else the host.
        precision: The type that FP32 tensors are stored and multiplied in. "int8" and "fp8"
            quantize the products of a float model, and leave the rest to FP16.
        tf32: Whether FP32 products may round their operands to TF32.
        shapes: The (min, opt, max) shapes of dynamic inputs. Those left out take any size.
        optimization_level: 4 and 5 time schedules, and so need the GPU. 0 to 3 build alike.
        calibration: The data to quantize by: batches, each an array or arrays by input, a folder
            of .npy files, or a calibrator.
        calibration_method: "entropy" clips outliers, and "minmax" covers them.
        calibration_cache: The file that the ranges are written to or, without data, read from.
        layer_precisions: The least precision of layers by name, such as `{"/head/*": "fp32"}`.
        timing_cache: The file that keeps timed schedules for later builds. It need not exist yet.
        progress: Is told of each step, and may cancel the build.
    """
    reporter = Reporter()
    check = reporter.check
    builder = Builder(reporter)

    config = check(builder.create_builder_config())
    if target is not None:
        config.targets = target if isinstance(target, str) else ",".join(target)
    config.builder_optimization_level = optimization_level
    config.progress_monitor = progress
    if timing_cache is not None:
        stored = _files.read(timing_cache) if Path(timing_cache).exists() else b""
        timings = check(config.create_timing_cache(stored))
        check(config.set_timing_cache(timings, ignore_mismatch=False))
    _set_precision(config, precision, layer_precisions or {})
    if not tf32:
        config.clear_flag(BuilderFlag.TF32)
    if shapes:
        profile = check(builder.create_optimization_profile())
        for name, bounds in shapes.items():
            if len(bounds) != 3 or not all(hasattr(shape, "__len__") for shape in bounds):
                raise Error(f"expected (min, opt, max) shapes for '{name}', got {bounds!r}")
            check(profile.set_shape(name, *bounds))
        check(config.add_optimization_profile(profile))

    network = check(builder.create_network())
    parser = OnnxParser(network, reporter)
    if isinstance(model, str | os.PathLike):
        check(parser.parse_from_file(model))
    elif hasattr(model, "SerializeToString"):
        check(parser.parse(model.SerializeToString()))
    else:
        check(parser.parse(model))

    calibrator = None
    if isinstance(calibration, IInt8Calibrator):
        if calibration_cache:
            raise Error("a calibrator keeps its own cache, so 'calibration_cache' cannot apply")
        config.int8_calibrator = calibration
    elif calibration is not None or calibration_cache:
        calibrator = ArrayCalibrator(network, calibration, calibration_method, calibration_cache)
        config.int8_calibrator = calibrator
    plan = builder.build_serialized_network(network, config)
    if calibrator:
        calibrator.finish(is_built=plan is not None)
    plan = check(plan)
    if timing_cache is not None:
        _files.write_atomically(timing_cache, check(timings.serialize()))
    return Model(plan)


def load(path: PathLike, target: str | None = None) -> Model:
    """Reads and verifies a plan. `target` picks one of its programs."""
    return Model(_files.read(path), target)
