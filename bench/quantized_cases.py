"""The quantized workloads, each with its FP16 form and with what PyTorch says it should give."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

import cases
import workloads
from cases import Case
from quantized_linear import BLOCK, pack, to_blocks

QUANTIZED_FILE = "quantized.onnx"
CALIBRATION_IMAGES = 16


@dataclasses.dataclass
class QuantizedCase:
    plain: Case
    quantized: Case
    file: str = QUANTIZED_FILE
    # More arguments of `trt.compile`.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    # cuBLAS's FP8 product of the same size, which is the mark for INT8 too.
    library: Callable[[], Tensor] | None = None


def make(name: str, folder: Path, device: str = "cuda") -> QuantizedCase:
    workload, precision = name.rsplit("-", 1)
    if name.startswith("matmul"):
        return _product(int(workload.removeprefix("matmul-")), precision, folder, device)
    if precision == "int4":
        case = cases.kept(partial(_export_in_blocks, workload, folder, device), folder, device)
        return QuantizedCase(case, case)
    return _calibrated(workload, precision, folder, device)


def _round(x: Tensor, largest: Tensor, precision: str) -> Tensor:
    if precision == "int8":
        return (x * (127 / largest)).round().clamp(-128, 127) * (largest / 127)
    return (x * (448 / largest)).clamp(-448, 448).to(torch.float8_e4m3fn).float() * (largest / 448)


def _simulate(model: nn.Module, sample: list[Tensor], precision: str) -> None:
    """Rounds each product's weights and input, the latter to the range that `sample` gives it."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    ranges: dict[nn.Module, Tensor] = {}

    def measure(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        ranges[layer] = inputs[0].abs().max()

    hooks = [layer.register_forward_pre_hook(measure) for layer in layers]
    model(*sample)
    for layer, hook in zip(layers, hooks, strict=True):
        hook.remove()
        largest = layer.weight.abs().amax(tuple(range(1, layer.weight.dim())), keepdim=True)
        layer.weight.copy_(_round(layer.weight, largest, precision))
        layer.register_forward_pre_hook(lambda own, x: _round(x[0], ranges[own], precision))


def _calibrated(workload: str, precision: str, folder: Path, device: str) -> QuantizedCase:
    # An image network is exported for any batch, so that a few images can calibrate it.
    rows = None if workload.startswith("bert") else CALIBRATION_IMAGES

    def export() -> Case:
        case = cases.export(*workloads.make(workload), folder, device, {0: "n"} if rows else None)
        case.shapes = {name: 3 * ((*x.shape,),) for name, x in case.inputs.items()}
        return case

    plain = cases.kept(export, folder, device)
    sample = {name: x[:rows] for name, x in plain.inputs.items()}
    cases.forbid_tf32()
    model = workloads.make(workload)[0].to(device)
    _simulate(model, list(sample.values()), precision)
    bound = 2 * cases.relative_error(model(*plain.inputs.values()), plain.expected)
    options = {
        "precision": precision,
        "calibration": [{name: x.cpu().numpy() for name, x in sample.items()}],
        "calibration_cache": folder / "calibration.cache",
    }
    return QuantizedCase(plain, dataclasses.replace(plain, bound=bound), cases.MODEL_FILE, options)


def _export_in_blocks(workload: str, folder: Path, device: str) -> Case:
    """Rounds every matrix first, so that the FP16 file and the INT4 one are the same network."""
    model, arguments = workloads.make(workload)
    for matrix in model.parameters():
        if matrix.dim() == 2:
            values, scales = to_blocks(matrix.to(device))
            matrix.copy_((values * scales).flatten(1))
    case = cases.export(model, arguments, folder, device)
    file = onnx.load(folder / cases.MODEL_FILE)
    onnx.save(_with_int4_weights(file, device), folder / QUANTIZED_FILE)
    return case


def _with_int4_weights(model: onnx.ModelProto, device: str) -> onnx.ModelProto:
    """Uses the operators that ONNX Runtime's quantizer writes for matrices and embeddings."""
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    transposed = {
        node.output[0]: node.input[0]
        for node in graph.node
        if node.op_type == "Transpose" and node.input[0] in tensors
    }

    def read(name: str) -> Tensor:
        if name in transposed:
            return read(transposed[name]).T
        return torch.tensor(numpy_helper.to_array(tensors[name]), device=device)

    def store(name: str, matrix: Tensor, *row_shape: int) -> list[str]:
        values, scales = to_blocks(matrix)
        packed = pack(values).reshape(len(matrix), *row_shape)
        parts = {f"{name}.values": packed, f"{name}.scales": scales[..., 0].half()}
        tensors.update({k: numpy_helper.from_array(x.cpu().numpy(), k) for k, x in parts.items()})
        return list(parts)

    nodes = []
    for node in graph.node:
        common = {"name": node.name, "domain": "com.microsoft", "bits": 4, "block_size": BLOCK}
        if node.op_type == "MatMul" and (node.input[1] in tensors or node.input[1] in transposed):
            matrix = read(node.input[1]).T
            inputs = [node.input[0], *store(node.name, matrix, -1, BLOCK // 2)]
            sizes = {"N": matrix.shape[0], "K": matrix.shape[1]}
            node = helper.make_node("MatMulNBits", inputs, node.output, **sizes, **common)
        elif node.op_type == "Gather" and node.input[0].endswith("embed.weight"):
            values, scales = store(node.name, read(node.input[0]), -1)
            inputs = [values, node.input[1], scales]
            node = helper.make_node("GatherBlockQuantized", inputs, node.output, **common)
        if node.output[0] not in transposed:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in tensors.items() if name in used]
    opsets = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


def _product(size: int, precision: str, folder: Path, device: str) -> QuantizedCase:
    """Two 8-bit inputs with the summed axis last, as tensor cores need, and an FP16 result."""
    plain = cases.matmul_case(size, folder, device)
    element = "int8" if precision == "int8" else "float8e4m3fn"
    matrix = f"{element}[{size}, {size}]"
    text = f"""<ir_version: 9, opset_import: ["" : 20]>
               matmul ({matrix} a, {matrix} b) => (float16[{size}, {size}] {cases.OUTPUT})
               <float s = {{ 0.03125 }}>
               {{ x = DequantizeLinear(a, s)  y = DequantizeLinear(b, s)  t = Transpose(y)
                  p = MatMul(x, t)  {cases.OUTPUT} = Cast<to = 10>(p) }}"""
    onnx.save(onnx.parser.parse_model(text), folder / QUANTIZED_FILE)

    scale = torch.tensor(1 / 32, device=device)
    a, b = ((x / scale).to(torch.float8_e4m3fn) for x in plain.inputs.values())
    library = partial(
        torch._scaled_mm, a, b.T, scale, scale, out_dtype=torch.half, use_fast_accum=True
    )
    if precision == "int8":
        a, b = ((x / scale).round().clamp(-128, 127).char() for x in plain.inputs.values())
    expected = (a.float() * scale) @ (b.float() * scale).T
    # Integer sums are exact, so only the result's own rounding remains.
    bound = 2 * cases.relative_error(library() if precision == "fp8" else expected.half(), expected)
    quantized = Case({"a": a, "b": b}, expected.half(), bound)
    return QuantizedCase(plain, quantized, options={"fast_accumulation": True}, library=library)
