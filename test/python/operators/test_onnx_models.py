"""Valid models in unusual forms, and small graphs of kinds that compilers tend to get wrong."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import trt
from graphs import network, parse, randn
from support import assert_close, build, check


def f32(values):
    return np.array(values, np.float32)


def expect(model, target, inputs, **expected):
    actual = build(model, target).run(inputs)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_close(actual[name], f32(values), name=name)


@pytest.mark.parametrize(
    ("bounds", "y"),
    [
        ("lo, hi", [[1, 4, 6, 6], [1, 0, 0, 0]]),
        ("lo", [[1, 4, 7, 13], [1, 0, 0, 0]]),
        ('"", hi', [[1, 4, 6, 6], [1, -2, -5, -11]]),
        ("hi, lo", [[0] * 4] * 2),
    ],
)
def test_clip_after_matmul_keeps_its_bounds(target, bounds, y):
    inputs = {"x": f32([[1, 2, 3], [-1, -2, -3]])}
    body = f"p = MatMul(x, w)  q = Add(p, b)  y = Clip(q, {bounds})"
    constants = {"w": f32([[0, 0.5, 1, 2]] * 3), "b": f32([1] * 4), "lo": 0.0, "hi": 6.0}
    expect(network(body, inputs, **constants), target, inputs, y=y)


@pytest.mark.parametrize(
    "body",
    [
        "q = Gather(table, i)  y = DequantizeLinear(q, s, z)",
        "d = DequantizeLinear(table, s, z)  y = Gather(d, i)",
    ],
)
def test_gather_from_a_quantized_table(target, body):
    inputs, table = {"i": np.int64([1, 0])}, np.uint8([[0, 128], [255, 130], [1, 2]])
    model = network(body, inputs, table=table, s=0.5, z=np.uint8(128))
    expect(model, target, inputs, y=[[63.5, 1], [-64, 0]])


@pytest.mark.parametrize(
    ("rounding", "sources"),
    [("floor", [0, 0, 0, 1, 1, 2, 2, 3]), ("ceil", [0, 1, 1, 2, 2, 3, 3, 3])],
)
def test_nearest_resize_clamps_what_rounds_outside(target, rounding, sources):
    x = f32(range(16)).reshape(1, 1, 4, 4)
    model = network(
        f'y = Resize<nearest_mode = "{rounding}">(x, "", s)', {"x": x}, s=f32([1, 1, 2, 2])
    )
    expect(model, target, {"x": x}, y=x[:, :, sources][..., sources])


@pytest.mark.parametrize("step", [-1, -3])
def test_slice_backwards(target, step):
    body = "y = Slice(x, start, end, axis, step)  z = Slice(x, start, far, axis, step)"
    constants = {"start": [9], "end": [2], "far": [1 - 2**63], "axis": [0], "step": [step]}
    model = build(network(body, {"x": randn(1)}, {"x": ("N",)}, **constants), target)
    for x in (f32(range(10)), f32(range(3)), f32(range(14))):
        actual = model.run({"x": x})
        assert_close(actual["y"], x[9:2:step])
        assert_close(actual["z"], x[9::step])


def test_input_is_also_an_output(target):
    model = parse("(float x) => (float c, float x) { c = Constant<value = float {0}>() }")
    expect(model, target, {"x": f32(2.3)}, c=0, x=2.3)


def test_one_value_is_two_outputs_and_an_input_is_unused(target):
    model = parse(
        "(float[2] x, float u) => (float[2] a, float[2] b) { a = Neg(x)  b = Identity(a) }"
    )
    expect(model, target, {"x": f32([1, 2]), "u": f32(0)}, a=[-1, -2], b=[-1, -2])


@pytest.mark.parametrize("square", ["Pow(d, two)", "Mul(d, d)"])
def test_decomposed_layer_norm_does_not_overflow_in_fp16(target, square):
    inputs = {"x": f32([[400, -400, 400, -400]])}
    body = f"""m = ReduceMean(x, last)  d = Sub(x, m)  p = {square}  v = ReduceMean(p, last)
               e = Add(v, eps)  s = Sqrt(e)  y = Div(d, s)"""
    model = build(network(body, inputs, last=[-1], two=2.0, eps=1e-12), target, precision="fp16")
    assert_close(model.run(inputs)["y"], f32([[1, -1, 1, -1]]))


def with_functions(text):
    header = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'
    opsets = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>'
    return onnx.parser.parse_model(opsets + text.replace("def ", header))


def test_functions_nest_and_pass_attributes_on(target):
    model = with_functions("""
        g (float[N] x, float top) => (float[N] y, float[N] z) {
            t = local.Twice<slope = 0.5>(x, top)
            y = local.Leak(x)
            z = Neg(t)
        }
        def Twice <slope> (x, top) => (y) {
            t = local.Leak<slope: float = @slope>(x)
            y = local.Leak<slope: float = @slope>(t, top)
        }
        def Leak <slope: float = 0.125> (x, top) => (y) {
            t = LeakyRelu<alpha: float = @slope>(x)
            y = Clip(t, "", top)
        }""")
    expect(model, target, {"x": f32([-8, 5]), "top": f32(3)}, y=[-1, 5], z=[2, -3])


def test_recursive_function_is_refused():
    text = "g (float x) => (float y) { y = local.F(x) }  def F (x) => (y) { y = local.F(x) }"
    with pytest.raises(trt.Error, match=r"\(F\): expected functions that nest at most"):
        trt.compile(with_functions(text), "host")


def test_initializer_that_is_listed_as_an_input(target):
    model = parse("(float[2] w, float[2] x) => (float[2] y) { y = Mul(x, w) }", w=[2.0, 3.0])
    expect(model, target, {"x": f32([1, -1])}, y=[2, -3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["positions", "tuples"])
def test_sparse_initializer(target, indices):
    model = parse("(float[1, 2] x) => (float[1, 3] y) { y = MatMul(x, w) }")
    values, places = (
        numpy_helper.from_array(f32([2, 3]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    expect(model, target, {"x": f32([[1, 10]])}, y=[[0, 2, 30]])


def test_sizes_may_be_named_like_loop_indices(target):
    inputs = {"x": randn(2, 3, 4)}
    model = network("t = Transpose(x)  y = Softmax(t)", inputs, {"x": ("$0", "_$0", "$v1")})
    check(model, inputs, target)
