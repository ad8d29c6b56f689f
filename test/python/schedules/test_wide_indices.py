"""Tensors that 32 bits cannot index. The host always has 64."""

import numpy as np
import pytest
import torch

from graphs import parse
from support import build

pytestmark = pytest.mark.parametrize("gpu", ["sm_90", "sm_80"])


def integers(*shape):
    """Small enough for FP16 to be exact."""
    return torch.randint(-8, 8, shape, dtype=torch.half, device="cuda")


def assert_ends_equal(actual, expected):
    for rows in slice(0, 300), slice(-300, None):
        torch.testing.assert_close(actual[rows], expected(rows), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(2**28 + 77, 3, 2), (2**25 + 77, 64, 8), (2**25 + 77, 8, 64)],
    ids=["padded rows", "operand", "result"],
)
def test_product(gpu, rows, depth, columns):
    w = np.random.default_rng(0).integers(-8, 8, (depth, columns)).astype(np.float16)
    text = f"(float16[{rows}, {depth}] x) => (float16[] y) {{ y = MatMul(x, w) }}"
    model = build(parse(text, w=w), gpu, schedule="gemm")
    x = integers(rows, depth)
    assert_ends_equal(model(x), lambda part: x[part] @ torch.tensor(w, device="cuda"))


def test_convolution(gpu):
    w = np.random.default_rng(0).integers(-2, 2, (16, 16, 3, 3)).astype(np.float16)
    shape = [2**21 + 77, 16, 8, 8]
    text = f"(float16{shape} x) => (float16[] y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}"
    model = build(parse(text, w=w), gpu, schedule="gemm")
    x, filters = integers(*shape), torch.tensor(w, device="cuda").double()
    assert_ends_equal(
        model(x), lambda part: torch.conv2d(x[part].double(), filters, padding=1).half()
    )


def test_reduction(gpu):
    shape = [2**25 + 77, 64]
    text = f"(float16{shape} x) => (float16[] y) {{ y = ReduceSum<keepdims = 0>(x, axes) }}"
    model = build(parse(text, axes=[1]), gpu, schedule="reduction")
    x = integers(*shape)
    assert_ends_equal(model(x), lambda part: x[part].sum(1))
