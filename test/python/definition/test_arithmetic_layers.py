"""Functions, quantization and reductions as layers, against ONNX Runtime or NumPy."""

import ml_dtypes
import numpy as np
import pytest

import trt
from defining import STRONGLY_TYPED, Definition, ort, softmax
from graphs import randn


@pytest.fixture
def d(target):
    return Definition(target)


def test_activations(d):
    x = randn(3, 7) * 2
    nodes = {
        "RELU": "y = Relu(x)",
        "SIGMOID": "y = Sigmoid(x)",
        "TANH": "y = Tanh(x)",
        "LEAKY_RELU": "y = LeakyRelu<alpha=0.3>(x)",
        "ELU": "y = Elu<alpha=0.3>(x)",
        "SELU": "y = Selu<alpha=0.3, gamma=0.7>(x)",
        "SOFTSIGN": "y = Softsign(x)",
        "SOFTPLUS": "s = Mul(x, b)  t = Softplus(s)  y = Mul(t, a)",
        "CLIP": "y = Clip(x, a, b)",
        "HARD_SIGMOID": "y = HardSigmoid<alpha=0.3, beta=0.7>(x)",
        "SCALED_TANH": "s = Mul(x, b)  t = Tanh(s)  y = Mul(t, a)",
        "THRESHOLDED_RELU": "y = ThresholdedRelu<alpha=0.3>(x)",
        "GELU_ERF": "y = Gelu(x)",
        "GELU_TANH": 'y = Gelu<approximate="tanh">(x)',
    }
    tensor = d.input(x)
    for name, kind in trt.ActivationType.__members__.items():
        d.expect(
            d.add("activation", tensor, kind, alpha=0.3, beta=0.7),
            ort(nodes[name], x=x, a=0.3, b=0.7),
        )
    # Without parameters, each is the function that its name usually stands for.
    for name in (
        "LEAKY_RELU",
        "ELU",
        "SELU",
        "SOFTPLUS",
        "CLIP",
        "HARD_SIGMOID",
        "THRESHOLDED_RELU",
    ):
        operator = name.title().replace("_", "")
        d.expect(
            d.add("activation", tensor, trt.ActivationType[name]), ort(f"y = {operator}(x)", x=x)
        )
    slope = randn(1, 7)
    d.expect(d.add("parametric_relu", tensor, d.constant(slope)), np.where(x < 0, x * slope, x))
    d.check()


