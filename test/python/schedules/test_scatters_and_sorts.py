"""The schedules that scatter, scan and sort. The tests of their operators cover more sizes."""

import numpy as np
import pytest

from graphs import network, randint, randn
from support import build, check

pytestmark = pytest.mark.kernel


def test_scatter(target):
    inputs = {"x": randn(300, 5), "i": np.arange(299, 0, -2)[:, None], "u": randn(150, 5)}
    check(network("y = ScatterND(x, i, u)", inputs), inputs, target, schedule="scatter")


def test_segments(target):
    inputs = {"x": randn(9, 5), "i": randint(0, 9, 150, 1), "u": randn(150, 5)}
    model = network('y = ScatterND<reduction = "add">(x, i, u)', inputs)
    check(model, inputs, target, schedule="segments")


@pytest.mark.parametrize("length", [300, 1031])
def test_scan(target, length):
    inputs = {"x": randn(3, length) + 1}
    check(network("y = CumSum(x, axis)", inputs, axis=1), inputs, target, schedule="scan")


def test_segments_of_expanded_indices(target):
    inputs = {"x": randn(90, 7), "i": randint(-90, 90, 5000, 1), "u": randn(5000, 7)}
    body = 'e = Expand(i, rows)  y = ScatterElements<reduction = "add">(x, e, u)'
    check(network(body, inputs, rows=[5000, 7]), inputs, target, schedule="segments")


def test_merge(target):
    inputs = {"x": randn(3, 1031).astype(np.float64)}
    check(network("y, i = TopK(x, k)", inputs, k=[40]), inputs, target, schedule="merge")


@pytest.mark.parametrize(
    ("rows", "length", "k", "dtype", "largest"),
    [
        (37, 5, 5, np.float32, 0),
        (37, 65, 8, np.float16, 1),
        (3, 1031, 1031, np.int32, 1),
        (2, 4097, 50, np.float16, 0),
        (2, 70001, 300, np.float32, 1),
        (1, 70001, 70001, np.float16, 1),
        (3, 9001, 2000, np.uint8, 0),
        (2, 9001, 600, np.uint32, 1),
        (2, 5000, 9, np.int16, 0),
    ],
)
def test_block_sort(target, rows, length, k, dtype, largest):
    """Equal keys, zeros of both signs included, keep their order."""
    x = (
        (randn(rows, length) * 40)
        .round()
        .astype(np.int64 if np.dtype(dtype).kind in "iu" else dtype)
    )
    x = x.astype(dtype)
    model = network(f"y, i = TopK<largest = {largest}>(x, k)", {"x": x}, k=[k])
    results = build(model, target, "block_sort").run({"x": x})
    order = np.argsort(x.astype(np.float64) * (-1 if largest else 1), kind="stable")[:, :k]
    np.testing.assert_array_equal(results["i"], order)
    np.testing.assert_array_equal(results["y"], np.take_along_axis(x, order, 1))


def test_suppress(target):
    corners = randint(0, 100, 1, 70, 2)
    boxes = np.concatenate([corners, corners + 32], -1).astype(np.float32)
    inputs = {"boxes": boxes, "scores": randn(1, 2, 70)}
    model = network("y = NonMaxSuppression(boxes, scores, most, iou)", inputs, most=[40], iou=[0.4])
    check(model, inputs, target, schedule="suppress")
