"""Compiles models and compares their results with ONNX Runtime's."""

import ctypes
import functools
import os
import re
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import trt
from trt import _tools

ROOT = Path(__file__).parents[2]

# Bounds on the relative L2 error: a few roundings of 11-bit or 8-bit significands.
BOUNDS = {"fp32": 1e-5, "tf32": 2e-3, "fp16": 3e-3, "bf16": 2e-2}

# The schedules that differ between targets: that of sm_90, and that of the others.
TENSOR_CORES = {
    "gemm": ("wgmma", "mma_sync"),
    "attention": ("wgmma_attention", "mma_sync_attention"),
}


@functools.cache
def has_h100():
    """Asks the driver, not the code under test, whether device 0 is an sm_90."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    major, compute_capability_major = ctypes.c_int(), 75
    return (
        driver.cuInit(0) == 0
        and driver.cuDeviceGetAttribute(ctypes.byref(major), compute_capability_major, 0) == 0
        and major.value == 9
    )


needs_h100 = pytest.mark.skipif(not has_h100(), reason="needs an H100")


def skip_unless_runnable(target):
    if target != "host" and not has_h100():
        pytest.skip(f"compiled for {target}, but there is no H100 to run on")


def gemm_schedule(precision):
    """Full FP32 does not run on tensor cores."""
    return "window" if precision == "fp32" else "gemm"


def build(model, target, schedule=None, **options):
    """Compiles `model`, then skips the test if this machine cannot run the result.

    On a GPU target, some kernel must have `schedule`, which may be a key of `TENSOR_CORES`.
    """
    compiled = trt.compile(model, target=target, **options)
    if schedule and target != "host":
        expected = schedule
        if schedule in TENSOR_CORES:
            expected = TENSOR_CORES[schedule][target != "sm_90"]
        assert expected in [chosen.partition("<")[0] for _, chosen in compiled.layers]
    skip_unless_runnable(target)
    return compiled


def reference(model, inputs):
    """ONNX Runtime's outputs, by name, for a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, str | os.PathLike) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_close(actual, expected, bound=BOUNDS["fp32"], name="output"):
    """Integers, infinities and NaNs must be equal, and the rest within a relative L2 bound."""
    assert actual.dtype == expected.dtype, name
    assert actual.shape == expected.shape, name
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    # A norm would let one wrong element at the edge of a tile pass, so bound each one too.
    largest = np.abs(expected[finite]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=4 * bound * largest, err_msg=name)
    error = np.linalg.norm(actual[finite] - expected[finite])
    assert error <= bound * np.linalg.norm(expected[finite]), name


def check(model, inputs, target, precision="fp32", shapes=None, bound=None, schedule=None):
    """Builds `model` once and compares it with ONNX Runtime on one or a list of input sets.

    `precision` is a key of `BOUNDS`; the reference always runs the model as it is written.
    `schedule` is as in `build`. Returns the compiled model.
    """
    runs = [inputs] if isinstance(inputs, dict) else inputs
    references = [reference(model, run) for run in runs]
    if target == "sm_75" and precision in ("tf32", "bf16") and schedule:
        schedule = "window"  # Its tensor cores lack these types.
    compiled = build(model, target, schedule, shapes=shapes, **precision_options(precision))
    for run, expected in zip(runs, references, strict=True):
        actual = compiled.run(run)
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_close(actual[name], expected[name], bound or BOUNDS[precision], name)
    return compiled


def precision_options(precision):
    """The arguments of `trt.compile` for a key of `BOUNDS`."""
    if precision in ("fp16", "bf16"):
        return {"precision": precision}
    return {"tf32": precision == "tf32"}


def download(repository, file):
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, file))
    except LocalEntryNotFoundError:
        pytest.skip(f"cannot download {repository}")


def tool(name, *arguments, fails=False):
    """Returns what a tool prints. It must succeed or, with `fails`, exit with an error."""
    command = [_tools.path(name), *arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode > 0 if fails else result.returncode == 0, result.stdout
    return result.stdout


def mock_cuda_runtime(folder):
    """The variables with which a client allocates from a libcudart that uses the host's memory."""
    source = ROOT / "test/python/clients/host_cudart.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libcudart.so"], check=True)
    path = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(path), "CUDA_VISIBLE_DEVICES": ""}


def blocks(page, language):
    """The code in a page of the manual."""
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S)
    return [textwrap.dedent(block) for block in found]
