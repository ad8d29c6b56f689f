"""Optimization levels 4 and 5, and the quality of what ptxas makes of each schedule."""

import numpy as np
import pytest

import trt
from graphs import network, randn, untyped, weights
from support import BOUNDS, assert_close, has_h100, needs_h100, reference

ATTENTION = """t = Transpose<perm = [0, 1, 3, 2]>(x)  s = MatMul(x, t)  c = Mul(s, scale)
               m = Add(c, mask)  p = Softmax(m)  y = MatMul(p, x)"""


def convolution():
    inputs = {"x": randn(23, 64, 29, 28)}
    body = "c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)  d = Conv(r, v)  y = Add(d, r)"
    w, v = weights(96, 64, 3, 3, fan_in=576), weights(96, 96, 1, 1, fan_in=96)
    return network(body, inputs, w=w, v=v), inputs


def long_sum():
    inputs = {"x": randn(70, 3000)}
    return network("y = MatMul(x, w)", inputs, w=weights(3000, 200, fan_in=3000)), inputs


def attention():
    inputs = {"x": randn(5, 16, 413, 64), "mask": randn(5, 1, 1, 413)}
    return network(ATTENTION, inputs, scale=0.02), inputs


@needs_h100
@pytest.mark.parametrize("case", [convolution, long_sum, attention])
def test_every_candidate_agrees(case, caplog):
    """The tuner fails the build if two candidates differ, so this checks dozens of schedules."""
    caplog.set_level("INFO", "trt")
    model, inputs = case()
    tuned = trt.compile(model, target="sm_90", precision="fp16", optimization_level=5)
    assert_close(tuned.run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["fp16"])
    assert "timed" in caplog.text


@pytest.mark.skipif(has_h100(), reason="needs a machine without a GPU")
def test_tuning_needs_a_gpu():
    with pytest.raises(trt.Error, match="time kernels on the GPU"):
        trt.compile(long_sum()[0], target="sm_90", precision="fp16", optimization_level=4)


def vocabulary():
    """A skinny GEMM whose warps hold as many codes as they can, over several rounds."""
    inputs = {"x": randn(1, 2048)}
    call = "MatMulNBits<K = 2048, N = 128256, bits = 4, block_size = 128>(h, w, s)"
    codes, scales = np.tile(np.arange(64, dtype=np.uint8), (128256, 16, 1)), randn(128256, 16)
    body = f"h = Cast<to = 10>(x)  y = com.microsoft.{call}"
    return untyped(body, inputs, w=codes, s=scales.astype(np.float16)), inputs


@pytest.mark.parametrize("case", [convolution, long_sum, attention, vocabulary])
def test_ptxas_neither_spills_nor_serializes(case, tmp_path, monkeypatch):
    monkeypatch.setenv("TRT_DUMP_DIR", str(tmp_path))
    trt.compile(case()[0], target="sm_90", precision="fp16")
    notices = {log.name: log.read_text() for log in tmp_path.glob("*.log")}
    assert notices
    assert not any(notices.values()), notices
