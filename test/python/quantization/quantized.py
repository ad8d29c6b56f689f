"""Quantized layers in ONNX's text syntax, and a check to one quantization step."""

import ml_dtypes
import numpy as np

from graphs import network, randint, randn
from support import build, reference

FP8 = ml_dtypes.float8_e4m3fn


def codes(dtype, *shape):
    """Random values that cover a quantized type."""
    if dtype is FP8:
        return np.clip(randn(*shape) * 74, -448, 448).astype(FP8)
    limits = ml_dtypes.iinfo(dtype)
    return randint(limits.min, limits.max + 1, *shape).astype(dtype)


def scales(mean, *shape):
    return np.asarray(mean * np.exp(0.2 * randn(*shape)), np.float32)


def to_steps(values):
    """Numbers neighbouring values of a quantized type consecutively."""
    if values.dtype != FP8:
        return values.astype(np.int64)
    bits = values.view(np.uint8).astype(np.int64)
    return np.where(bits < 128, bits, 128 - bits)


def assert_within_a_step(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(to_steps(expected))) > min(16, expected.size / 8), "the case saturates"
    distance = np.abs(to_steps(actual) - to_steps(expected))
    assert distance.max() <= 1
    # Only values next to a tie may differ, so rounding in the wrong way does not pass.
    assert distance.mean() < 0.05


def layer(product, x_shape, w_shape, *, axis, y_shape, types, zeros, after):
    """DQ -> `product` -> bias -> the steps in `after` -> Q, and its inputs.

    `axis` is that of the weights' output channels, and `types` and `zeros` are those of the
    activations and the weights. A weight's zero point of "each" differs by channel.
    """
    x_type, w_type = types
    channels = w_shape[axis]
    depth = np.prod(w_shape) / channels
    bias_shape = (channels,) + (1,) * (len(w_shape) - 2)
    w_zero = np.full(channels, 0 if zeros[1] == "each" else zeros[1])
    if zeros[1] == "each":
        w_zero = randint(-9, 10, channels) + (128 if w_type is np.uint8 else 0)
    inputs = {"x": codes(x_type, *x_shape)}
    body = f"""xf = DequantizeLinear(x, xs, xz)
               wf = DequantizeLinear<axis = {axis}>(w, ws, wz)
               p = {product}(xf, wf)
               v0 = Add(p, b)"""
    for i, step in enumerate(after):
        if step == "residual":
            inputs["r"] = codes(x_type, *y_shape)
            body += f" rf = DequantizeLinear(r, xs, xz)  v{i + 1} = Add(v{i}, rf)"
        else:
            body += f" v{i + 1} = {step}(v{i})"
    body += f" y = QuantizeLinear(v{len(after)}, ys, xz)"
    constants = {
        "w": codes(w_type, *w_shape),
        "ws": scales(1 / 74 / np.sqrt(depth), channels),
        "wz": w_zero.astype(w_type),
        "xs": 1 / 74,
        "xz": np.array(zeros[0]).astype(x_type),
        "b": randn(*bias_shape) / 2,
        "ys": 0.03,
    }
    return network(body, inputs, opset=21, **constants), inputs


def check_layer(model, inputs, target, **options):
    """Compares with ONNX Runtime, which runs the layer unfused, in FP32."""
    if inputs["x"].dtype == FP8:
        expected = _reference_in_fp8(model, inputs)
    else:
        expected = reference(model, inputs)["y"]
    actual = build(model, target, **options).run(inputs)["y"]
    if expected.dtype == FP8:
        # Steps shrink toward zero, where a sum's own rounding spans several of them.
        is_near = np.abs(actual.astype(np.float32) - expected.astype(np.float32)) <= 2**-3
        actual = np.where(is_near, expected, actual)
    assert_within_a_step(actual, expected)


def _reference_in_fp8(model, inputs):
    """ONNX Runtime takes and returns no FP8 arrays, so casts carry the values."""
    from onnx import TensorProto, helper

    outer = type(model)()
    outer.CopyFrom(model)
    graph = outer.graph
    for value in graph.input:
        cast = helper.make_node(
            "Cast", [value.name + "32"], [value.name], to=TensorProto.FLOAT8E4M3FN
        )
        graph.node.insert(0, cast)
    graph.node.append(helper.make_node("Cast", ["y"], ["y32"], to=TensorProto.FLOAT))
    for value in [*graph.input, *graph.output]:
        value.name += "32"
        value.type.tensor_type.elem_type = TensorProto.FLOAT
    wide = {name + "32": x.astype(np.float32) for name, x in inputs.items()}
    return reference(outer, wide)["y32"].astype(FP8)
