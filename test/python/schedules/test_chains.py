"""Kernels with two roots: a GEMM after a GEMM, and a mean after a depthwise convolution."""

import numpy as np
import pytest

import trt
from graphs import network, randint, randn, weights
from support import build, check, precision_options

pytestmark = pytest.mark.kernel


def check_joined(model, runs, target, names, precision="fp16", shapes=None, is_joined=True):
    """On sm_90, one launch must have the nodes that give `names`."""
    if target == "sm_90":
        layers = trt.compile(model, target, shapes=shapes, **precision_options(precision)).layers
        nodes = {f"node_{name}" for name in names}
        assert any(nodes <= set(layer.split(" + ")) for layer, _ in layers) == is_joined
    return check(model, runs, target, precision, shapes)


def make_mlp(x, hidden, columns, ending="y = Add(q, last)", **options):
    depth = x.shape[-1]
    constants = {
        "up": weights(depth, hidden, fan_in=depth),
        "bias": randn(hidden),
        "down": weights(hidden, columns, fan_in=hidden),
        "last": randn(columns),
    }
    body = f"p = MatMul(x, up)  s = Add(p, bias)  h = Gelu(s)  q = MatMul(h, down)  {ending}"
    return network(body, {"x": x}, **constants | options)


@pytest.mark.parametrize(
    ("rows", "depth", "hidden", "columns", "precision"),
    [
        (26001, 96, 384, 96, "fp16"),
        (40000, 24, 96, 24, "fp16"),
        (30011, 64, 64, 255, "fp16"),
        (34000, 192, 768, 192, "bf16"),
        (9000, 250, 128, 7, "fp16"),
    ],
)
def test_mlp(target, rows, depth, hidden, columns, precision):
    x = randn(rows, depth)
    check_joined(make_mlp(x, hidden, columns), {"x": x}, target, "pq", precision)


def test_rows_change(target):
    runs = [{"x": randn(rows, 64)} for rows in (1, 20000, 30001)]
    model = make_mlp(runs[0]["x"], 256, 64, "y = Add(q, x)", dims={"x": ("n", 64)})
    shapes = {"x": tuple(run["x"].shape for run in runs)}
    check_joined(model, runs, target, "pq", shapes=shapes)


def test_second_epilogue_reads_the_first_result(target):
    x = randn(9000, 64)
    model = make_mlp(x, 128, 128, "y = Add(q, h)")
    check_joined(model, {"x": x}, target, "pq", is_joined=False)


def test_overflow_of_what_stays_on_chip_is_reported(target):
    x = np.ones((9000, 64), np.float32)
    constants = {
        "up": np.ones((64, 128), np.float32),
        "down": np.full((128, 32), 2**-10, np.float32),
    }
    model = network("p = MatMul(x, up)  h = Relu(p)  q = MatMul(h, down)", {"x": x}, **constants)
    compiled = build(model, target, precision="fp16")
    np.testing.assert_array_equal(compiled.run({"x": x})["q"], 8)
    x[8999] = 60000
    with pytest.raises(trt.Error, match="beyond 65504"):
        compiled.run({"x": x})


@pytest.mark.parametrize(("size", "narrow", "window"), [(59, 64, 1), (83, 128, 1), (50, 16, 3)])
def test_bottlenecks(target, size, narrow, window):
    """The wide tensor is also the next block's residual, and so is stored."""
    wide = 4 * narrow
    inputs = {"x": randn(5, narrow, size, size), "z": randn(5, 8, size, size)}
    constants = {
        "lift": weights(wide, 8, 1, 1, fan_in=8),
        "expand": weights(wide, narrow, window, window, fan_in=narrow * window**2),
        "bias": randn(wide),
        "reduce": weights(narrow, wide, 1, 1, fan_in=wide),
        "axes": [1],
    }
    body = f"""l = Conv(z, lift)  r = Sigmoid(l)
        p = Conv<pads = {[window // 2] * 4}>(x, expand, bias)  s = Add(p, r)  h = Relu(s)
        q = Conv(h, reduce)  t = Relu(q)  y = ReduceSum(t, axes)  peak = ReduceMax(h, axes)"""
    check_joined(network(body, inputs, **constants), inputs, target, "pq")


@pytest.mark.parametrize(
    ("dtype", "hidden", "is_stored"), [(np.int8, 256, True), (np.uint8, 192, False)]
)
def test_integers_stay_exact(target, dtype, hidden, is_stored):
    inputs = {"x": randint(-9, 9, 9001, 64).astype(np.int8)}
    constants = {
        "up": randint(-9, 9, 64, hidden).astype(np.int8),
        "down": randint(-9, 9, hidden, 48).astype(np.int8),
        "one": 1.0,
        "step": 4.0,
        "zero": dtype(0),
    }
    body = """a = DequantizeLinear(x, one)  b = DequantizeLinear(up, one)  p = MatMul(a, b)
        r = Relu(p)  h = QuantizeLinear(r, step, zero)  c = DequantizeLinear(h, step, zero)
        d = DequantizeLinear(down, one)  q = MatMul(c, d)"""
    model = network(body, inputs, outputs=["q", "h"][: 1 + is_stored], **constants)
    check_joined(model, inputs, target, "pq", "fp32")


def make_squeeze(x, window, stride, reduction="ReduceMean", dims=None):
    channels = 8 * x.shape[1] + 4 * (x.shape[1] % 2)
    constants = {
        "expand": weights(channels, x.shape[1], 1, 1, fan_in=x.shape[1]),
        "filters": weights(channels, 1, window, window, fan_in=window**2),
        "bias": randn(channels),
        "project": weights(16, channels, 1, 1, fan_in=channels),
        "axes": [2, 3],
    }
    attributes = f"group = {channels}, pads = {[window // 2] * 4}, strides = {[stride] * 2}"
    body = f"""e = Conv(x, expand)  p = Conv<{attributes}>(e, filters, bias)  h = HardSwish(p)
        m = {reduction}(h, axes)  g = Sigmoid(m)  t = Mul(h, g)  y = Conv(t, project)"""
    return network(body, {"x": x}, dims, outputs=["y", "g"], **constants)


@pytest.mark.parametrize(
    ("shape", "window", "stride", "reduction", "precision"),
    [
        ((32, 60, 14, 14), 5, 1, "ReduceMean", "fp16"),
        ((1, 18, 7, 7), 3, 1, "ReduceMax", "fp16"),
        ((3, 17, 16, 16), 3, 1, "ReduceMean", "bf16"),
        ((9, 12, 112, 112), 3, 2, "ReduceMean", "fp16"),
        ((2, 4, 37, 201), 3, 1, "ReduceMean", "tf32"),
        ((5, 2, 2, 3), 3, 1, "ReduceSum", "tf32"),
    ],
)
@pytest.mark.tensor_cores
def test_squeeze_and_excitation(target, shape, window, stride, reduction, precision):
    x = randn(*shape)
    check_joined(make_squeeze(x, window, stride, reduction), {"x": x}, target, "pm", precision)


def test_squeeze_of_any_batch(target):
    runs = [{"x": randn(batch, 6, 28, 28)} for batch in (1, 8, 11)]
    model = make_squeeze(runs[0]["x"], 3, 1, dims={"x": ("n", 6, 28, 28)})
    check_joined(model, runs, target, "pm", shapes={"x": tuple(run["x"].shape for run in runs)})
