"""Times one plan of a Llama whose cache is its inputs and outputs, as exporters write it."""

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
import quantized_linear
import timing
import trt

# The batch, the new tokens and the past ones.
Size = tuple[int, int, int]
PROFILE: list[Size] = [(1, 1, 0), (1, 1, 1000), (32, 2048, 2048)]
PROMPT: Size = (1, 2048, 1)
WARM_UP_STEPS, TIMED_STEPS = 10, 100


class Step(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.caches = 2 * model.config.num_hidden_layers
        self.names = ["ids", "mask", *(f"past{i}" for i in range(self.caches))]

    def forward(self, ids: Tensor, mask: Tensor, past: list[Tensor]) -> tuple[Tensor, ...]:
        cache: Any = DynamicCache()
        for layer in range(self.caches // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, mask, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    def get_shapes(self, size: Size) -> list[tuple[int, ...]]:
        batch, new, past = size
        cache = batch, self.model.config.num_key_value_heads, past, self.model.config.head_dim
        return [(batch, new), (batch, past + new), *self.caches * [cache]]

    def make_inputs(self, size: Size) -> list[Tensor]:
        ids, mask, *past = self.get_shapes(size)
        with self.model.device:
            return [
                torch.randint(1000, ids),
                torch.ones(mask, dtype=torch.long),
                *(torch.randn(shape, dtype=torch.half) for shape in past),
            ]


def export(module: Step, path: Path) -> None:
    ids, mask, *past = module.make_inputs((2, 5, 7))
    free = torch.export.Dim.DYNAMIC
    axes = [{0: free, 1: free}, {0: free, 1: free}, module.caches * [{0: free, 2: free}]]
    options = {"dynamic_shapes": axes, "input_names": module.names, "verbose": False}
    torch.onnx.export(module, (ids, mask, past), path, **options)


def build(module: Step, path: Path, profile: list[Size]) -> trt.Model:
    bounds = zip(*map(module.get_shapes, profile), strict=True)
    return trt.compile(path, "sm_90", "fp16", shapes=dict(zip(module.names, bounds, strict=True)))


def time_steps(model: trt.Model, module: Step, batch: int) -> str:
    """A loop that hands each step's cache to the next, by the wall clock."""
    ids, _, *past = module.make_inputs((batch, 1, 950))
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


def time_prompt(model: trt.Model, module: Step) -> str:
    inputs = module.make_inputs(PROMPT)
    ms = timing.best_of_two_ms(timing.capture(partial(model, *inputs)))
    error = cases.relative_error(model(*inputs)[0], module(*inputs[:2], inputs[2:])[0])
    return f"{PROMPT[1]} tokens take {ms:.3f} ms. The logits differ from PyTorch's by {error:.1e}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("size", nargs="?", choices=families.LLAMAS, default="1b")
    add("--weights", choices=quantized_linear.FORMATS, help="of the linear layers; else FP16")
    add("--static", action="store_true", help="also time a plan for the prompt's size alone")
    add("--work", type=Path, default=Path("build/bench"), help="keeps the export")
    add("--wait", action="store_true", help="read a line before timing")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.half)
    torch.manual_seed(0)
    with torch.device("cuda"):
        module = Step(families.make_llama(arguments.size)).eval()
    if arguments.weights:
        quantized_linear.quantize(module, arguments.weights)
        torch.cuda.empty_cache()
    arguments.work.mkdir(parents=True, exist_ok=True)
    path = arguments.work / f"llama-{arguments.size}-{arguments.weights or 'fp16'}.onnx"
    export(module, path)
    profiles = [PROFILE, 3 * [PROMPT]] if arguments.static else [PROFILE]
    with ThreadPoolExecutor() as pool:
        general, *static = pool.map(partial(build, module, path), profiles)
    print("The plans are built.", flush=True)
    if arguments.wait:
        input()

    general.save(path.with_suffix(".plan"))
    plan, memory = path.with_suffix(".plan").stat().st_size, general._engine.device_memory_size_v2
    print(f"The plan takes {plan / 1e9:.2f} GB, and its working memory {memory / 1e9:.2f} GB.")
    for batch in 1, 32:
        print(time_steps(general, module, batch), flush=True)
    print(time_prompt(general, module))
    for own in static:
        print("In their own plan,", time_prompt(own, module))


if __name__ == "__main__":
    main()
