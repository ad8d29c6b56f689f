"""Weights that are inputs, as PyTorch's parameters are. Kernels read them where they lie."""

import numpy as np
import pytest

import trt
from graphs import network, randint, randn, weights
from support import BOUNDS, assert_close, check, needs_h100, reference

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

# What follows the product `p`.
EPILOGUES = {
    "plain": "y = Relu(p)",
    "halves": "g, u = Split<axis = -1, num_outputs = 2>(p)  s = Sigmoid(g)  y = Mul(s, u)",
}


def halve(**inputs):
    return {name: x.astype(np.float16) for name, x in inputs.items()}


def linear(rows, depth, columns, epilogue, is_frozen=False):
    """A kernel comes first, so that the product may start before that has ended."""
    inputs = halve(x=randn(rows, depth), w=weights(columns, depth, fan_in=depth), b=randn(columns))
    body = f"t = Tanh(x)  p = Gemm<transB = 1>(t, w, b)  {EPILOGUES[epilogue]}"
    constants = {name: inputs.pop(name) for name in "wb" if is_frozen}
    return network(body, inputs, **constants), inputs


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "schedule"),
    [
        (1, 1024, 96, "skinny_gemm"),
        (9, 192, 48, "skinny_gemm"),
        (3, 200, 64, "gemm"),
        (70, 3000, 224, "gemm"),
        (333, 72, 50, "gemm"),
        (2001, 520, 1056, "gemm"),
        (40000, 64, 128, "gemm"),
    ],
)
def test_linear_layer(target, rows, depth, columns, schedule, epilogue):
    check(*linear(rows, depth, columns, epilogue), target, "fp16", schedule=schedule)


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 1024, 96), (2001, 520, 1056), (40000, 64, 128)]
)
def test_schedules_are_those_of_constant_weights(rows, depth, columns, epilogue):
    models = (linear(rows, depth, columns, epilogue, is_frozen)[0] for is_frozen in (False, True))
    actual, expected = (
        [schedule.partition("<")[0] for _, schedule in trt.compile(each, "sm_90").layers]
        for each in models
    )
    assert actual == expected


@pytest.mark.parametrize("rows", [2, 150])
def test_a_part_of_the_weights(target, rows):
    inputs = halve(x=randn(rows, 128), w=weights(160, 256, fan_in=128))
    body = "v = Slice(w, starts, ends)  t = Tanh(x)  y = Gemm<transB = 1>(t, v)"
    model = network(body, inputs, starts=np.array([32, 64]), ends=np.array([128, 192]))
    check(model, inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize("extra", [0, "N"])
def test_gates_in_a_loop(target, extra):
    """With further columns, however many, the two slices are not all that the product has."""
    w, more = weights(64, 128, fan_in=64), randn(64, 5 if extra else 0)
    inputs = halve(x=randn(300, 64), w=w, more=more)
    body = """v = Concat<axis = 1>(w, more)
              y = Loop(count, "", x) <body = step(int64 i, bool go, float16[300, 64] s)
                                             => (bool on, float16[300, 64] next) {
                first = Constant<value_ints = [0]>()  middle = Constant<value_ints = [64]>()
                end = Constant<value_ints = [128]>()  last = Constant<value_ints = [1]>()
                on = Identity(go)  p = MatMul(s, v)  g = Slice(p, first, middle, last)
                u = Slice(p, middle, end, last)  q = Sigmoid(g)  next = Mul(q, u) }>"""
    model = network(body, inputs, {"more": (64, extra)}, ["y"], count=np.array(2))
    schedule = "recurrent" if target == "sm_90" and not extra else "gemm"
    compiled = check(model, inputs, target, "fp16", schedule=schedule)
    assert target == "host" or not any("window" in schedule for _, schedule in compiled.layers)


def test_bytes(target):
    inputs = {"x": randint(-3, 4, 700, 96), "w": randint(-3, 4, 192, 96)}
    inputs = {name: x.astype(np.int8) for name, x in inputs.items()}
    body = """t = Transpose(w)  p = MatMulInteger(x, t)  f = Cast<to = 1>(p)
              y = QuantizeLinear(f, scale, zero)"""
    check(network(body, inputs, scale=1.0, zero=np.int8(0)), inputs, target, schedule="gemm")


@pytest.mark.parametrize(("channels", "size", "stride"), [(3, 7, 2), (64, 3, 1), (40, 3, 2)])
def test_convolution(target, channels, size, stride):
    """The infinity must reach only the pixels whose windows hold it."""
    filters = weights(64, channels, size, size, fan_in=channels * size**2)
    inputs = halve(x=randn(3, channels, 30, 28), w=filters)
    inputs["x"][1, 2, 11, 12] = np.inf
    body = f"y = Conv<pads = {[size // 2] * 4}, strides = {[stride] * 2}>(x, w)"
    check(network(body, inputs), inputs, target, "fp16", schedule="gemm")


def test_convolution_of_repeated_pixels(target):
    inputs = halve(x=randn(1, 32, 50, 45), w=weights(32, 32, 3, 3, fan_in=288))
    body = 'r = Resize(x, "", s)  y = Conv<pads = [1, 1, 1, 1]>(r, w)'
    model = network(body, inputs, s=np.float32([1, 1, 2, 2]))
    check(model, inputs, target, "fp16", schedule="gemm")


def test_squeeze_and_excite(target):
    inputs = halve(x=randn(3, 48, 20, 20), g=randn(3, 48, 1, 1), w=weights(24, 48, 1, 1, fan_in=48))
    body = "s = Sigmoid(g)  m = Mul(x, s)  y = Conv(m, w)"
    check(network(body, inputs), inputs, target, "fp16", schedule="gemm")


@needs_h100
@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("sizes", [(70, 3072, 224), (3000, 512, 1056), (40000, 64, 128)])
def test_every_candidate_agrees(sizes, epilogue):
    """The tuner fails the build if two candidates differ."""
    model, inputs = linear(*sizes, epilogue)
    tuned = trt.compile(model, "sm_90", optimization_level=5)
    assert_close(tuned.run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["fp16"])
