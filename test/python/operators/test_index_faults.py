"""An index that ONNX does not allow fails the run, names its node, and leaves the model usable."""

import numpy as np
import pytest

import trt
from graphs import network, parse, randint, randn, weights
from support import assert_close, build, check, reference

X = randn(5, 4)
# The node, its inputs, and values that `i` may not hold.
OPERATORS = {
    "Gather": ("y = Gather(x, i)", {"x": X, "i": np.int64([4, -5])}, [5, -6, 2**32]),
    "Gather of int32": ("y = Gather<axis = 1>(x, i)", {"x": X, "i": np.int32([3, -4])}, [4, -5]),
    "GatherElements": ("y = GatherElements(x, i)", {"x": X, "i": randint(-5, 5, 3, 4)}, [5, -6]),
    "GatherND": ("y = GatherND(x, i)", {"x": X, "i": np.int64([[4, 3], [-5, -4]])}, [4, -5]),
    "ScatterElements": (
        "y = ScatterElements(x, i, u)",
        {"x": X, "i": np.int64([[4, -5, 0, 1]]), "u": randn(1, 4)},
        [5, -6],
    ),
    "ScatterND": (
        "y = ScatterND(x, i, u)",
        {"x": X, "i": np.int64([[4], [0]]), "u": randn(2, 4)},
        [5, -6],
    ),
    "ScatterND that adds": (
        'y = ScatterND<reduction = "add">(x, i, u)',
        {"x": X, "i": np.int64([[4, 3], [4, 3]]), "u": randn(2)},
        [4, -5],
    ),
    "ReverseSequence": (
        "y = ReverseSequence(x, i)",
        {"x": X, "i": np.int64([5, 1, 2, 3])},
        [6, -1],
    ),
    "SoftmaxCrossEntropyLoss": (
        "y = SoftmaxCrossEntropyLoss<ignore_index = -100>(x, i)",
        {"x": X, "i": np.int64([3, -100, 0, 1, 2])},
        [4, -1],
    ),
    "MaxUnpool": (
        "y = MaxUnpool<kernel_shape = [2], strides = [2]>(x, i)",
        {"x": randn(1, 1, 3), "i": np.int64([[[0, 3, 5]]])},
        [6, -1],
    ),
    "RoiAlign": (
        "y = RoiAlign<sampling_ratio = 1>(x, r, i)",
        {"x": randn(2, 1, 4, 4), "r": np.float32([[0, 0, 3, 3]]), "i": np.int64([1])},
        [2, -1],
    ),
    "RNN": (
        'y = RNN<hidden_size = 4>(x, w, w, "", i)',
        {"x": randn(3, 2, 4), "w": randn(1, 4, 4), "i": np.int32([3, 1])},
        [4, -1],
    ),
    "RotaryEmbedding": (
        "y = RotaryEmbedding(x, t, t, i)",
        {"x": randn(1, 1, 2, 8), "t": X, "i": np.int64([[0, 4]])},
        [5, -1],
    ),
    "TensorScatter": (
        "y = TensorScatter(x, u, i)",
        {"x": randn(1, 5, 4), "u": randn(1, 2, 4), "i": np.int64([3])},
        [4, -1],
    ),
}


@pytest.mark.parametrize("operator", OPERATORS)
def test_index_out_of_range(target, operator):
    body, inputs, wild = OPERATORS[operator]
    model = network(body, inputs, opset=24 if operator[:3] in ("Rot", "Ten") else 20)
    expected, compiled = reference(model, inputs), build(model, target, tf32=False)
    for value in wild:
        indices = inputs["i"].copy()
        indices.flat[-1] = value
        with pytest.raises(trt.Error, match="node_y: "):
            compiled.run(inputs | {"i": indices})
        assert_close(compiled.run(inputs)["y"], expected["y"])


def test_equal_layers_report_their_own_names(target):
    inputs = {"x": X, "i": np.int64([1]), "j": np.int64([2])}
    compiled = build(network("y = Gather(x, i)  z = Gather(x, j)", inputs), target)
    for name, node in ("i", "node_y"), ("j", "node_z"):
        with pytest.raises(trt.Error, match=f"{node}: .*out of range for an axis of size 5"):
            compiled.run(inputs | {name: np.int64([9])})


def test_axis_of_any_size(target):
    inputs = {"x": randn(5), "i": np.int64([9])}
    compiled = build(network("y = Gather(x, i)", inputs, {"x": ("n",)}), target)
    with pytest.raises(trt.Error, match="out of range for an axis whose size depends on"):
        compiled.run(inputs)


def test_positions_beyond_a_table(target):
    body = """n = Size(x)  at = Range(zero, n, one)  p = Gather(table, at)
              y = LayerNormalization(p, g)"""
    inputs = {"x": randn(8)}
    constants = {"zero": 0, "one": 1, "table": randn(8, 32), "g": randn(32)}
    compiled = check(network(body, inputs, dims={"x": ("N",)}, **constants), inputs, target)
    with pytest.raises(trt.Error, match="node_p"):
        compiled.run({"x": randn(9)})


def test_constant_indices_into_an_axis_that_shrinks(target):
    model = network("y = Gather(x, i)", {"x": X}, dims={"x": ("N", 4)}, i=[0, 4])
    compiled = check(model, {"x": X}, target)
    with pytest.raises(trt.Error, match="node_y"):
        compiled.run({"x": X[:4]})


def test_the_check_costs_no_launch(target):
    inputs = {"i": randint(0, 9, 3, 7)}
    model = network(
        "e = Gather(t, i)  y = LayerNormalization(e, g)", inputs, t=randn(9, 64), g=randn(64)
    )
    assert len(check(model, inputs, target).layers) == 1


def test_elements_that_do_not_exist_have_no_fault(target):
    """Beside the concatenation's parts and the tile's rows, an index would be 0 - 100."""
    body = """j = Sub(i, hundred)  g = GatherElements(x, j)  c = Concat<axis = 0>(x, g, x)
              a = MatMul(c, w)  s = Abs(a)  b = Add(s, hundred_f)  k = Cast<to = 7>(b)
              l = Min(k, hundred)  m = Sub(l, hundred)  y = GatherElements(c, m)"""
    inputs = {"x": randn(5, 32), "i": randint(100, 105, 3, 32)}
    constants = {"hundred": 100, "hundred_f": 100.0, "w": weights(32, 32, fan_in=32)}
    check(network(body, inputs, **constants), inputs, target, "tf32")


def test_a_loop_that_does_not_run_has_no_fault(target):
    model = parse(
        """(float[5] x, int64[5] i, int64 n) => (float[5] y) <bool yes = {1}>
        { y = Loop(n, yes, x) <body = b (int64 k, bool c, float[5] s) => (bool d, float[5] t)
              { d = Identity(c)  g = Gather(x, i)  t = Add(s, g) }> }"""
    )
    inputs = {"x": randn(5), "i": np.arange(1, 6), "n": np.array(0)}
    compiled = check(model, inputs, target)
    with pytest.raises(trt.Error, match="out of range"):
        compiled.run(inputs | {"n": np.array(1)})
