"""Long sums of positive FP8 products, which tensor cores alone would shrink."""

import numpy as np
import pytest
import torch

import trt
from graphs import network, randn
from quantized import FP8
from support import build


def positive(*shape):
    return (np.abs(randn(*shape)) * 16).astype(FP8)


def product(node, x, w):
    body = f"a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = {node}(a, b)"
    return network(body, {"x": x}, opset=21, w=w, s=1.0)


def assert_unbiased(model, x, expected, target):
    compiled = build(model, target)
    # A partial sum of 128 loses about a thousandth, and a whole one of 8,192 seven hundredths.
    np.testing.assert_allclose(compiled.run({"x": x})["y"], expected, rtol=3e-3)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(70, 8192, 96), (2048, 1024, 2048), (130, 20000, 40)]
)
def test_gemm(target, rows, depth, columns):
    x, w = positive(rows, depth), positive(depth, columns)
    assert_unbiased(product("MatMul", x, w), x, x.astype(float) @ w.astype(float), target)


@pytest.mark.kernel
@pytest.mark.parametrize(("channels", "size"), [(512, 3), (32, 7), (64, 5)])
def test_convolution(target, channels, size):
    x, w = positive(2, channels, 12, 12), positive(64, channels, size, size)
    expected = torch.conv2d(*(torch.tensor(a.astype(float)) for a in (x, w)))
    assert_unbiased(product("Conv", x, w), x, expected, target)


def test_fast_accumulation_is_for_those_who_ask(tmp_path, monkeypatch):
    monkeypatch.setenv("TRT_DUMP_DIR", str(tmp_path))
    model = product("MatMul", positive(4096, 1024), positive(1024, 4096))
    for is_fast in False, True:
        trt.compile(model, "sm_90", fast_accumulation=is_fast)
        (ptx,) = (path.read_text() for path in tmp_path.glob("gemm*.ptx"))
        assert "f32.e4m3.e4m3" in ptx
        assert ("add.f32" in ptx or "add.rn.f32" in ptx) != is_fast
        assert all(log.read_text() == "" for log in tmp_path.glob("*.log"))
