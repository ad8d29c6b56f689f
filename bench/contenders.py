"""What is timed: trt, and PyTorch's eager mode, Inductor, cuBLAS and cuDNN.

Each contender is a generator with two steps. The first prepares, while others do. The second
measures, with the GPU to itself. Both yield the columns that they have filled.
"""

import copy
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import baseline
import cases
import cliffs
import families
import quantized_cases
import timing
import trt
import workloads
from report import PLAN_FILE, Row, Settings


def _build(model: Path, plan: Path, options: dict[str, Any]) -> float:
    # A tuned build leaves its times beside the model, for scripts/fit-costs.py.
    if "optimization_level" in options:
        os.environ["TRT_DUMP_DIR"] = str(model.parent)
    start = time.perf_counter()
    compiled = trt.compile(model, **options)
    seconds = time.perf_counter() - start
    compiled.save(plan)
    return seconds


class Plan:
    """A case built by trt, with its tensors bound."""

    def __init__(
        self,
        case: cases.Case,
        folder: Path,
        file: str = cases.MODEL_FILE,
        plan_file: str = PLAN_FILE,
        build: Callable[[Path, Path, dict[str, Any]], float] = _build,
        **options: Any,
    ) -> None:
        self.options = {"precision": "fp16", "target": "sm_90", "shapes": case.shapes} | options
        self.build_s = build(folder / file, folder / plan_file, self.options)
        self.case = case
        self.runtime = trt.Runtime(trt.Logger())
        self.engine = self.runtime.deserialize_cuda_engine((folder / plan_file).read_bytes())
        context = self.engine.create_execution_context() if self.engine else None
        if not context:
            raise RuntimeError("the plan did not load")
        self.context = context
        self.output = torch.empty_like(case.expected)
        for name, tensor in case.inputs.items():
            context.set_input_shape(name, tuple(tensor.shape))
        tied = {output: case.inputs[source] for output, source in case.tied.items()}
        for name, tensor in (case.inputs | tied | {cases.OUTPUT: self.output}).items():
            if not self.context.set_tensor_address(name, tensor.data_ptr()):
                raise RuntimeError(f"could not bind {name}")

    def enqueue(self) -> None:
        if not self.context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise RuntimeError("the plan did not run")

    def enqueue_us(self) -> float:
        """The host's time for a call with unchanged addresses, Python's overhead included."""
        stream, times = torch.cuda.current_stream().cuda_stream, []
        for _ in range(25):
            start = time.perf_counter()
            self.context.execute_async_v3(stream)
            times.append(time.perf_counter() - start)
        torch.cuda.synchronize()
        return statistics.median(times) * 1e6

    def list_cliffs(self) -> list[str]:
        return cliffs.find(self.context, self.enqueue)

    def built(self) -> Row:
        return {
            "build_s": self.build_s,
            "kernels": self.engine.num_layers,
            "bound": self.case.bound,
        }

    def error(self, graph: torch.cuda.CUDAGraph) -> float:
        """The error of the very graph that is timed. An unwritten element makes it NaN."""
        self.output.fill_(float("nan"))
        graph.replay()
        return cases.relative_error(self.output, self.case.expected)


def _prepare(
    case: cases.Case, folder: Path, settings: Settings, file: str = cases.MODEL_FILE, **options: Any
) -> tuple[dict[str, Plan], Row]:
    """The default plan and those that `settings` ask for, by their columns."""
    plans = {"trt_ms": Plan(case, folder, file, **options)}
    row = plans["trt_ms"].built()
    # The first build has calibrated for all targets.
    shared = {key: value for key, value in options.items() if key != "calibration"}
    for target in settings.targets:
        plans[f"{target}_ms"] = Plan(case, folder, file, f"{target}.plan", target=target, **shared)
    if settings.baseline:
        build = partial(baseline.build, settings.baseline)
        other = plans["baseline_ms"] = Plan(case, folder, file, "baseline.plan", build, **options)
        own_s = baseline.build(None, folder / file, folder / PLAN_FILE, other.options)
        row["build_ratio"] = own_s / other.build_s
    torch.cuda.empty_cache()
    return plans, row


