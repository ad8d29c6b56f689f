"""Valid nodes at the edges of what their operators allow, which ONNX's own tests leave out."""

import numpy as np
import pytest

import trt
from graphs import network, parse, randn, untyped
from support import assert_close, build, check, reference

LEAST, GREATEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("keys", [1, "M"])
def test_attention_of_opset_23_broadcasts_a_mask_over_the_keys(target, keys):
    inputs = {"q": randn(1, 2, 3, 4), "k": randn(1, 2, 5, 4), "m": randn(3, 1)}
    body = "y = Attention(q, k, k, m)"
    whole = inputs | {"m": inputs["m"].repeat(5, axis=1)}
    expected = reference(network(body, whole, opset=23), whole)
    model = build(network(body, inputs, {"m": (3, keys)}, opset=23), target, tf32=False)
    assert_close(model.run(inputs)["y"], expected["y"])


@pytest.mark.parametrize("opset", [23, 24])
def test_attention_refuses_a_mask_for_too_many_keys(opset):
    inputs = {"q": randn(1, 2, 3, 4), "k": randn(1, 2, 5, 4), "m": randn(3, 6)}
    with pytest.raises(trt.Error, match=r"node_y.*got (one for )?6"):
        trt.compile(network("y = Attention(q, k, k, m)", inputs, opset=opset), "host")


@pytest.mark.parametrize(
    ("channels", "mask", "message"),
    [
        (7, (3, 5), "4 columns on the left, got 7"),
        (4, (1, 1, 1, 5, 5), "expected 'attn_mask' of rank 4"),
    ],
)
def test_masked_attention_refuses_shapes_that_do_not_fit(channels, mask, message):
    model = parse(
        f"(float[1, 2, 3, 4] q, float[1, 2, 5, {channels}] k, float{list(mask)} m) => (float[] y)"
        "{ y = Attention(q, k, k, m) }",
        opset=24,
    )
    with pytest.raises(trt.Error, match=message):
        trt.compile(model, "host")


def test_slice_by_huge_steps(target):
    body = "y = Slice(x, one, end, axis, end)  z = Slice(x, last, start, axis, start)"
    constants = {"one": [1], "last": [-1], "start": [LEAST], "end": [GREATEST], "axis": [0]}
    runs = [{"x": randn(size)} for size in (7, 1, 0)]
    check(network(body, runs[0], {"x": ("N",)}, **constants), runs, target)


@pytest.mark.parametrize("step", [2, -1])
def test_slice_by_huge_bounds_that_are_data(target, step):
    x = randn(7)
    text = "(float[N] x, int64[1] a, int64[1] b) => (float[M] y) { y = Slice(x, a, b, axis, step) }"
    model = build(parse(text, axis=[0], step=[step]), target)
    for a, b in [(1, GREATEST), (-2, LEAST), (GREATEST, 2), (-6, -1), (-1, -5), (9, -9)]:
        y = model.run({"x": x, "a": np.int64([a]), "b": np.int64([b])})["y"]
        assert_close(y, x[a:b:step])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Div(least, three)", -(2**63 // 3)),
        ("y = Mod<fmod = 1>(least, three)", -(2**63 % 3)),
        ("y = Div(three, least)", 0),
        ("r = Range(three, greatest, huge)  y = Size(r)", 2),
        ("s = SplitToSequence(x, greatest)  y = SequenceLength(s)", 1),
        ("n = Size(x)  q = Div(n, three)  y = Div(q, huge)", 0),
    ],
)
def test_shape_arithmetic_on_huge_constants(target, body, expected):
    size = 7 if "Split" in body else "N"
    constants = {"least": LEAST, "greatest": GREATEST, "huge": 2**62, "three": 3}
    model = build(parse(f"(float[{size}] x) => (int64 y) {{ {body} }}", **constants), target)
    assert model.run({"x": randn(7)})["y"] == expected


def test_range_wider_than_an_integer_is_refused():
    model = parse("() => (int64[N] y) { y = Range(a, b, step) }", a=-5, b=GREATEST, step=2**62)
    with pytest.raises(trt.Error, match="a 'limit' within"):
        trt.compile(model, "host")


