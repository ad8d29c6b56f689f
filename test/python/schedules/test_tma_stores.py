"""Epilogues that write through shared memory, at the edges of their tiles and panels."""

import numpy as np
import pytest

import trt
from graphs import network, randn, weights
from support import check

pytestmark = pytest.mark.kernel

# What follows the product `p`.
EPILOGUES = {
    "halves": "y = Cast<to = 10>(p)",
    "bytes": "c = Clip(p, least, most)  y = Cast<to = 3>(c)",
    "residual": "s = Add(p, r)  y = Cast<to = 10>(s)",
    "gates": """left, right = Split<axis = -1, num_outputs = 2>(p)  g = Sigmoid(left)
                s = Mul(g, right)  y = Cast<to = 10>(s)""",
}


def check_staged(model, runs, target, shapes=None):
    if target != "host":
        layers = trt.compile(model, target, "fp16", shapes=shapes).layers
        assert any("store_stages" in schedule for _, schedule in layers)
    check(model, runs, target, "fp16", shapes)


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize(("rows", "depth"), [(2001, 520), (8190, 2056)])
def test_edges(target, epilogue, rows, depth):
    if target == "host" and rows > 2001:
        pytest.skip("the host has no tiles")
    inputs = {"a": np.rint(randn(rows, depth))}
    if epilogue == "residual":
        inputs["r"] = randn(rows, 1008)
    # Small integers keep the sums exact.
    constants = {"b": np.rint(randn(depth, 1008) / 2), "least": -100.0, "most": 100.0}
    model = network(f"p = MatMul(a, b)  {EPILOGUES[epilogue]}", inputs, **constants)
    check_staged(model, inputs, target)


def test_batch_of_changing_rows(target):
    """A tile that overhangs one matrix must not reach the next."""
    runs = [{"a": randn(3, rows, 256)} for rows in (1, 700, 1290)]
    b = weights(3, 256, 768, fan_in=256)
    model = network("p = MatMul(a, b)  y = Cast<to = 10>(p)", runs[0], {"a": (3, "n", 256)}, b=b)
    check_staged(model, runs, target, {"a": tuple(run["a"].shape for run in runs)})


def test_flags(target):
    """A comparison's GEMM stays in FP32 unless the file has it in FP16."""
    inputs = {"a": np.rint(randn(2001, 520)).astype(np.float16)}
    constants = {"b": np.rint(randn(520, 1008) / 2).astype(np.float16), "half": np.float16(0.5)}
    model = network("p = MatMul(a, b)  y = Greater(p, half)", inputs, **constants)
    check_staged(model, inputs, target)
