"""Times a layer of experts beside PyTorch's grouped GEMMs, for several numbers of tokens."""

import argparse
from functools import partial
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor
from torch.nn import functional

import cases
import timing
import trt

EXPERTS, ACTIVE, HIDDEN, WIDTH = 64, 8, 2048, 1024
TOKENS = 1, 32, 4096


def mix(x: Tensor, logits: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """As Transformers and torchtitan do it: the choices are sorted by expert."""
    scores, chosen = logits.float().softmax(1).topk(ACTIVE)
    experts, order = chosen.flatten().sort()
    numbers = torch.arange(EXPERTS, device=x.device)
    ends = torch.searchsorted(experts, numbers, right=True, out_int32=True)
    gate, linear = torch._grouped_mm(x[order // ACTIVE], up.mT, ends).chunk(2, 1)
    answers = torch._grouped_mm(functional.silu(gate) * linear, down.mT, ends)
    answers = torch.empty_like(answers).index_copy_(0, order, answers)
    return (answers.unflatten(0, (-1, ACTIVE)) * scores[..., None].to(x.dtype)).sum(1)


def export(path: Path, up: Tensor, down: Tensor) -> None:
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>
        experts (float16[N, {HIDDEN}] x, float16[N, {EXPERTS}] r) => (float16[N, {HIDDEN}] y) {{
          y = com.microsoft.MoE<k = {ACTIVE}, activation_type = "swiglu", swiglu_fusion = 2>
              (x, r, up, "", down) }}"""
    )
    for name, matrices in ("up", up), ("down", down):
        model.graph.initializer.append(numpy_helper.from_array(matrices.half().numpy(), name))
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="keeps the export")
    parser.add_argument("--wait", action="store_true", help="read a line before timing")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    # PyTorch's fast grouped GEMM takes BF16 only.
    up = (torch.randn(EXPERTS, 2 * WIDTH, HIDDEN) / HIDDEN**0.5).bfloat16()
    down = (torch.randn(EXPERTS, HIDDEN, WIDTH) / WIDTH**0.5).bfloat16()
    arguments.work.mkdir(parents=True, exist_ok=True)
    export(path := arguments.work / "experts.onnx", up, down)
    models = {
        n: trt.compile(path, "sm_90", shapes={"x": 3 * ((n, HIDDEN),), "r": 3 * ((n, EXPERTS),)})
        for n in TOKENS
    }
    print("The plans are built.", flush=True)
    if arguments.wait:
        input()

    print("| Tokens | trt, ms | PyTorch, ms | Speed-up | Difference |\n" + "| --- " * 5 + "|")
    up, down = up.cuda(), down.cuda()
    for n, model in models.items():
        x = torch.randn(n, HIDDEN, device="cuda").bfloat16()
        logits = (torch.rand(n, EXPERTS, device="cuda").argsort() / 16).bfloat16()
        runs = partial(model, x.half(), logits.half()), partial(mix, x, logits, up, down)
        ours, theirs = (timing.best_of_two_ms(timing.capture(run)) for run in runs)
        error = cases.relative_error(*(run() for run in runs))
        print(f"| {n} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} | {error:.1e} |")


if __name__ == "__main__":
    main()
