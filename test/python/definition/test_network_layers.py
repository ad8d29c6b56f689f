"""Each kind of layer of INetworkDefinition, against ONNX Runtime or NumPy."""

import ml_dtypes
import numpy as np
import pytest

import trt
from defining import Definition, ort
from graphs import randint, randn


@pytest.fixture
def d(target):
    return Definition(target)


def ints(*values):
    return np.array(values, np.int64)


def test_convolutions(d):
    x, w, b = randn(2, 4, 9, 8), randn(6, 2, 3, 2), randn(6)
    image = d.input(x, (-1, 4, -1, 8))
    conv = ("convolution_nd", image, 6, (3, 2), w, b)
    d.expect(
        d.add(*conv, num_groups=2, stride_nd=(2, 1), dilation_nd=(1, 2), pre_padding=(1, 0)),
        ort(
            "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,0,0,0]>(x,w,b)",
            x=x,
            w=w,
            b=b,
        ),
    )
    for mode, attribute in [
        ("SAME_LOWER", 'auto_pad="SAME_LOWER"'),
        ("SAME_UPPER", 'auto_pad="SAME_UPPER"'),
        ("EXPLICIT_ROUND_UP", "pads=[0,0,3,3]"),
    ]:
        d.expect(
            d.add(*conv, num_groups=2, stride_nd=(4, 4), padding_mode=trt.PaddingMode[mode]),
            ort(f"y = Conv<group=2, strides=[4,4], {attribute}>(x,w,b)", x=x, w=w, b=b),
        )
    d.expect(
        d.add(
            "convolution",
            image,
            6,
            (3, 2),
            None,
            num_groups=2,
            padding=(1, 1),
            inputs={1: d.input(w)},
        ),
        ort("y = Conv<group=2, pads=[1,1,1,1]>(x,w)", x=x, w=w),
    )
    v = randn(4, 3, 3, 2)
    d.expect(
        d.add(
            "deconvolution_nd",
            image,
            6,
            (3, 2),
            v,
            b,
            num_groups=2,
            stride_nd=(2, 2),
            padding_nd=(1, 0),
        ),
        ort("y = ConvTranspose<group=2, strides=[2,2], pads=[1,0,1,0]>(x,v,b)", x=x, v=v, b=b),
    )
    d.check()


def test_pools(d):
    x = randn(2, 3, 7, 8)
    image, kind = d.input(x), trt.PoolingType
    common = {"stride_nd": (2, 2), "padding_nd": (1, 1)}
    window = "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"
    greatest = ort(f"y = MaxPool<{window}>(x)", x=x)
    mean = ort(f"y = AveragePool<{window}>(x)", x=x)
    d.expect(d.add("pooling_nd", image, kind.MAX, (3, 3), **common), greatest)
    d.expect(d.add("pooling", d.input(x[0]), kind.AVERAGE, (3, 3), **common), mean[0])
    d.expect(
        d.add("pooling_nd", image, kind.MAX_AVERAGE_BLEND, (3, 3), blend_factor=0.25, **common),
        0.75 * greatest + 0.25 * mean,
    )
    d.expect(
        d.add(
            "pooling_nd",
            image,
            kind.AVERAGE,
            (3, 3),
            average_count_excludes_padding=False,
            **common,
        ),
        ort(f"y = AveragePool<{window}, count_include_pad=1>(x)", x=x),
    )
    d.expect(
        d.add(
            "pooling_nd",
            image,
            kind.MAX,
            (3, 3),
            padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP,
            **common,
        ),
        ort(f"y = MaxPool<{window}, ceil_mode=1>(x)", x=x),
    )
    d.expect(
        d.add("lrn", image, 3, 0.5, 0.6, 2.0),
        ort("y = LRN<size=3, alpha=0.5, beta=0.6, bias=2.0>(x)", x=x),
    )
    d.check()


