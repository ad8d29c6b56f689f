"""Scans, sorts, and what is built on them: selections of any size and scatters that reduce."""

import numpy as np
import pytest

import trt
from graphs import network, parse, randint, randn
from support import assert_close, build, check

kernel = pytest.mark.kernel


def with_ties(*shape):
    return np.round(randn(*shape) * 8)


@kernel
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 7), 1), ((3, 101), -1), ((2, 2500, 3), 1), ((2, 20011), 1), ((19, 9000), 0), ((3, 0), 1)],
)
def test_cumulative_sums(target, shape, axis):
    inputs = {"x": randint(-9, 10, *shape), "f": with_ties(*shape)}
    body = "a = CumSum(x, axis)  s = CumSum<exclusive = 1, reverse = 1>(f, axis)  b = Relu(s)"
    check(network(body, inputs, axis=axis), inputs, target)


@kernel
def test_cumulative_sum_of_any_length(target):
    runs = [{"x": with_ties(2, n)} for n in (1, 0, 1025, 4096, 4097, 30001)]
    model = network("y = CumSum<exclusive = 1>(x, axis)", runs[0], dims={"x": ("B", "N")}, axis=1)
    check(model, runs, target)


def test_cumulative_sum_along_an_axis_that_is_data(target):
    x = with_ties(3, 4, 5)
    runs = [{"x": x, "axis": np.array(axis, np.int32)} for axis in (0, 1, -1)]
    compiled = check(network("y = CumSum(x, axis)", runs[0]), runs, target)
    with pytest.raises(trt.Error, match="node_y: expected an axis"):
        compiled.run({"x": x, "axis": np.array(3, np.int32)})


def test_half_precision_sums_do_not_stall(target):
    inputs = {"x": np.ones(5000, np.float16)}
    compiled = build(network("y = CumSum(x, axis)", inputs, axis=0), target)
    np.testing.assert_array_equal(compiled.run(inputs)["y"], np.arange(1, 5001).astype(np.float16))


@kernel
@pytest.mark.parametrize("length", [70, 9001])
def test_cumulative_products(target, length):
    x = 1 + randn(2, length).astype(np.float64) / 100
    model = network("y = CumProd<exclusive = 1>(x, axis)", {"x": x}, opset=26, axis=1)
    expected = np.cumprod(np.pad(x, [(0, 0), (1, 0)], constant_values=1), 1)[:, :-1]
    assert_close(build(model, target).run({"x": x})["y"], expected, 1e-12)


@kernel
@pytest.mark.parametrize(
    ("shape", "axis", "k", "largest"),
    [
        ((3, 7), 1, 7, 0),
        ((5, 33, 3), 1, 4, 1),
        ((2, 1000), -1, 0, 1),
        ((0, 4), 0, 0, 1),
        ((2, 5003), 1, 5003, 1),
        ((1, 50257), 1, 50, 1),
        ((9001, 2), 0, 4000, 0),
    ],
)
def test_top_k_puts_the_lower_index_first(target, shape, axis, k, largest):
    inputs = {"x": with_ties(*shape)}
    body = f"v, i = TopK<axis = {axis}, largest = {largest}>(x, k)"
    check(network(body, inputs, k=[k]), inputs, target)


def test_top_k_of_constants(target):
    inputs = {"x": randn(2, 9)}
    model = network("v, i = TopK(c, k)  y = Add(x, v)", inputs, c=with_ties(2, 300), k=[9])
    check(model, inputs, target)


@kernel
@pytest.mark.parametrize("shapes", [None, {"x": ((1, 1), (2, 300), (4, 3000))}])
def test_top_k_with_k_from_data(target, shapes):
    sizes = [(1, 1, 1), (2, 33, 33), (3, 300, 0), (4, 3000, 257), (2, 2049, 31)]
    runs = [{"x": with_ties(b, n), "k": np.array([k])} for b, n, k in sizes]
    model = network("v, i = TopK(x, k)  y = Neg(v)", runs[0], dims={"x": ("B", "N")})
    compiled = check(model, runs, target, shapes=shapes)
    with pytest.raises(trt.Error, match="node_v: expected k from 0 to N"):
        compiled.run({"x": randn(2, 5), "k": np.array([6])})


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.uint64, np.float16, np.float64])
def test_sorting_each_type(target, dtype):
    if np.dtype(dtype).kind == "f":
        values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1 + np.finfo(dtype).eps, -2]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high]
    x = np.array(values, dtype)[randint(0, 8, 70)]
    model = network("v, i = TopK<largest = 0>(x, k)", {"x": x}, k=[70])
    outputs = build(model, target).run({"x": x})
    np.testing.assert_array_equal(outputs["i"], np.argsort(x, kind="stable"))
    np.testing.assert_array_equal(outputs["v"], np.sort(x))


