"""`compile`, on top of the classes that have TensorRT's names."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from . import _files, _names
from ._arrays import ECHO
from ._calibration import ArrayCalibrator, list_batch_files
from ._errors import Error, Reporter
from ._files import PathLike
from ._model import Model
from ._trt import (
    Builder,
    BuilderFlag,
    DataType,
    IBuilderConfig,
    IInt8Calibrator,
    INetworkDefinition,
    IOptimizationProfile,
    IProgressMonitor,
    ITimingCache,
    OnnxParser,
    _model_files,
)

ShapeRange = tuple[Sequence[int], Sequence[int], Sequence[int]]


_FLOATS = {"fp32": DataType.FLOAT, "fp16": DataType.HALF, "bf16": DataType.BF16}


class _TimingFile:
    """The timing cache of one build, and the file that keeps it."""

    def __init__(self, path: PathLike, config: IBuilderConfig, reporter: Reporter) -> None:
        self._path, self._config, self._check = path, config, reporter.check
        self._cache = self._open()
        self._opened = self._text(self._cache)
        self._check(config.set_timing_cache(self._cache, ignore_mismatch=False))

    def _text(self, cache: ITimingCache) -> bytes:
        return bytes(self._check(cache.serialize()))  # type: ignore[call-overload]

    def _open(self) -> ITimingCache:
        """Creates a missing file, so that a bad path fails before a long build."""
        if not Path(self._path).exists():
            empty = self._check(self._config.create_timing_cache(b""))
            _files.write_atomically(self._path, self._text(empty))
        return self._check(self._config.create_timing_cache(_files.read(self._path)))

    def save(self) -> None:
        """Keeps what other builds have added meanwhile, and writes only if something is new."""
        saved = self._open()
        if self._text(saved) != self._opened:
            self._check(self._cache.combine(saved, ignore_mismatch=True))
        if self._text(self._cache) != self._text(saved):
            _files.write_atomically(self._path, self._text(self._cache))


def _make_profile(
    network: INetworkDefinition, shapes: Mapping[str, ShapeRange], reporter: Reporter
) -> IOptimizationProfile:
    profile = reporter.check(network.builder.create_optimization_profile())
    inputs = [x.name for x in map(network.get_input, range(network.num_inputs)) if x]
    for name, bounds in _names.expand(shapes, inputs).items():
        try:
            reporter.check(profile.set_shape(name, *bounds))
        except TypeError:
            raise Error(f"expected (min, opt, max) shapes for '{name}', got {bounds!r}") from None
    return profile


def _set_precision(config: IBuilderConfig, precision: str | None, pins: Mapping[str, str]) -> None:
    flags: dict[str | None, list[BuilderFlag]] = {
        None: [],
        "fp32": [],
        "fp16": [BuilderFlag.FP16],
        "bf16": [BuilderFlag.BF16],
        "int8": [BuilderFlag.INT8, BuilderFlag.FP16],
        "fp8": [BuilderFlag.FP8, BuilderFlag.FP16],
    }
    if precision not in flags:
        raise Error(f"expected a precision among {list(flags)}, got {precision!r}")
    for flag in flags[precision]:
        config.set_flag(flag)
    types = _FLOATS | {"int8": DataType.INT8, "fp8": DataType.FP8}
    for pattern, name in pins.items():
        if name not in types:
            raise Error(f"expected a precision among {list(types)} for '{pattern}', got {name!r}")
        config.set_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        config.set_layer_precision(pattern, types[name])


def _set_io_types(network: INetworkDefinition, types: Mapping[str, str]) -> None:
    tensors = [
        *map(network.get_input, range(network.num_inputs)),
        *map(network.get_output, range(network.num_outputs)),
    ]
    floats = [x for x in tensors if types and x and x.dtype in _FLOATS.values()]
    for pattern, name in types.items():
        if name not in _FLOATS:
            raise Error(f"expected a type among {list(_FLOATS)} for '{pattern}', got {name!r}")
        matches = [x for x in floats if _names.match(pattern, [x.name.removeprefix(ECHO)])]
        if not matches:
            raise Error(f"no float input or output matches '{pattern}' in 'io_types'")
        for tensor in matches:
            tensor.dtype = _FLOATS[name]


def _list_files(model: object, calibration: object, *caches: PathLike | None) -> list[Path]:
    """The files of a build. Raises an error if a cache is also another of them."""
    files = _model_files(model) if isinstance(model, str | os.PathLike) else []
    if isinstance(calibration, str | os.PathLike):
        files += list_batch_files(Path(calibration))
    for cache in filter(None, caches):
        _files.check_output(cache, files)
        files.append(Path(cache))
    return [file.absolute() for file in files]


def _is_pytorch(model: object) -> bool:
    if isinstance(model, str | os.PathLike):
        return Path(model).suffix.lower() == ".pt2"
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def _fill(network: INetworkDefinition, model: Any, reporter: Reporter) -> None:
    parser, check = OnnxParser(network, reporter), reporter.check
    if isinstance(model, str | os.PathLike):
        # Unlike `Path.is_dir`, this does not raise for a name that is too long.
        if os.access(model, os.X_OK) and (files := sorted(map(str, Path(model).glob("*.onnx")))):
            raise Error(f"'{model}' is a directory; name one of its models: {_names.quote(files)}")
        check(parser.parse_from_file(model))
    elif hasattr(model, "SerializeToString"):
        check(parser.parse(model.SerializeToString()))
    elif isinstance(model, bytes | bytearray | memoryview):
        check(parser.parse(model))
    elif hasattr(model, "add_to"):
        model.add_to(network, check)
    else:
        kinds = "a path, bytes, an onnx.ModelProto or a PyTorch module"
        raise Error(f"expected {kinds}, got {type(model).__name__}")


def compile(
    model: Any,
    target: Any = None,
    precision: Literal["fp32", "fp16", "bf16", "int8", "fp8"] | None = None,
    tf32: bool = True,
    shapes: Mapping[str, ShapeRange] | None = None,
    optimization_level: int = 3,
    *,
    example_inputs: Any = None,
    calibration: PathLike | Iterable[Any] | IInt8Calibrator | None = None,
    calibration_method: Literal["entropy", "minmax"] = "minmax",
    calibration_cache: PathLike | None = None,
    layer_precisions: Mapping[str, str] | None = None,
    io_types: Mapping[str, Literal["fp32", "fp16", "bf16"]] | None = None,
    fast_accumulation: bool = False,
    refittable: bool = False,
    timing_cache: PathLike | None = None,
    progress: IProgressMonitor | None = None,
) -> Model:
    """Compiles an ONNX model or a PyTorch program. By default, this needs no GPU.

    Args:
        model: An ONNX model as a path, bytes or an `onnx.ModelProto`. Or else a PyTorch module, an
            `ExportedProgram` or the path of a `.pt2` file.
        target: "host", a GPU from "sm_75" to "sm_120", or several as a sequence or joined by
            commas. A GPU may have its number of SMs, as in "sm_86:46". The default is the best
            for the GPU present, or without one "sm_90,sm_80,host". The example inputs of a module
            may stand here in its place.
        precision: The type that FP32 tensors are stored and multiplied in. "int8" and "fp8"
            quantize the GEMMs of a float model, and leave the rest to FP16.
        tf32: Whether FP32 GEMMs may round their operands to TF32. `NVIDIA_TF32_OVERRIDE=0` in
            the environment forbids that in any case.
        shapes: The (min, opt, max) shapes of dynamic inputs, by names that may contain `*`. An
            input that is left out takes any size.
        optimization_level: 0 to 3 use the cost model. 4 and 5 time schedules, and need the GPU.
        example_inputs: What to trace a module with: a tensor, or a tuple or dict of arguments.
        calibration: The data to quantize by: batches, each an array or arrays by input, a folder
            of .npy files, or a calibrator.
        calibration_method: "entropy" clips outliers, and "minmax" covers them.
        calibration_cache: The file that the ranges are written to or, without data, read from.
        layer_precisions: The least precision of layers by name, such as `{"/head/*": "fp32"}`.
        io_types: Other types for the float inputs and outputs whose names match, such as
            `{"past*": "fp16", "present*": "fp16"}` for a cache. The last match wins.
        fast_accumulation: Whether tensor cores may accumulate FP8 GEMMs in about 14 bits.
        refittable: Whether `Model.refit` can replace the weights.
        timing_cache: The file that keeps timed schedules for later builds. It need not exist yet.
        progress: Is told of each step, and may cancel the build.
    """
    if not isinstance(shapes, Mapping | None):
        raise Error(f"expected 'shapes' as {{input name: (min, opt, max)}}, got {shapes!r}")
    source = model
    if _is_pytorch(model):
        from ._aten.export import import_program

        names = [target] if isinstance(target, str) else target
        if (
            not isinstance(names, list | tuple)
            or not names
            or not all(isinstance(x, str) for x in names)
        ):
            target, example_inputs = None, example_inputs if target is None else target
        model = import_program(model, example_inputs, shapes or {})
    elif example_inputs is not None:
        raise Error("'example_inputs' are only for a PyTorch module")
    sources = _list_files(source, calibration, timing_cache, calibration_cache)
    reporter = Reporter()
    check = reporter.check
    builder = Builder(reporter)

    config = check(builder.create_builder_config())
    if target is not None:
        config.targets = target if isinstance(target, str) else ",".join(target)
    config.builder_optimization_level = optimization_level
    config.progress_monitor = progress
    config.fast_accumulation = fast_accumulation
    timings = None if timing_cache is None else _TimingFile(timing_cache, config, reporter)
    _set_precision(config, precision, layer_precisions or {})
    if refittable:
        config.set_flag(BuilderFlag.REFIT)
    if not tf32:
        config.clear_flag(BuilderFlag.TF32)

    network = check(builder.create_network())
    _fill(network, model, reporter)
    _set_io_types(network, io_types or {})
    if shapes:
        check(config.add_optimization_profile(_make_profile(network, shapes, reporter)))

    calibrator = None
    is_measured = calibration is not None and not isinstance(calibration, IInt8Calibrator)
    if calibration_method != "minmax" and not is_measured:
        logging.getLogger("trt").warning("'calibration_method' has no effect without data")
    if isinstance(calibration, IInt8Calibrator):
        if calibration_cache:
            raise Error("a calibrator keeps its own cache, so 'calibration_cache' cannot apply")
        config.int8_calibrator = calibration
    elif is_measured or calibration_cache:
        calibrator = ArrayCalibrator(network, calibration, calibration_method, calibration_cache)
        config.int8_calibrator = calibrator
    plan = builder.build_serialized_network(network, config)
    if calibrator:
        calibrator.finish(is_built=plan is not None)
    plan = check(plan)
    if timings:
        timings.save()
    compiled = Model(plan)
    compiled._sources = sources
    return compiled