def test_high_power_of_a_sum_of_sizes(target):
    """As a polynomial, this has millions of terms."""
    inputs = {"x": randn(2, 1, 1, 1, 1, 1, 1)}
    body = "s = Shape(x)  t = ReduceSum(s)  u = Sub(t, six)  y = Pow(u, exponent)"
    check(network(body, inputs, {"x": tuple("ABCDEFG")}, six=6, exponent=50), inputs, target)


def test_grid_whose_last_size_is_dynamic(target):
    inputs = {"x": randn(1, 2, 4, 5), "grid": randn(1, 3, 3, 2)}
    model = parse(
        "(float[N, C, H, W] x, float[N, P, Q, D] grid) => (float[N, C, P, Q] y)"
        "{ y = GridSample(x, grid) }"
    )
    with pytest.raises(trt.Error, match="a grid with 2 coordinates"):
        check(model, inputs, target).run(inputs | {"grid": randn(1, 3, 3, 3)})


@pytest.mark.parametrize("shape", [(1, 6, 27), (5, 6), (3, 6, 4, 5)], ids=str)
def test_batch_normalization_by_the_batch(target, shape):
    inputs = {"x": randn(*shape) + 2}
    body = "y, m, v = BatchNormalization<training_mode = 1, momentum = 0.8>(x, a, b, mean, var)"
    parameters = {"a": randn(6), "b": randn(6), "mean": randn(6), "var": randn(6) ** 2}
    check(network(body, inputs, outputs=["y", "m", "v"], **parameters), inputs, target)


@pytest.mark.parametrize("end", [GREATEST, 2**31 - 1, 2**62])
def test_slice_backwards_to_a_huge_end(target, end):
    runs = [{"x": randn(size)} for size in (4, 1)]
    body = "y = Slice(x, last, end, axis, last)"
    check(network(body, runs[0], {"x": ("N",)}, last=[-1], end=[end], axis=[0]), runs, target)


@pytest.mark.parametrize("kind", ["AveragePool", "MaxPool"])
def test_pooling_window_that_is_a_little_larger_than_its_input(target, kind):
    inputs = {"x": randn(1, 2, 2, 8)}
    body = f"y = {kind}<kernel_shape = [3, 2], strides = [3, 2]>(x)"
    check(untyped(body, inputs), inputs, target)


@pytest.mark.parametrize(
    "body",
    [
        ", ".join(f"p{i}" for i in range(80)) + " = Split(x, ones)  y = Add(p0, p79)",
        "s = SplitToSequence(x, ones)  p = SequenceAt(s, one)  y = Squeeze(p)",
        "s = SplitToSequence<keepdims = 0>(x, one)  y = SequenceAt(s, one)",
    ],
    ids=["split", "sequence", "unbind"],
)
def test_split_into_many_parts(target, body):
    inputs = {"x": randn(80, 3)}
    check(untyped(body, inputs, ones=[1] * 80, one=1), inputs, target)


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(x)  p = Compress(s, mask)  t = Concat<axis = 0>(p, rest)  y = Reshape(x, t)",
        "n = NonZero(mask)  t = Transpose(n)  i = Squeeze(t)  y = Gather<axis = 1>(x, i)",
    ],
    ids=["compress", "nonzero"],
)
def test_a_constant_mask_selects_a_known_number_of_elements(target, body):
    runs = [{"x": randn(batch, 3, 4)} for batch in (2, 1)]
    constants = {"mask": np.array([True, False, False]), "rest": [-1]}
    check(untyped(body, runs[0], dims={"x": ("N", 3, 4)}, **constants), runs, target)


@pytest.mark.parametrize(
    "scale", ["m = ReduceMax<keepdims = 0>(x)  s = Mul(m, row)", "s = Add(t, t)"]
)
def test_matmuls_of_one_input_that_share_a_computed_scale(target, scale):
    inputs = {"x": randn(4, 16), "t": np.array(3, np.float32)}
    body = f"a = MatMul(x, v)  b = MatMul(x, w)  {scale}  y = Mul(a, s)  z = Mul(b, s)"
    check(network(body, inputs, v=randn(16, 8), w=randn(16, 8), row=randn(8)), inputs, target)
