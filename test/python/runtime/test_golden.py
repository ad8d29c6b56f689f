"""The files of every release so far, which `make_golden.py` wrote, still work."""

import platform

import numpy as np
import pytest

import trt
from support import BOUNDS, ROOT, assert_close, reference, skip_unless_runnable, tool

GOLDEN = ROOT / "test/golden"


def for_each(pattern):
    paths = sorted(GOLDEN.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(GOLDEN)))


def assert_matches(plan, model, bound):
    inputs = dict(np.load(model.with_suffix(".npz")))
    actual = trt.load(plan).run(inputs)
    for name, expected in reference(model, inputs).items():
        assert_close(actual[name], expected, bound, name)


@pytest.mark.tensor_cores("sm_80")
@for_each("*.onnx")
def test_plan(path, target):
    plan = path.with_suffix(f".{target}.plan")
    assert list(trt.load(plan).targets) == [target]
    skip_unless_runnable(target)
    if target == "host" and platform.machine() != "x86_64":
        pytest.skip("the host's plans are for x86-64")
    assert_matches(plan, path, BOUNDS["fp16"])


@for_each("*.mlir")
def test_mlir(path, tmp_path):
    tool("trt-translate", "--mlir-to-plan", path, "--target=host", "-o", tmp_path / "new.plan")
    assert_matches(tmp_path / "new.plan", path.with_suffix(".onnx"), BOUNDS["fp32"])


@for_each("timing.cache")
def test_timing_cache(path):
    config = trt.Builder(trt.Logger()).create_builder_config()
    saved = bytes(config.create_timing_cache(path.read_bytes()).serialize())
    assert saved.splitlines()[1:] == path.read_bytes().splitlines()[1:]


@for_each("calibration.cache")
def test_calibration_cache(path):
    """It gives what calibration on the same batch does."""
    model, inputs = (
        path.with_name("convolution.onnx"),
        dict(np.load(path.parent / "convolution.npz")),
    )
    stored = trt.compile(model, "host", "int8", calibration_cache=path).run(inputs)["y"]
    measured = trt.compile(model, "host", "int8", calibration=[inputs]).run(inputs)["y"]
    np.testing.assert_array_equal(stored, measured)
    assert_close(stored, reference(model, inputs)["y"], 2e-2)


@for_each("convolution.host.plan")
def test_newer_plan_says_so(path):
    plan = bytearray(path.read_bytes())
    plan[8] = 200
    with pytest.raises(trt.Error, match="format version 200, which is newer"):
        trt.Model(bytes(plan))
