"""The schedules that scatter, scan and sort. The tests of their operators cover more sizes."""

import numpy as np
import pytest

from graphs import network, randint, randn
from support import check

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


def test_merge(target):
    inputs = {"x": randn(3, 1031)}
    check(network("y, i = TopK(x, k)", inputs, k=[40]), inputs, target, schedule="merge")


def test_suppress(target):
    corners = randint(0, 100, 1, 70, 2)
    boxes = np.concatenate([corners, corners + 32], -1).astype(np.float32)
    inputs = {"boxes": boxes, "scores": randn(1, 2, 70)}
    model = network("y = NonMaxSuppression(boxes, scores, most, iou)", inputs, most=[40], iou=[0.4])
    check(model, inputs, target, schedule="suppress")
