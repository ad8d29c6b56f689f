"""`trt-exec --compareLayers` names the layers whose pins mend a build."""

import numpy as np
import onnx
import pytest

from graphs import network, randn, weights
from support import skip_unless_runnable, tool

BODY = """a = MatMul(x, w0)  b = Relu(a)  c = MatMul(b, w1)  d = Neg(c)  e = MatMul(d, w2)
          y = Tanh(e)"""


@pytest.fixture
def compare(target, tmp_path):
    def run(x, constants, *flags, body=BODY):
        """The summary's lines, by their first three words."""
        skip_unless_runnable(target)
        onnx.save(network(body, {"x": x}, **constants), tmp_path / "m.onnx")
        np.save(tmp_path / "x.npy", x)
        flags = [flag.format(tmp_path) for flag in flags]
        flags += [f"--onnx={tmp_path / 'm.onnx'}", f"--loadInputs=x:{tmp_path / 'x.npy'}"]
        table, summary = tool("trt-exec", "--compareLayers", f"--target={target}", *flags).split(
            "\n\n"
        )
        assert body != BODY or table.count(" -> ") == 7
        lines = (line.split(": ") for line in summary.splitlines()[:3])
        return {" ".join(title.split()[:3]): names for title, names in lines}

    return run


def layers(dtype=np.float32):
    return {f"w{i}": weights(64, 64, fan_in=64).astype(dtype) for i in range(3)}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_overflow(compare, dtype):
    """The weights' gain alone gives no cause for a scale."""
    x, constants = (5000 * randn(8, 64)).astype(dtype), layers(dtype)
    constants["w1"] *= 50
    constants["w2"] /= 50
    found = compare(x, constants, "--fp16")["First to overflow"]
    assert found == "node_c, node_d, node_e"
    pins = ",".join(f"{name}:fp32" for name in found.split(", "))
    assert (
        compare(x, constants, "--fp16", f"--layerPrecisions={pins}")["First to overflow"] == "none"
    )


def test_an_outlier_in_int8(compare):
    """One channel of `b` is huge and unused, so its range leaves the others few steps."""
    x, constants = randn(8, 64), layers()
    constants["w0"][:, 0] *= 300
    constants["w1"][0] = 0
    flags = ["--int8", "--calibData={}", "--calibMethod=minmax"]
    summary = compare(x, constants, *flags)
    assert summary["First to diverge"] == "node_c"
    assert summary["Most error added"].startswith("node_c, ")
    assert (
        compare(x, constants, *flags, "--layerPrecisions=node_c:fp32")["First to diverge"] == "none"
    )


def test_the_layer_that_it_names_can_be_pinned(compare):
    """The error of `a` is small, until its rounding to integers flips some of them."""
    body = """a = MatMul(x, w0)  i = Identity(a)  q = QuantizeLinear(i, step)  f = Cast<to = 1>(q)
              y = Neg(f)"""
    arguments = randn(256, 64), layers() | {"step": 0.5}, "--fp16", "--compareTolerance=0.002"
    assert compare(*arguments, body=body)["First to diverge"] == "node_a"
    pins = "--layerPrecisions=node_a:fp32", "--precisionConstraints=obey", "--noTF32"
    assert compare(*arguments, *pins, body=body)["First to diverge"] == "none"
