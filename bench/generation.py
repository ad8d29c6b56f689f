"""Times one plan of a Llama at 1B whose cache is its inputs and outputs, as exporters write it."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache

import cases
import families
import timing
import trt

CACHES, HEADS, HEAD_SIZE = 32, 8, 64
NAMES = ["ids", "mask", *(f"past{i}" for i in range(CACHES))]
# The batch, the new tokens and the past ones.
Size = tuple[int, int, int]
PROFILE: list[Size] = [(1, 1, 0), (1, 1, 1000), (32, 2048, 2048)]
PROMPT: Size = (1, 2048, 1)
WARM_UP_STEPS, TIMED_STEPS = 10, 100


class Step(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = families.make_llama()

    def forward(self, ids: Tensor, mask: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        cache: Any = DynamicCache()
        for layer in range(CACHES // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, mask, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def get_shapes(size: Size) -> list[tuple[int, ...]]:
    batch, new, past = size
    return [(batch, new), (batch, past + new), *CACHES * [(batch, HEADS, past, HEAD_SIZE)]]


def make_inputs(size: Size, device: str = "cuda") -> list[Tensor]:
    ids, mask, *past = get_shapes(size)
    return [
        torch.randint(1000, ids, device=device),
        torch.ones(mask, dtype=torch.long, device=device),
        *(torch.randn(shape, dtype=torch.half, device=device) for shape in past),
    ]


def export(module: Step, path: Path) -> None:
    ids, mask, *past = make_inputs((2, 5, 7))
    free = torch.export.Dim.DYNAMIC
    axes = [{0: free, 1: free}, {0: free, 1: free}, CACHES * [{0: free, 2: free}]]
    options = {"dynamic_shapes": axes, "input_names": NAMES, "verbose": False}
    torch.onnx.export(module, (ids, mask, past), path, **options)


def build(path: Path, profile: list[Size]) -> trt.Model:
    bounds = zip(*map(get_shapes, profile), strict=True)
    return trt.compile(path, "sm_90", "fp16", shapes=dict(zip(NAMES, bounds, strict=True)))


def time_steps(model: trt.Model, module: Step, batch: int) -> str:
    """A loop that hands each step's cache to the next, by the wall clock."""
    ids, _, *past = make_inputs((batch, 1, 950))
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        if step == WARM_UP_STEPS:
            torch.cuda.synchronize()
            start = time.perf_counter()
        mask = torch.ones(batch, 951 + step, dtype=torch.long, device="cuda")
        before = past
        logits, *past = model(ids, mask, *before)
    enqueued = time.perf_counter() - start
    torch.cuda.synchronize()
    total = time.perf_counter() - start
    error = cases.relative_error(logits, module(ids, mask, before)[0])
    return (
        f"At batch {batch}, a step takes {total / TIMED_STEPS * 1e3:.3f} ms, and the host "
        f"{enqueued / TIMED_STEPS * 1e3:.3f} ms. The logits differ from PyTorch's by {error:.1e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="keeps the export")
    parser.add_argument("--wait", action="store_true", help="read a line before timing")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    with torch.device("cuda"):
        module = Step().half().eval()
    arguments.work.mkdir(parents=True, exist_ok=True)
    export(module, path := arguments.work / "generation.onnx")
    with ThreadPoolExecutor() as pool:
        general, static = pool.map(partial(build, path), [PROFILE, 3 * [PROMPT]])
    print("The plans are built.", flush=True)
    if arguments.wait:
        input()

    print(f"The working memory is {general._engine.device_memory_size_v2 / 1e9:.2f} GB.")
    for batch in 1, 32:
        print(time_steps(general, module, batch), flush=True)
    inputs = make_inputs(PROMPT)
    one, own = (
        timing.best_of_two_ms(timing.capture(partial(m, *inputs))) for m in (general, static)
    )
    error = cases.relative_error(general(*inputs)[0], module(*inputs[:2], inputs[2:])[0])
    print(
        f"A prompt of {PROMPT[1]} tokens takes {one:.3f} ms, and {own:.3f} ms in its own plan. "
        f"The logits differ from PyTorch's by {error:.1e}."
    )


if __name__ == "__main__":
    main()
