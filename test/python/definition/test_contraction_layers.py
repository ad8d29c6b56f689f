"""Windows, products and recurrent layers, against ONNX Runtime or NumPy."""

import numpy as np
import pytest

import trt
from defining import Definition, ort, softmax
from graphs import randint, randn


@pytest.fixture
def d(target):
    return Definition(target)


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


def test_empty_weights_leave_an_input(d):
    x, w, b = randn(1, 2, 3, 3), randn(4, 2, 1, 1), randn(4)
    inputs = {1: d.input(w), 2: d.input(b)}
    layer = d.add("convolution_nd", d.input(x), 4, (1, 1), None, inputs=inputs)
    layer.kernel = layer.bias = trt.Weights()
    d.expect(layer, ort("y = Conv(x, w, b)", x=x, w=w, b=b))
    d.check()
    layer.pre_padding, layer.post_padding = (1,), (1, 1, 1)
    assert layer.get_output(0).shape is None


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
    d.expect(
        d.add(*attention, how.SOFTMAX, False, mask=d.input(bias[..., :1].copy())),
        softmax(scores, 3) @ values,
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


@pytest.mark.parametrize(("activation", "has_biases"), [("NONE", False), ("SILU", True)])
def test_mixture_of_experts(target, activation, has_biases):
    x, scores = randn(2, 5, 8), randn(2, 5, 3)
    chosen = np.argsort(randn(2, 5, 6))[..., :3].astype(np.int32)
    gate, up, down = randn(6, 8, 12), randn(6, 8, 12), randn(6, 12, 8)
    biases = [randn(6, size) * has_biases for size in (12, 12, 8)]
    d = Definition(target)
    layer = d.add("moe", d.input(x), d.input(chosen), d.input(scores))
    layer.set_gated_weights(*map(d.constant, (gate, up, down)), trt.MoEActType[activation])
    if has_biases:
        layer.set_gated_biases(*map(d.constant, biases))
    g, u = (
        np.einsum("bsh,bskhi->bski", x, w[chosen]) + b[chosen]
        for w, b in zip((gate, up), biases[:2], strict=True)
    )
    hidden = u * (g / (1 + np.exp(-g)) if activation == "SILU" else g)
    answers = np.einsum("bski,bskih->bskh", hidden, down[chosen]) + biases[2][chosen]
    d.expect(layer, (answers * scores[..., None]).sum(2))
    d.check()
    with pytest.raises(trt.Error, match="the index of an expert is not below their number, 6"):
        d.model().run(d.inputs | {"x1": chosen + 1})