def test_products(d):
    a, b, v, w, bias = randn(2, 3, 4), randn(1, 5, 4), randn(2, 4), randn(5, 24), randn(5)
    ta, tb, tv, how = d.input(a), d.input(b), d.input(v), trt.MatrixOperation
    d.expect(d.add("matrix_multiply", ta, how.NONE, tb, how.TRANSPOSE), a @ b.swapaxes(1, 2))
    d.expect(d.add("matrix_multiply", ta, how.NONE, tv, how.VECTOR), np.einsum("bij,bj->bi", a, v))
    d.expect(d.add("matrix_multiply", tv, how.VECTOR, tv, how.VECTOR), (v * v).sum(1))
    d.expect(d.add("einsum", [ta, tv], "bij,cj->cib"), np.einsum("bij,cj->cib", a, v))
    d.expect(
        d.add("fully_connected", d.input(a[None]), 5, w, bias),
        (w @ a.ravel() + bias).reshape(1, 5, 1, 1),
    )
    d.check()


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def test_attention(d):
    q, k, v, bias = randn(2, 4, 5, 8), randn(2, 2, 7, 8), randn(2, 2, 7, 8), randn(1, 1, 5, 7)
    scores, values = q @ k.repeat(2, 1).swapaxes(2, 3), v.repeat(2, 1)
    attention, how = ("attention", d.input(q), d.input(k), d.input(v)), trt.AttentionNormalizationOp
    seen = np.tri(5, 7, dtype=bool)[None, None]
    causal = softmax(np.where(seen, scores, -np.inf), 3) @ values
    d.expect(d.add(*attention, how.SOFTMAX, True), causal)
    d.expect(d.add(*attention, how.SOFTMAX, False, mask=d.input(seen)), causal)
    d.expect(
        d.add(*attention, how.SOFTMAX, False, mask=d.input(bias)),
        softmax(scores + bias, 3) @ values,
    )
    d.expect(d.add(*attention, how.NONE, False), scores @ values)
    rounding = {
        "normalization_quantize_scale": d.constant(1 / 16, np.float32),
        "normalization_quantize_to_type": trt.int8,
    }
    d.expect(
        d.add(*attention, how.SOFTMAX, False, **rounding),
        np.round(softmax(scores, 3) * 16) / 16 @ values,
    )

    cos, sin, at = randn(9, 4), randn(9, 4), randint(0, 9, 2, 5)
    d.expect(
        d.add(
            "rotary_embedding",
            attention[1],
            d.input(cos),
            d.input(sin),
            True,
            0,
            inputs={3: d.input(at)},
        ),
        ort(
            "y = RotaryEmbedding<interleaved=1>(q, cos, sin, at)", 23, q=q, cos=cos, sin=sin, at=at
        ),
    )
    new, cache = randn(2, 2, 2, 8), k.copy()
    cache[0, :, 1:3], cache[1, :, 4:6] = new
    starts = d.input(np.array([1, 4], np.int32))
    d.expect(
        d.add("kv_cache_update", attention[2], d.input(new), starts, trt.KVCacheMode.LINEAR), cache
    )
    d.check()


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