def _time(
    plans: dict[str, Plan], library: Callable[[], object] | None = None, rounds: int = 3
) -> Row:
    """They take turns, since the chip's clock sinks under this load."""
    graphs = {column: timing.capture(plan.enqueue) for column, plan in plans.items()}
    if library:
        graphs["library_ms"] = timing.capture(library)
    times: dict[str, list[float]] = {column: [] for column in graphs}
    for i in range(2 * rounds if "baseline_ms" in plans else rounds):
        for column in reversed(graphs) if i % 2 else graphs:
            times[column].append(timing.median_ms(graphs[column]))
    row: Row = {column: statistics.median(own) for column, own in times.items()}
    errors = {column: plan.error(graphs[column]) for column, plan in plans.items()}
    row["error"] = errors.pop("trt_ms")
    for column, error in errors.items():
        if not error <= plans[column].case.bound:
            row["failure"] = f"wrong result for {column}, with an error of {error:.1e}"
    return row


def ours(name: str, folder: Path, settings: Settings) -> Iterator[Row]:
    case = cases.network_case(name, folder)
    plans, row = _prepare(case, folder, settings)
    yield row
    if settings.level > 3:
        plans["tuned_ms"] = Plan(
            case, folder, plan_file="tuned.plan", optimization_level=settings.level
        )
        row["tuned_build_s"] = plans["tuned_ms"].build_s
    plan = plans["trt_ms"]
    yield row | _time(plans) | {"enqueue_us": plan.enqueue_us(), "cliffs": plan.list_cliffs()}


def peers(name: str, folder: Path, settings: Settings) -> Iterator[Row]:
    from torch._inductor import config

    torch.backends.cudnn.benchmark = True
    # All peers share the GPU's memory, so none brings its FP32 weights there.
    model, inputs = workloads.to_half(*workloads.make(name))
    model, inputs = model.cuda(), [x.cuda() for x in inputs]

    def prepare(module: Callable[..., object]) -> Callable[[], float]:
        work = partial(module, *inputs)
        if not name.startswith(families.NOT_CAPTURABLE):
            return partial(timing.best_of_two_ms, timing.capture(work))
        for _ in range(3):
            work()
        return partial(timing.kernels_ms, work)

    timers = {"eager_ms": prepare(model)}
    prepared: Row = {}
    # Inductor leaves an LSTM to cuDNN, and fails to compile Mamba-2.
    if not name.startswith(("lstm", "mamba2")):
        # Freezing would take the caches for constants.
        with config.patch(freezing=not name.startswith("decode")):
            start = time.perf_counter()
            # A captured graph does not keep the weights that it reads alive.
            compiled = torch.compile(copy.deepcopy(model))
            timers["inductor_ms"] = prepare(compiled)
            prepared["inductor_build_s"] = time.perf_counter() - start
    torch.cuda.empty_cache()
    yield prepared
    with config.patch(freezing=not name.startswith("decode")):
        yield {column: timer() for column, timer in timers.items()}


def matmul(name: str, folder: Path, settings: Settings) -> Iterator[Row]:
    case = cases.matmul_case(int(name.removeprefix("matmul-")), folder)
    plans, row = _prepare(case, folder, settings)
    yield row
    yield _time(plans, lambda: case.inputs["a"] @ case.inputs["b"], rounds=9)


def quantized(name: str, folder: Path, settings: Settings) -> Iterator[Row]:
    """A quantized build beside our own FP16 one, and a GEMM beside cuBLAS's in FP8 too."""
    case = quantized_cases.make(name, folder)
    plans, row = _prepare(case.quantized, folder, settings, case.file, **case.options)
    plans["fp16_ms"] = Plan(case.plain, folder, plan_file="fp16.plan")
    if case.options.get("precision") == "fp8":
        fast: dict[str, Any] = case.options | {"calibration": None, "fast_accumulation": True}
        plans["fast_ms"] = Plan(case.quantized, folder, case.file, "fast.plan", **fast)
    yield row
    if settings.level > 3:
        options: dict[str, Any] = case.options | {"optimization_level": settings.level}
        plans["tuned_ms"] = Plan(case.quantized, folder, case.file, "tuned.plan", **options)
    row = _time(plans, case.library)
    if name.startswith("resnet"):
        row["images_per_s"] = 1000 * len(case.plain.expected) / row["trt_ms"]
    yield row


def attention(name: str, folder: Path, settings: Settings) -> Iterator[Row]:
    shape = [int(size) for size in name.split("-")[1].split("x")]
    is_causal = name.endswith("-causal")
    case = cases.attention_case(shape, is_causal, folder)
    plans, row = _prepare(case, folder, settings)
    yield row
    attend = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=is_causal)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        yield _time(plans, partial(attend, *case.inputs.values()), 9)
