"""Small valid graphs of kinds that other ONNX compilers have refused or got wrong.

Each case is (model in ONNX's text syntax, [(inputs, expected outputs), ...]), with the values that
the specification gives. One build must serve all of a case's runs.
"""
# A node to a line would make these graphs harder to read.
# ruff: noqa: E501

import numpy as np
import onnx
import pytest

from support import assert_close, build


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


HEAD = '<ir_version: 9, opset_import: ["" : 18]> g '

CASES = {
    # The condition is tested before each trip, the first included.
    "while_trip_count": (
        HEAD
        + """(float[N] x) => (float[N] y, int64 trips) <float limit = {10}, float one = {1}, int64 zero = {0}, int64 inc = {1}>
        { s = ReduceSum<keepdims = 0>(x)  go = Less(s, limit)
          y, trips = Loop("", go, x, zero) <body = b (int64 i, bool c, float[N] v, int64 n) => (bool c2, float[N] v2, int64 n2)
            { v2 = Add(v, one)  n2 = Add(n, inc)  s2 = ReduceSum<keepdims = 0>(v2)  c2 = Less(s2, limit) }> }""",
        [
            ({"x": f32([2.2, 3.3])}, {"y": f32([5.2, 6.3]), "trips": i64(3)}),
            ({"x": f32([4, 4, 4])}, {"y": f32([4, 4, 4]), "trips": i64(0)}),
        ],
    ),
    # What exporters write for squeeze(1): branches of different rank, decided by a static dimension.
    "if_squeeze": (
        HEAD
        + """(float[N,1,3] x) => (float[N,3] y) <int64[1] one = {1}>
        { d = Shape<start = 1, end = 2>(x)  c = Equal(d, one)
          y = If(c) <then_branch = t () => (float[N,3] a) { a = Squeeze(x, one) },
                     else_branch = e () => (float[N,1,3] b) { b = Identity(x) }> }""",
        [({"x": f32([[[1, 2, 3]], [[4, 5, 6]]])}, {"y": f32([[1, 2, 3], [4, 5, 6]])})],
    ),
    "loop_state_grows": (
        HEAD
        + """(float[3,1] x, int64 n) => (float[3,M] y) <bool yes = {1}>
        { y = Loop(n, yes, x) <body = b (int64 i, bool c, float[3,K] v) => (bool c2, float[3,L] v2)
            { c2 = Identity(c)  v2 = Concat<axis = 1>(v, x) }> }""",
        [
            ({"x": f32([[1], [2], [3]]), "n": i64(2)}, {"y": f32([[1] * 3, [2] * 3, [3] * 3])}),
            ({"x": f32([[1], [2], [3]]), "n": i64(0)}, {"y": f32([[1], [2], [3]])}),
        ],
    ),
    "nms_without_a_maximum": (
        HEAD
        + "(float[1,2,4] boxes, float[1,1,2] scores) => (int64[K,3] y) { y = NonMaxSuppression(boxes, scores) }",
        [
            (
                {"boxes": f32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), "scores": f32([[[0.9, 0.8]]])},
                {"y": i64([]).reshape(0, 3)},
            )
        ],
    ),
    # onnx.reference ignores sequence_lens; ONNX Runtime gives these values.
    "gru_sequence_lens": (
        HEAD
        + """(float[2,2,1] x, int32[2] lens) => (float[2,1,2,1] y, float[1,2,1] h) <float[1,3,1] w = {0.5,0.5,0.5}>
        { y, h = GRU<hidden_size = 1>(x, w, w, "", lens) }""",
        [
            (
                {"x": np.ones((2, 2, 1), np.float32), "lens": np.array([2, 1], np.int32)},
                {
                    "y": f32([0.17447, 0.17447, 0.29258, 0]).reshape(2, 1, 2, 1),
                    "h": f32([[[0.29258], [0.17447]]]),
                },
            )
        ],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_small_graph(target, name):
    text, runs = CASES[name]
    model = build(onnx.parser.parse_model(text), target, tf32=False)
    for inputs, expected in runs:
        actual = model.run(inputs)
        assert actual.keys() == expected.keys()
        for output, value in expected.items():
            # The expected values have five digits.
            assert_close(actual[output], value, 3e-5, output)
