"""What is timed: trt, and PyTorch's eager mode, Inductor, cuBLAS and cuDNN.

Each contender is a generator with two steps. The first prepares, while others do. The second
measures, with the GPU to itself. Both yield the columns that they have filled.
"""

import copy
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import cases
import quantized_cases
import timing
import trt
import workloads
from report import LEVEL_VARIABLE, PLAN_FILE, Row


class Plan:
    """A case built by trt, with its tensors bound."""

    def __init__(
        self, case: cases.Case, folder: Path, file: str = cases.MODEL_FILE, **options: Any
    ) -> None:
        start = time.perf_counter()
        options.setdefault("precision", "fp16")
        model = trt.compile(folder / file, target="sm_90", shapes=case.shapes, **options)
        self.build_s = time.perf_counter() - start
        self.kernels = len(model.layers)
        model.save(folder / PLAN_FILE)

        self.case = case
        self.runtime = trt.Runtime(trt.Logger())
        self.engine = self.runtime.deserialize_cuda_engine((folder / PLAN_FILE).read_bytes())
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

    def built(self) -> Row:
        return {"build_s": self.build_s, "kernels": self.kernels, "bound": self.case.bound}

    def error(self, graph: torch.cuda.CUDAGraph) -> float:
        """The error of the very graph that is timed. An unwritten element makes it NaN."""
        self.output.fill_(float("nan"))
        graph.replay()
        return cases.relative_error(self.output, self.case.expected)


def ours(name: str, folder: Path) -> Iterator[Row]:
    plan = Plan(cases.network_case(name, folder), folder)
    torch.cuda.empty_cache()
    yield plan.built()
    graph = timing.capture(plan.enqueue)
    row = {"trt_ms": timing.best_of_two_ms(graph), "error": plan.error(graph)}
    row["enqueue_us"] = plan.enqueue_us()
    if (level := int(os.environ[LEVEL_VARIABLE])) > 3:
        tuned = Plan(plan.case, folder, optimization_level=level)
        graph = timing.capture(tuned.enqueue)
        row |= {"tuned_ms": timing.best_of_two_ms(graph), "tuned_build_s": tuned.build_s}
        row["error"] = float(np.maximum(row["error"], tuned.error(graph)))
    yield row


def peers(name: str, folder: Path) -> Iterator[Row]:
    from torch._inductor import config

    torch.backends.cudnn.benchmark = True
    model, inputs = workloads.make(name)
    model, inputs = workloads.to_half(model.cuda(), [x.cuda() for x in inputs])
    graphs = {"eager_ms": timing.capture(lambda: model(*inputs))}
    prepared: Row = {}
    # Inductor leaves an LSTM to cuDNN, and freezing would take the caches for constants.
    if not name.startswith("lstm"):
        with config.patch(freezing=not name.startswith("decode")):
            start = time.perf_counter()
            compiled = torch.compile(copy.deepcopy(model))
            graphs["inductor_ms"] = timing.capture(lambda: compiled(*inputs))
            prepared["inductor_build_s"] = time.perf_counter() - start
    yield prepared
    yield {column: timing.best_of_two_ms(graph) for column, graph in graphs.items()}


def _take_turns(plan: Plan, peer: Callable[[], object]) -> Row:
    """trt and a library's kernel alternate, since the chip's clock sinks under this load."""
    graph, library = timing.capture(plan.enqueue), timing.capture(peer)
    rounds = [(timing.median_ms(graph), timing.median_ms(library)) for _ in range(9)]
    trt_ms, library_ms = map(statistics.median, zip(*rounds, strict=True))
    return {"trt_ms": trt_ms, "library_ms": library_ms, "error": plan.error(graph)}


def matmul(name: str, folder: Path) -> Iterator[Row]:
    case = cases.matmul_case(int(name.removeprefix("matmul-")), folder)
    plan = Plan(case, folder)
    yield plan.built()
    yield _take_turns(plan, lambda: case.inputs["a"] @ case.inputs["b"])


def quantized(name: str, folder: Path) -> Iterator[Row]:
    """A quantized build beside our own FP16 one, and a product beside cuBLAS's in FP8 too."""
    case = quantized_cases.make(name, folder)
    plans = {"fp16_ms": Plan(case.plain, folder)}
    plans["trt_ms"] = plan = Plan(case.quantized, folder, case.file, **case.options)
    torch.cuda.empty_cache()
    yield plan.built()
    if (level := int(os.environ[LEVEL_VARIABLE])) > 3:
        options = case.options | {"optimization_level": level}
        plans["fp16_ms"] = Plan(case.plain, folder, optimization_level=level)
        plans["trt_ms"] = plan = Plan(case.quantized, folder, case.file, **options)
    graphs = {column: timing.capture(each.enqueue) for column, each in plans.items()}
    if case.library:
        graphs["library_ms"] = timing.capture(case.library)
    rounds = [[timing.median_ms(graph) for graph in graphs.values()] for _ in range(3)]
    row = dict(zip(graphs, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    if not plans["fp16_ms"].error(graphs["fp16_ms"]) <= case.plain.bound:
        raise RuntimeError("wrong result in FP16")
    if name.startswith("resnet"):
        row["images_per_s"] = 1000 * len(plan.output) / row["trt_ms"]
    yield row | {"error": plan.error(graphs["trt_ms"])}


def attention(name: str, folder: Path) -> Iterator[Row]:
    shape = [int(size) for size in name.removeprefix("attention-").split("x")]
    case = cases.attention_case(shape, folder)
    plan = Plan(case, folder)
    yield plan.built()
    q, k, v = case.inputs.values()
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        yield _take_turns(plan, lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v))
