"""Writes a workload's ONNX file, and computes what it should give."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

import families
import workloads
from decoder import Decoder, DecoderWithCaches
from report import DYNAMIC

MODEL_FILE = "model.onnx"
OUTPUT = "output"


@dataclass
class Case:
    inputs: dict[str, Tensor]
    # FP32 PyTorch's result, in the type of the model's output.
    expected: Tensor
    # Twice the error of PyTorch at the same precision.
    bound: float
    # The other outputs, each with the input whose address it shares.
    tied: dict[str, str] = field(default_factory=dict)
    # The (min, opt, max) shapes of dynamic inputs.
    shapes: dict[str, Any] | None = None


def relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def network_case(name: str, folder: Path, device: str = "cuda") -> Case:
    def make() -> Case:
        model, arguments = workloads.make(name.removesuffix(DYNAMIC))
        if name in families.HALF:
            model, arguments = (
                model.half(),
                [x.half() if x.is_floating_point() else x for x in arguments],
            )
        if not name.endswith(DYNAMIC):
            return export(model, arguments, folder, device, dynamo=not name.startswith("rtdetr"))
        case = export(model, arguments, folder, device, axes={0: "batch", 1: "length"})
        case.shapes = {k: ((1, 1), (*x.shape,), (2 * len(x), 512)) for k, x in case.inputs.items()}
        return case

    return kept(make, folder, device)


def kept(make: Callable[[], Case], folder: Path, device: str) -> Case:
    """Makes a case in `folder`, unless an earlier run has."""
    saved = folder / "case.pt"
    if not saved.exists():
        partial = saved.with_suffix(".partial")
        torch.save(vars(make()), partial)
        partial.rename(saved)
    return Case(**torch.load(saved, map_location=device))


def export(
    model: nn.Module,
    arguments: list[Tensor],
    folder: Path,
    device: str,
    axes: dict[int, str] | None = None,
    dynamo: bool = True,
) -> Case:
    """Writes the model's file, with `axes` of every input dynamic. Leaves `model` in FP16."""
    exported, output_type, tied = model, next(model.parameters()).dtype, {}
    inputs = {f"input{i}": x for i, x in enumerate(arguments)}
    if isinstance(model, Decoder):
        half = copy.deepcopy(model).half()
        exported, output_type = DecoderWithCaches(half).eval(), torch.float16
        for i, cache in enumerate(half.caches()):
            inputs[f"past{i}"] = cache.clone()
            tied[f"present{i}"] = f"past{i}"
    torch.onnx.export(
        exported,
        tuple(inputs.values()),
        folder / MODEL_FILE,
        input_names=list(inputs),
        output_names=[OUTPUT, *tied],
        dynamo=dynamo,
        dynamic_shapes=axes and [axes] * len(inputs),
        verbose=False,
    )

    forbid_tf32()
    model = model.to(device, torch.float32)
    arguments = [x.to(device, torch.float32 if x.is_floating_point() else None) for x in arguments]
    expected = model(*arguments)
    model, arguments = workloads.to_half(model, arguments)
    bound = 2 * relative_error(model(*arguments), expected)
    return Case(inputs, expected.to(output_type).contiguous(), bound, tied)


def matmul_case(size: int, folder: Path, device: str = "cuda") -> Case:
    """A product of two square FP16 inputs."""
    matrix = f"float16[{size}, {size}]"
    text = f"""<ir_version: 9, opset_import: ["" : 20]>
               matmul ({matrix} a, {matrix} b) => ({matrix} {OUTPUT})
               {{ {OUTPUT} = MatMul(a, b) }}"""
    onnx.save(onnx.parser.parse_model(text), folder / MODEL_FILE)

    forbid_tf32()
    torch.manual_seed(0)
    a, b = (torch.randn(size, size, device=device).half() for _ in range(2))
    expected = a.float() @ b.float()
    return Case({"a": a, "b": b}, expected.half(), 2 * relative_error(a @ b, expected))


def attention_case(shape: list[int], is_causal: bool, folder: Path, device: str = "cuda") -> Case:
    """Attention over FP16 inputs of shape [batch, heads, length, channels]."""
    tensor = f"float16{shape}"
    body = f"""t = Transpose<perm = [0, 1, 3, 2]>(k)  s = MatMul(q, t)  r = Cast<to = 10>(root)
               d = Div(s, r)  p = Softmax(d)  {OUTPUT} = MatMul(p, v)"""
    if is_causal:
        body = f"{OUTPUT} = Attention<is_causal = 1>(q, k, v)"
    text = f"""<ir_version: 10, opset_import: ["" : 23]>
               attention ({tensor} q, {tensor} k, {tensor} v) => ({tensor} {OUTPUT})
               <float root = {{ {shape[3] ** 0.5} }}> {{ {body} }}"""
    onnx.save(onnx.parser.parse_model(text), folder / MODEL_FILE)

    forbid_tf32()
    torch.manual_seed(0)
    inputs = {name: torch.randn(shape, device=device).half() for name in "qkv"}
    attend = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=is_causal)
    expected = attend(*(x.float() for x in inputs.values())).contiguous()
    return Case(inputs, expected.half(), 2 * relative_error(attend(*inputs.values()), expected))


def forbid_tf32() -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
