"""Shapes that no tile or vector divides, and that would leave most of the GPU idle."""

import numpy as np
import pytest

from graphs import network, randint, randn, weights
from support import check

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("operator", ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceLogSumExp"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 100003), 1), ((50021, 3), 0)])
def test_reduction_of_a_prime_length(target, operator, shape, axis):
    inputs = {"x": randn(*shape) - 9}
    compiled = check(
        network(f"y = {operator}(x, axes)", inputs, axes=[axis]), inputs, target, bound=3e-5
    )
    assert target == "host" or len(compiled.layers) > 1


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 100003), 1), ((50021, 3), 0), ((70, 333), 1)])
def test_softmax_with_masked_pieces(target, operator, shape, axis):
    x = 3 * randn(*shape)
    np.moveaxis(x, axis, 0)[: shape[axis] // 3] = -np.inf
    compiled = check(
        network(f"y = {operator}<axis = {axis}>(x)", {"x": x}), {"x": x}, target, bound=3e-5
    )
    assert target == "host" or len(compiled.layers) <= 3


def test_normalization_of_a_prime_length(target):
    inputs = {"x": randn(2, 100003) + 3}
    model = network("y = LayerNormalization(x, gain)", inputs, gain=randn(100003))
    check(model, inputs, target, bound=3e-5)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "shape", [(3, 64, 512), (3, 37, 1001), (2, 1001, 40), (2, 40, 1001), (5, 132, 204)]
)
def test_transpose(target, shape, precision):
    dtype = np.float16 if precision == "fp16" else np.float32
    inputs = {"x": randn(*shape).astype(dtype), "b": randn(shape[1]).astype(dtype)}
    model = network("t = Transpose<perm = [0, 2, 1]>(x)  y = Add(t, b)", inputs)
    check(model, inputs, target, precision, schedule="transpose")


def test_transpose_of_any_size(target):
    runs = [{"x": randn(*shape)} for shape in [(1, 1, 1), (2, 333, 200), (3, 17, 515)]]
    model = network("y = Transpose<perm = [0, 2, 1]>(x)", runs[0], {"x": ("N", "H", "W")})
    shapes = {"x": ((1, 1, 1), (2, 333, 200), (3, 515, 515))}
    check(model, runs, target, shapes=shapes, schedule="transpose")


@pytest.mark.tensor_cores
@pytest.mark.parametrize("channels", [37, 64])
def test_convolution_between_transposes(target, channels):
    inputs = {"x": randn(2, channels, 31, 33)}
    filters = weights(41, channels, 3, 3, fan_in=9 * channels)
    model = network("y = Conv<pads = [1, 1, 1, 1]>(x, w)", inputs, w=filters)
    check(model, inputs, target, "fp16", schedule="transpose")


@pytest.mark.parametrize(("channels", "taps"), [(7, 3), (32, 7)])
def test_depthwise_convolution_of_an_input(target, channels, taps):
    inputs = {"x": randn(2, channels, 37, 41)}
    filters = weights(channels, 1, taps, taps, fan_in=taps * taps)
    check(network(f"y = Conv<group = {channels}>(x, w)", inputs, w=filters), inputs, target, "fp16")


@pytest.mark.tensor_cores
@pytest.mark.parametrize("is_weight", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(300, 33, 35), (70, 2048, 131), (33, 40003, 35), (64, 40960, 64)]
)
def test_gemm_with_odd_columns_or_a_long_sum(target, m, k, n, is_weight):
    inputs, right = {"x": randn(m, k), "r": randn(m, n)}, {"w": weights(k, n, fan_in=k)}
    inputs |= {} if is_weight else right
    body = "p = MatMul(x, w)  q = Add(p, b)  y = Add(q, r)"
    model = network(body, inputs, b=randn(n), **(right if is_weight else {}))
    check(model, inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize(("left", "right"), [((3, 1, 301), (3, 301, 33)), ((500, 257), (257, 1))])
def test_vector_times_misaligned_matrix(target, left, right):
    inputs = {"x": randn(*left).astype(np.float16), "w": (randn(*right) / 16).astype(np.float16)}
    check(network("y = MatMul(x, w)", inputs), inputs, target, "fp16", schedule="reduction")


@pytest.mark.tensor_cores
def test_convolution_with_a_long_sum(target):
    inputs = {"x": randn(2, 704, 8, 8)}
    filters = weights(640, 704, 3, 3, fan_in=9 * 704)
    model = network("y = Conv<pads = [1, 1, 1, 1]>(x, w)", inputs, w=filters)
    check(model, inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize("size", [64, 6])
def test_rotary_embedding_joins_its_normalization(target, size):
    inputs = {"x": randn(2, 37, 3, size), "cos": randn(37, 1, size), "sin": randn(37, 1, size)}
    body = """n = LayerNormalization(x, gain)  a, b = Split<axis = 3, num_outputs = 2>(n)
              m = Neg(b)  r = Concat<axis = 3>(m, a)  p = Mul(n, cos)  q = Mul(r, sin)
              y = Add(p, q)"""
    assert len(check(network(body, inputs, gain=randn(size)), inputs, target).layers) == 1


def test_rows_that_swap_places_stay_apart_from_their_normalization(target):
    inputs = {"x": randn(2, 38, 64)}
    body = """n = LayerNormalization(x, gain)  a, b = Split<axis = 1, num_outputs = 2>(n)
              r = Concat<axis = 1>(b, a)  y = Add(n, r)"""
    assert len(check(network(body, inputs, gain=randn(64)), inputs, target).layers) == 2


@pytest.mark.tensor_cores
def test_gemm_whose_last_band_of_columns_is_narrow(target):
    inputs = {"x": randn(400, 2048)}
    model = network("y = MatMul(x, w)", inputs, w=weights(2048, 4904, fan_in=2048))
    if target == "host":
        pytest.skip("the host has no tiles")
    check(model, inputs, target, "fp16", schedule="gemm")


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_of_boxes_of_any_size(target, mode):
    boxes = [[3, 2, 9, 7], [0, 0, 400, 400], [-700, -900, 30, 650], [5, 5, 5, 5], [500, 0, 900, 40]]
    inputs = {"x": randn(2, 5, 40, 50), "boxes": np.float32(boxes), "images": randint(0, 2, 5)}
    body = f"""y = RoiAlign<mode = "{mode}", sampling_ratio = 0, output_height = 7,
                            output_width = 4>(x, boxes, images)"""
    compiled = check(network(body, inputs), inputs, target, bound=1e-4)
    assert len(compiled.layers) == 1