def test_views(d):
    x = randn(2, 3, 4)
    tensor = d.input(x, (-1, 3, 4))
    d.expect(
        d.add(
            "shuffle",
            tensor,
            first_transpose=(0, 2, 1),
            reshape_dims=(0, 2, -1),
            second_transpose=(2, 0, 1),
        ),
        x.transpose(0, 2, 1).reshape(2, 2, 6).transpose(2, 0, 1),
    )
    shape = d.add("shape", tensor).get_output(0)
    batch = d.add("gather", shape, d.constant([0], np.int32), 0).get_output(0)
    flat = d.add("concatenation", [d.constant([12], np.int32), batch]).get_output(0)
    d.expect(d.add("shuffle", tensor, inputs={1: flat}), x.reshape(12, 2))
    assert flat.is_shape_tensor
    assert d.network.mark_output_for_shapes(flat)
    d.expect(flat, ints(12, 2))
    wider = d.add("unsqueeze", tensor, d.constant([1, -1]))
    d.expect(wider, x[:, None, :, :, None])
    d.expect(d.add("squeeze", wider.get_output(0), d.constant([1])), x[..., None])
    d.expect(d.add("concatenation", [tensor, tensor], axis=2), np.concatenate([x, x], 2))
    d.expect(d.add("concatenation", [tensor, tensor]), np.concatenate([x, x]))
    d.expect(
        d.add("padding_nd", tensor, (1, -1), (0, 2)), np.pad(x[..., 1:], ((0, 0), (1, 0), (0, 2)))
    )
    d.expect(d.add("slice", tensor, (1, 2, 0), (1, 2, 2), (1, -2, 3)), x[1:2, ::-2, ::3])
    d.expect(d.add("slice", tensor, (0, 1, 0), (), (1, 0, 1), inputs={2: shape}), x[:, [1, 1, 1]])
    for mode, name in {
        "WRAP": "wrap",
        "CLAMP": "edge",
        "REFLECT": "reflect",
        "FILL": "constant",
    }.items():
        fill = {"constant_values": 7} if mode == "FILL" else {}
        padded = np.pad(x, ((0, 0), (0, 0), (6, 6)), name, **fill)
        for step in (1, 3):
            settings = {
                "axes": (2,),
                "mode": trt.SampleMode[mode],
                "inputs": {4: d.constant(7, np.float32)},
            }
            d.expect(
                d.add("slice", tensor, (-6,), (15 // step,), (step,), **settings),
                padded[..., :15:step],
            )
    d.check()


def test_indexing(d):
    x, at, tuples = randn(2, 3, 4), randint(0, 3, 2, 2, 4), ints(1, 0, 0, 2).reshape(2, 2)
    tensor, tat, ttuples, mode = d.input(x), d.input(at), d.input(tuples), trt.GatherMode
    d.expect(d.add("gather", tensor, ttuples, 1), np.take(x, tuples, 1))
    d.expect(
        d.add("gather", tensor, tat, 2, num_elementwise_dims=1),
        np.stack([x[i][:, at[i]] for i in (0, 1)]),
    )
    d.expect(d.add("gather_v2", tensor, tat, mode.ELEMENT, axis=1), np.take_along_axis(x, at, 1))
    d.expect(d.add("gather_v2", tensor, ttuples, mode.ND), x[tuples[:, 0], tuples[:, 1]])
    rows, column = randn(2, 4), randn(2, 1, 4)
    d.expect(
        d.add("scatter", tensor, ttuples, d.input(rows), trt.ScatterMode.ND),
        ort("y = ScatterND(x, i, u)", x=x, i=tuples, u=rows),
    )
    d.expect(
        d.add(
            "scatter", tensor, d.input(at[:, :1]), d.input(column), trt.ScatterMode.ELEMENT, axis=1
        ),
        ort("y = ScatterElements<axis=1>(x, i, u)", x=x, i=at[:, :1], u=column),
    )
    values = np.float32([-1, 5])
    d.expect(
        d.add("one_hot", ttuples, d.constant(values), d.constant(3), -1),
        values[np.eye(3, dtype=int)[tuples]],
    )
    d.expect(
        d.add("reverse_sequence", tensor, d.input(np.int32([3, 2])), batch_axis=0, sequence_axis=1),
        ort("y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)", x=x, n=ints(3, 2)),
    )
    d.check()


def test_resampling(d):
    x, grid = randn(1, 2, 5, 6), randn(1, 3, 4, 2)
    image, where, mode = d.input(x), trt.ResizeCoordinateTransformation, trt.InterpolationMode
    d.expect(d.add("resize", image, scales=(1, 1, 2, 3)), x.repeat(2, 2).repeat(3, 3))
    sizes = ints(1, 2, 1, 9)
    for attributes, settings in {
        '"linear", {}="align_corners"': {
            "resize_mode": mode.LINEAR,
            "coordinate_transformation": where.ALIGN_CORNERS,
        },
        '"cubic", cubic_coeff_a=-0.5, {}="pytorch_half_pixel"': {
            "resize_mode": mode.CUBIC,
            "cubic_coeff": -0.5,
            "coordinate_transformation": where.HALF_PIXEL,
            "selector_for_single_pixel": trt.ResizeSelector.UPPER,
        },
        '"nearest", nearest_mode="round_prefer_ceil", {}="asymmetric"': {
            "nearest_rounding": trt.ResizeRoundMode.HALF_UP
        },
    }.items():
        node = f"y = Resize<mode={attributes.format('coordinate_transformation_mode')}>(x,,,s)"
        d.expect(d.add("resize", image, shape=sizes.tolist(), **settings), ort(node, x=x, s=sizes))
    d.expect(d.add("grid_sample", image, d.input(grid)), ort("y = GridSample(x, g)", x=x, g=grid))
    d.expect(
        d.add(
            "grid_sample",
            image,
            d.input(grid),
            align_corners=True,
            sample_mode=trt.SampleMode.REFLECT,
        ),
        ort('y = GridSample<align_corners=1, padding_mode="reflection">(x, g)', x=x, g=grid),
    )
    d.check()


def test_fill(d):
    how = trt.FillOperation
    d.expect(d.add("fill", (5,), how.LINSPACE, alpha=1, beta=0.5), np.float32([1, 1.5, 2, 2.5, 3]))
    inputs = {0: d.input(ints(2, 3)), 1: d.constant(7, np.int32), 2: d.constant([10, -1], np.int32)}
    d.expect(d.add("fill", (), how.LINSPACE, inputs=inputs), np.int32([[7, 6, 5], [17, 16, 15]]))
    for name in ("RANDOM_UNIFORM", "RANDOM_NORMAL"):
        tensor = d.add("fill", (100, 100), how[name], alpha=2, beta=3).get_output(0)
        tensor.name = name
        d.network.mark_output(tensor)
    d.check()
    drawn = d.model().run(d.inputs)
    uniform, normal = drawn["RANDOM_UNIFORM"], drawn["RANDOM_NORMAL"]
    assert 2 <= uniform.min() < 2.01
    assert 2.99 < uniform.max() <= 3
    assert abs(normal.mean() - 2) < 0.1
    assert abs(normal.std() - 3) < 0.1


@pytest.mark.parametrize("cell", ["TANH", "LSTM", "GRU"])
def test_rnn(d, cell):
    operator, gates, attribute = {
        "TANH": ("RNN", ["INPUT"], ""),
        "LSTM": ("LSTM", ["INPUT", "OUTPUT", "FORGET", "CELL"], ""),
        "GRU": ("GRU", ["UPDATE", "RESET", "HIDDEN"], ", linear_before_reset=1"),
    }[cell]
    x, first, lengths = randn(3, 5, 6), randn(3, 4, 4), np.int32([5, 2, 4])
    layer = d.add(
        *("rnn_v2", d.input(x), 2, 4, 5, trt.RNNOperation[cell]),
        direction=trt.RNNDirection.BIDIRECTION,
        hidden_state=d.input(first),
        seq_lengths=d.input(lengths),
    )
    y, lasts = x.swapaxes(0, 1), []
    for level in (0, 1):
        w, r = randn(2, len(gates), 4, y.shape[2]) / 2, randn(2, len(gates), 4, 4) / 2
        b = randn(2, 2, len(gates), 4)
        for way, (i, gate) in ((way, item) for way in (0, 1) for item in enumerate(gates)):
            for is_w, matrices, biases in ((True, w, b[:, 0]), (False, r, b[:, 1])):
                place = (2 * level + way, trt.RNNGateType[gate], is_w)
                layer.set_weights_for_gate(*place, matrices[way, i])
                layer.set_bias_for_gate(*place, biases[way, i])
        y, last = ort(
            f'y, z = {operator}<hidden_size=4, direction="bidirectional"{attribute}>(x,w,r,b,n,h)',
            **{
                "x": y,
                "w": w.reshape(2, -1, y.shape[2]),
                "r": r.reshape(2, -1, 4),
                "b": b.reshape(2, -1),
            },
            **{"n": lengths, "h": first.swapaxes(0, 1)[2 * level :][:2]},
        )
        y = y.swapaxes(1, 2).reshape(5, 3, 8)
        lasts.append(last)
    d.expect(layer, y.swapaxes(0, 1), np.concatenate(lasts).swapaxes(0, 1))
    d.check()
