"""Matmuls whose weights the data chooses, as in a mixture of experts."""

import numpy as np
import pytest

import trt
from graphs import network, randint, randn, untyped, weights
from support import check, gemm_schedule

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]


@pytest.mark.parametrize(
    ("batch", "rows", "precision", "schedule"),
    [
        ((5,), 1, "fp16", "skinny_gemm"),
        ((1,), 16, "fp16", "skinny_gemm"),
        ((2, 3), 70, "fp16", "gemm"),
        ((300,), 130, "fp16", "gemm"),
        ((4,), 33, "tf32", "gemm"),
        ((4,), 9, "fp32", gemm_schedule("fp32")),
    ],
)
def test_gathered_weights(target, batch, rows, precision, schedule):
    inputs = {"x": randn(*batch, rows, 192), "i": randint(-7, 7, *batch)}
    order = [*range(len(batch)), len(batch) + 1, len(batch)]
    body = f"g = Gather(w, i)  t = Transpose<perm = {order}>(g)  p = MatMul(x, t)  y = Relu(p)"
    model = network(body, inputs, w=weights(7, 136, 192, fan_in=192))
    compiled = check(model, inputs, target, precision, schedule=schedule)
    with pytest.raises(trt.Error, match="out of range"):
        compiled.run(inputs | {"i": np.full(batch, 7)})


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]])
def test_gathered_from_an_input(target, order):
    inputs = {"x": randn(5, 70, 128), "i": randint(0, 7, 5), "w": weights(7, 128, 128, fan_in=128)}
    inputs |= {name: inputs[name].astype(np.float16) for name in "xw"}
    model = network(f"t = Transpose<perm = {order}>(w)  g = Gather(t, i)  y = MatMul(x, g)", inputs)
    if target != "host":
        # One kernel prepares the indices, and none copies the matrices.
        assert len(trt.compile(model, target).layers) == 2
    check(model, inputs, target, "fp16", schedule="gemm")


def test_a_gather_that_scales_columns_chooses_no_matrix(target):
    inputs = {"x": randn(4, 8, 4), "i": randint(0, 3, 4)}
    body = "g = Gather(w, i)  f = Gather(s, i)  m = Mul(g, f)  y = MatMul(x, m)"
    check(network(body, inputs, w=randn(3, 4, 4), s=randn(3)), inputs, target, "fp16")


@pytest.mark.parametrize("rows", [2, 40])
def test_gathered_weights_stay_quantized(target, rows, tmp_path):
    inputs = {"x": randn(6, rows, 256), "i": randint(0, 8, 6)}
    body = """w = DequantizeLinear<axis = 1, block_size = 64>(q, s)  g = Gather(w, i)
              y = MatMul(x, g)"""
    codes, scales = randint(-128, 128, 8, 256, 512).astype(np.int8), abs(randn(8, 4, 512)) / 999
    model = network(body, inputs, opset=21, q=codes, s=scales)
    if target != "host":
        trt.compile(model, target, "fp16").save(tmp_path / "m.plan")
        assert (tmp_path / "m.plan").stat().st_size < 1.3 * codes.nbytes
    check(model, inputs, target, "fp16", schedule="skinny_gemm")


def mixture(inputs, experts, dims=None):
    call = """y = com.microsoft.MoE<k = 3, activation_type = "swiglu", swiglu_fusion = 1,
                                    normalize_routing_weights = 1>(x, r, up, a, down, b)"""
    constants = {
        "up": weights(experts, 192, 64, fan_in=64),
        "a": randn(experts, 192),
        "down": weights(experts, 64, 96, fan_in=96),
        "b": randn(experts, 64),
    }
    return untyped(call, inputs, dims=dims, **constants)


def route(tokens, experts, favour=0):
    """Logits that no rounding reorders. With `favour`, all tokens choose the same experts."""
    ranks = np.argsort(randn(tokens, experts) + favour * np.arange(experts)).argsort()
    return {"x": randn(tokens, 64), "r": ranks.astype(np.float32) / 4}


@pytest.mark.parametrize(
    ("tokens", "schedule"), [(1, "skinny_gemm"), (9, "skinny_gemm"), (700, "gemm")]
)
def test_mixture_of_experts(target, tokens, schedule):
    runs = [route(tokens, 12), route(tokens, 12, favour=9), route(tokens, 12, favour=-9)]
    check(mixture(runs[0], 12), runs, target, "fp16", schedule=schedule)


def test_mixture_for_any_number_of_tokens(target):
    runs = [route(tokens, 12, favour) for tokens in (1, 2, 17, 100, 1025) for favour in (0, 9)]
    model = mixture(runs[0], 12, {"x": ("N", 64), "r": ("N", 12)})
    shapes = {name: [(n, size) for n in (1, 64, 1025)] for name, size in (("x", 64), ("r", 12))}
    check(model, runs, target, "fp16", shapes, schedule="gemm")