@kernel
@pytest.mark.parametrize("shape", [(7,), (3, 5, 11), (130, 257), (0, 3)])
def test_non_zero(target, shape):
    runs = [{"x": np.maximum(randn(*shape) - shift, 0)} for shift in (0, 9, -9)]
    check(network("y = NonZero(x)", runs[0]), runs, target)


def test_non_zero_of_a_scalar_has_no_rows(target):
    compiled = build(parse("(bool x) => (int64[0, N] y) { y = NonZero(x) }"), target)
    for value in (False, True):
        assert compiled.run({"x": np.array(value)})["y"].shape == (0, int(value))


@pytest.mark.parametrize("shapes", [None, {"x": ((0, 8), (64, 8), (2000, 8))}])
def test_later_layers_use_a_selection(target, shapes):
    body = """s = ReduceSum<keepdims = 0>(x, one)  m = Greater(s, zero)  i = NonZero(m)
              t = Transpose(i)  g = GatherND(x, t)  p = MatMul(g, w)  y = Softmax(p)
              n = Shape(g)  z = ScatterND(x, t, p)"""
    runs = [{"x": randn(n, 8)} for n in (5, 2000, 1)] + [{"x": -np.ones((4, 8), np.float32)}]
    model = network(body, runs[0], dims={"x": ("N", 8)}, one=[1], zero=0.0, w=randn(8, 8))
    check(model, runs, target, shapes=shapes)


@pytest.mark.parametrize(("axis", "length"), [("", 50), ("<axis = 0>", 4), ("<axis = -1>", 30)])
def test_compress(target, axis, length):
    runs = [{"x": randn(4, 37), "c": randn(length) > shift} for shift in (0, 9)]
    check(network(f"y = Compress{axis}(x, c)", runs[0]), runs, target)


@kernel
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_elements(target, is_sorted):
    runs = [{"x": with_ties(n, 3)} for n in (1, 11, 3001)]
    body = f"y, first, inverse, counts = Unique<sorted = {is_sorted}>(x)"
    check(network(body, runs[0], dims={"x": ("N", 3)}), runs, target)


@pytest.mark.parametrize(("shape", "axis"), [((300, 3), 0), ((2, 41, 2), 1), ((0, 2), 0)])
def test_unique_slices(target, shape, axis):
    x = randint(-1, 2, *shape)
    model = network(f"y, first, inverse, counts = Unique<axis = {axis}>(x)", {"x": x})
    expected = np.unique(x, True, True, True, axis=axis)
    for actual, values in zip(build(model, target).run({"x": x}).values(), expected, strict=True):
        assert_close(actual, values)


@kernel
@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max"])
def test_scatters_that_reduce(target, reduction):
    inputs = {
        "x": randn(5, 7, 3),
        "i": randint(-7, 7, 4, 20, 3),
        "u": randn(4, 20, 3),
        "tuples": randint(-5, 5, 6, 9, 2),
        "rows": randn(6, 9, 3),
    }
    body = f"""a = ScatterElements<axis = 1, reduction = "{reduction}">(x, i, u)
               b = ScatterND<reduction = "{reduction}">(x, tuples, rows)"""
    check(network(body, inputs), inputs, target)


@kernel
def test_a_histogram_is_the_same_in_every_run(target):
    inputs = {"x": randn(5), "i": randint(0, 4, 20001), "u": randn(20001) + 1}
    model = network('y = ScatterElements<reduction = "add">(x, i, u)', inputs)
    compiled = check(model, inputs, target)
    assert len({compiled.run(inputs)["y"].tobytes() for _ in range(5)}) == 1


def test_scatter_reduces_any_number_of_unsigned_updates(target):
    runs = [
        {
            "x": randint(0, 256, 9, 2).astype(np.uint8),
            "i": randint(0, 9, n, 1),
            "u": randint(0, 256, n, 2).astype(np.uint8),
        }
        for n in (3, 0, 300)
    ]
    dims = {"i": ("N", 1), "u": ("N", 2)}
    check(network('y = ScatterND<reduction = "max">(x, i, u)', runs[0], dims=dims), runs, target)


def test_scatter_of_updates_that_come_from_its_data(target):
    inputs = {"x": randn(5000), "i": np.arange(5000)[::-1].copy()}
    body = "a = ScatterElements(x, i, x)  p = Softmax(x)  s = ScatterElements(p, i, p)  b = Neg(s)"
    check(network(body, inputs), inputs, target)


def test_max_unpool(target):
    inputs = {"x": randn(2, 3, 4, 5), "i": np.argsort(randn(480))[:120].reshape(2, 3, 4, 5)}
    body = "y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, i{})"
    check(network(body.format(""), inputs), inputs, target)
    check(network(body.format(", shape"), inputs, shape=[2, 3, 9, 11]), inputs, target)
