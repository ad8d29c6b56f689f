"""Times one plan for many sizes beside a plan for each size alone, and calls that change size."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import cases
import timing
import trt
import workloads

Size = tuple[int, int]


@dataclass
class Network:
    workload: str
    # The dynamic axes of each input.
    axes: list[list[int]]
    make_inputs: Callable[[int, int], list[Tensor]]
    # The least, the optimum and the greatest.
    profile: list[Size]
    sizes: list[Size]


NETWORKS = {
    "bert": Network(
        "bert-b2-s16",
        [[0, 1], [0, 1]],
        lambda n, length: [torch.randint(1000, 30000, (n, length)), torch.ones(n, length).long()],
        [(1, 1), (32, 384), (64, 512)],
        [(1, 16), (1, 128), (8, 64), (4, 512), (32, 384), (64, 512)],
    ),
    "yolo11s": Network(
        "yolo11s-b1",
        [[0, 2, 3]],
        lambda n, side: [torch.rand(n, 3, side, side)],
        [(1, 320), (8, 640), (32, 1280)],
        [(1, 320), (1, 640), (1, 1280), (8, 640), (32, 320), (16, 1280)],
    ),
    "unet": Network(
        "sd15-unet-b2",
        [[2, 3], [], []],
        lambda n, side: [
            torch.randn(n, 4, side, side).half(),
            torch.tensor([500]),
            torch.randn(n, 77, 768).half(),
        ],
        [(2, 32), (2, 64), (2, 128)],
        [(2, 32), (2, 48), (2, 64), (2, 80), (2, 96), (2, 128)],
    ),
}


def export(network: Network, path: Path) -> None:
    model = workloads.make(network.workload)[0]
    inputs = network.make_inputs(2, network.profile[1][1])
    if network.workload.startswith("yolo"):
        model.get_submodule("model")[-1].dynamic = True
    axes = {
        f"input{i}": {axis: f"axis{axis}" for axis in own} for i, own in enumerate(network.axes)
    }
    if inputs[0].dtype == torch.float16:
        model = model.half()
    options = {"dynamic_axes": axes, "dynamo": False}
    if not network.workload.startswith("yolo"):
        dynamic = [dict.fromkeys(own, torch.export.Dim.DYNAMIC) or None for own in network.axes]
        options = {"dynamic_shapes": dynamic, "verbose": False}
    torch.onnx.export(model, tuple(inputs), path, input_names=list(axes), **options)


def build(network: Network, path: Path, profile: list[Size]) -> tuple[trt.Model, float]:
    examples = zip(*(network.make_inputs(*size) for size in profile), strict=True)
    shapes = {f"input{i}": (a.shape, b.shape, c.shape) for i, (a, b, c) in enumerate(examples)}
    start = time.perf_counter()
    model = trt.compile(path, precision="fp16", shapes=shapes, target="sm_90")
    return model, time.perf_counter() - start


def time_changing_calls(plan: Path, runs: list[list[Tensor]], output: Tensor) -> float:
    """The host's microseconds for a call whose shapes differ from those of the call before."""
    runtime = trt.Runtime(trt.Logger())
    engine = runtime.deserialize_cuda_engine(plan.read_bytes())
    context = engine.create_execution_context() if engine else None
    if not engine or not context:
        raise RuntimeError("the plan did not load")
    context.set_tensor_address(engine.get_tensor_name(len(runs[0])) or "", output.data_ptr())
    times = []
    for inputs in 10 * runs:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for i, x in enumerate(inputs):
            context.set_input_shape(f"input{i}", tuple(x.shape))
            context.set_tensor_address(f"input{i}", x.data_ptr())
        if not context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise RuntimeError("the plan did not run")
        times.append(time.perf_counter() - start)
    torch.cuda.synchronize()
    return statistics.median(times[3 * len(runs) :]) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="keeps the export")
    parser.add_argument("--wait", action="store_true", help="read a line before timing")
    arguments = parser.parse_args()
    os.environ["TRT_CACHE_MIB"] = "0"
    torch.set_grad_enabled(False)
    network, folder = NETWORKS[arguments.network], arguments.work / f"{arguments.network}-sizes"
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / cases.MODEL_FILE).exists():
        export(network, path)
    general, seconds = build(network, path, network.profile)
    general.save(folder / "model.plan")
    own = {size: build(network, path, 3 * [size]) for size in network.sizes}
    ratio = seconds / statistics.mean(each for _, each in own.values())
    print(f"The plan builds in {seconds:.1f} s, {ratio:.1f} times a static one's.", flush=True)
    if arguments.wait:
        input()

    print("| Size | One plan, ms | Its own plan, ms | Ratio | Difference |\n" + "| --- " * 5 + "|")
    runs = [[x.cuda() for x in network.make_inputs(*size)] for size in network.sizes]
    for size, inputs in zip(network.sizes, runs, strict=True):
        models = general, own[size][0]
        one, alone = (timing.best_of_two_ms(timing.capture(partial(m, *inputs))) for m in models)
        results = [model(*inputs) for model in models]
        error = cases.relative_error(*results)
        print(f"| {size} | {one:.3f} | {alone:.3f} | {one / alone:.2f} | {error:.1e} |")
    output = torch.empty(max(general(*inputs).nbytes for inputs in runs), device="cuda")
    host = time_changing_calls(folder / "model.plan", runs, output)
    print(f"A call with changed shapes costs the host {host:.0f} µs.")


if __name__ == "__main__":
    main()