def test_unary_and_elementwise(d):
    x, y = randn(3, 5), np.abs(randn(1, 5)) + 1
    p, q = x > 0, randn(3, 5) > 0
    tx, ty, tp, tq = map(d.input, (x, y, p, q))
    spelled = {"RECIP": "Reciprocal", "ISINF": "IsInf", "ISNAN": "IsNaN"}
    for name, kind in trt.UnaryOperation.__members__.items():
        array, tensor = {"NOT": (p, tp), "ACOSH": (y, ty)}.get(name, (x, tx))
        d.expect(
            d.add("unary", tensor, kind), ort(f"y = {spelled.get(name, name.title())}(x)", x=array)
        )
    results = {"SUM": x + y, "PROD": x * y, "MAX": np.maximum(x, y), "MIN": np.minimum(x, y)}
    results |= {"SUB": x - y, "DIV": x / y, "FLOOR_DIV": x // y, "EQUAL": x == y}
    for name, result in (results | {"GREATER": x > y, "LESS": x < y}).items():
        d.expect(d.op(name, tx, ty), result)
    for name, result in {"AND": p & q, "OR": p | q, "XOR": p ^ q}.items():
        d.expect(d.op(name, tp, tq), result)
    d.expect(d.op("POW", ty, tx), y**x)
    d.expect(d.op("SUM", tx, d.input(y.astype(np.float16))), x + y.astype(np.float16))
    d.expect(d.add("select", tp, tx, ty), np.where(p, x, y))
    d.expect(d.add("cast", ty, trt.int32), y.astype(np.int32))
    identity = d.add("identity", tp)
    identity.set_output_type(0, trt.float32)
    d.expect(identity, p.astype(np.float32))
    d.check()


def test_scale_and_normalization(d):
    x, each, other = randn(2, 6, 3, 4), randn(1, 6, 1, 1), randn(1, 6, 1, 1)
    image, mode, two = d.input(x), trt.ScaleMode, np.float32([2])
    d.expect(d.add("scale", image, mode.CHANNEL, each, other), x * other + each)
    d.expect(d.add("scale", image, mode.UNIFORM, two, None, two), (x + 2) ** 2)
    d.expect(d.add("scale_nd", image, mode.ELEMENTWISE, None, x[0, 0], None, 2), x * x[0, 0])
    vectors = {"x": x, "s": each.ravel(), "b": other.ravel()}
    parameters = ("normalization", image, d.constant(each), d.constant(other), 0b1100)
    d.expect(
        d.add(*parameters, epsilon=0.1),
        ort("y = InstanceNormalization<epsilon=0.1>(x,s,b)", **vectors),
    )
    groups = x.reshape(2, 2, -1)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    d.expect(d.add(*parameters, num_groups=2), unit.reshape(x.shape) * each + other)
    s, b = each[:, :2], other[:, :2]
    d.expect(
        d.add("normalization", image, d.constant(s), d.constant(b), 0b1100, num_groups=2),
        (unit * s[..., 0] + b[..., 0]).reshape(x.shape),
    )
    d.check()


def test_quantization(d):
    x, scales, blocks = randn(4, 32), np.float32([0.01, 0.02, 0.05, 0.1]), np.abs(randn(4, 2)) + 0.1
    tensor = d.input(x)
    for scale, dtype, attributes in [
        (scales, trt.int8, "axis=0"),
        (blocks, trt.int4, "axis=1, block_size=16"),
        (scales[0], trt.fp8, "axis=0"),
    ]:
        quantized = d.add("quantize", tensor, d.constant(scale), dtype, axis=0).get_output(0)
        number = {trt.int8: 3, trt.int4: 22, trt.fp8: 17}[dtype]
        nodes = f"q = QuantizeLinear<{attributes}, output_dtype={number}>(x, s)"
        d.expect(
            d.add("dequantize", quantized, d.constant(scale), axis=0),
            ort(f"{nodes}  y = DequantizeLinear<{attributes}>(q, s)", 21, x=x, s=scale),
        )

    # NVFP4: blocks of 16, whose scales are themselves quantized.
    outer = np.float32(1 / 64)
    stored = (np.abs(x.reshape(4, 2, 16)).max(2) / 6 / outer).astype(ml_dtypes.float8_e4m3fn)
    scale = stored.astype(np.float32).repeat(16, 1) * outer
    values = np.clip(x / scale, -6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
    layer = d.add(
        "dynamic_quantize", tensor, 1, 16, trt.fp4, trt.fp8, inputs={1: d.constant(outer)}
    )
    restored = d.add("dequantize", layer.get_output(1), d.constant(outer)).get_output(0)
    d.expect(d.add("dequantize", layer.get_output(0), restored), values * scale)
    rows = np.abs(x).max(1, keepdims=True) / 127
    d.expect(
        d.add("dynamic_quantize_v2", tensor, (1, -1), trt.int8, trt.float32),
        np.round(x / rows).astype(np.int8),
        rows,
    )
    d.check()


@pytest.mark.parametrize("shape", [(3,), (1, 3), (2, 2)])
def test_scales_must_divide_the_input(shape):
    d = Definition()
    layer = d.add("quantize", d.input(randn(2, 1)), d.constant(np.ones(shape, np.float32)))
    assert layer.get_output(0).shape is None
    assert "expected input 1 to" in d.log.errors[0]


def test_result_types():
    d = Definition(flags=STRONGLY_TYPED)
    integers, half = d.input(np.int8([1])), d.constant(2, np.float16)
    assert d.add("dequantize", integers, half).get_output(0).dtype == trt.float16
    assert d.add("dequantize", integers, half, trt.float32).get_output(0).dtype == trt.float32

    d = Definition()
    x, scale = d.input(randn(3)), d.constant(2, np.float32)
    best = d.add("topk", x, trt.TopKOperation.MAX, 1, 1)
    best.set_output_type(1, trt.float16)
    assert best.get_output(1).dtype == trt.int32
    untyped, typed = d.add("quantize", x, scale), d.add("quantize", x, scale, trt.int4)
    assert untyped.get_output(0).dtype == untyped.to_type == trt.int8
    untyped.set_output_type(0, trt.fp8)
    assert untyped.get_output(0).dtype == trt.fp8
    typed.set_output_type(0, trt.fp8)
    assert typed.get_output(0).shape is None


def test_identity_scales_to_int8_by_a_range(d):
    y = d.add("identity", d.input(np.float32([0.25, -1, 3]))).get_output(0)
    y.dtype = trt.int8
    assert y.shape == (3,)
    y.dynamic_range = (-1, 1)
    d.network.mark_output(y)
    d.expect(y, np.int8([32, -127, 127]))
    d.check()


def test_identity_in_int8_precision_keeps_its_floats(d):
    """As torch2trt converts `clone` in an INT8 build."""
    x = randn(2, 3)
    tensor = d.input(x)
    layer = d.add("identity", tensor, precision=trt.int8)
    layer.set_output_type(0, trt.int8)
    d.config.set_flag(trt.BuilderFlag.INT8)
    d.expect(d.op("SUM", layer.get_output(0), tensor), 2 * x)
    d.check()
    assert "INT8 has no effect" in "".join(d.log.warnings)


def test_a_bool_may_be_0_or_1():
    d = Definition()
    layer = d.add("reduce", d.input(randn(2, 3)), trt.ReduceOperation.SUM, 1, 1)
    assert layer.keep_dims is True
    layer.keep_dims = np.False_
    assert layer.keep_dims is False
    for other in 2, "no":
        with pytest.raises(TypeError):
            layer.keep_dims = other


def test_reductions(d):
    x = randn(2, 3, 4, 5)
    tensor = d.input(x, (-1, 3, 4, -1))
    for name, function in {"SUM": np.sum, "PROD": np.prod, "MAX": np.max, "MIN": np.min}.items():
        d.expect(
            d.add("reduce", tensor, trt.ReduceOperation[name], 0b1010, False), function(x, (1, 3))
        )
    d.expect(d.add("reduce", tensor, trt.ReduceOperation.AVG, 1, True), x.mean(0, keepdims=True))
    d.expect(d.add("softmax", tensor), softmax(x, 1))
    d.expect(d.add("softmax", tensor, axes=8), softmax(x, 3))
    bounds = np.int32([[[1], [5], [3], [2]]])
    d.expect(
        d.add("ragged_softmax", d.input(x[0, :1]), d.input(bounds)),
        softmax(np.where(np.arange(5) < bounds, x[0, :1], -np.inf), 2),
    )
    d.expect(
        d.add("cumulative", tensor, d.constant(2), trt.CumulativeOperation.SUM, True, True),
        ort("y = CumSum<exclusive=1, reverse=1>(x, axis)", x=x, axis=2),
    )
    d.check()


def test_selection(d):
    x = randn(3, 9)
    tensor = d.input(x)
    order = np.argsort(x, 1).astype(np.int32)
    d.expect(d.add("topk", tensor, trt.TopKOperation.MIN, 4, 2), np.sort(x, 1)[:, :4], order[:, :4])
    k = d.input(np.array(2, np.int32))
    d.expect(
        d.add("topk", tensor, trt.TopKOperation.MAX, 0, 2, inputs={1: k}),
        -np.sort(-x, 1)[:, :2],
        order[:, :-3:-1],
    )
    d.expect(d.add("non_zero", d.input(x > 0)), np.array(np.nonzero(x > 0), np.int32))

    boxes, scores = np.abs(randn(2, 20, 4)), np.abs(randn(2, 20, 3))
    rows = ort(
        "y = NonMaxSuppression<center_point_box=1>(b, s, most, overlap, least)",
        **{"b": boxes, "s": scores.swapaxes(1, 2), "most": 5, "overlap": 0.2, "least": 0.5},
    )
    rows = np.array(
        sorted(rows, key=lambda row: (row[0], -scores[row[0], row[2], row[1]])), np.int32
    )
    layer = d.add(
        *("nms", d.input(boxes), d.input(scores), d.constant(5, np.int32)),
        inputs={3: d.constant(0.2, np.float32), 4: d.constant(0.5, np.float32)},
        bounding_box_format=trt.BoundingBoxFormat.CENTER_SIZES,
    )
    d.expect(layer, rows, np.array(len(rows), np.int32))
    assert k.is_shape_tensor
    assert not tensor.is_shape_tensor
    d.check()
