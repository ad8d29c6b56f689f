"""The command-line tools, from an ONNX file to a timed plan."""

import json

import numpy as np
import onnx
import pytest

import trt
from graphs import network, randn, weights
from support import BOUNDS, assert_close, reference, skip_unless_runnable, tool

PROFILE = ["--minShapes=x:1x32", "--optShapes=x:8x32", "--maxShapes=x:64x32"]
BRIEFLY = ["--iterations=3", "--duration=0", "--warmUp=0"]


@pytest.fixture
def model(tmp_path, monkeypatch):
    """The name of an ONNX file in the current folder, which is the test's own."""
    monkeypatch.chdir(tmp_path)
    body = "product = MatMul(x, w)  y = Relu(product)"
    w = weights(32, 24, fan_in=32)
    onnx.save(network(body, {"x": randn(1, 32)}, dims={"x": ("N", 32)}, w=w), "model.onnx")
    return "model.onnx"


def assert_plan_matches(plan, model):
    inputs = {"x": randn(20, 32)}
    assert_close(trt.load(plan).run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["tf32"])


def test_translate_onnx_to_plan(target, model):
    tool("trt-translate", "--onnx-to-plan", model, f"--target={target}", *PROFILE, "-o", "m.plan")
    skip_unless_runnable(target)
    assert_plan_matches("m.plan", model)


def test_imported_ir_passes_through_opt_to_a_plan(model):
    tool("trt-translate", "--import-onnx", model, "-o", "imported.mlir")
    tool("trt-opt", "imported.mlir", "--canonicalize", "-o", "clean.mlir")
    tool("trt-translate", "--mlir-to-plan", "clean.mlir", "--target=host", "-o", "m.plan")
    assert_plan_matches("m.plan", model)


def test_exec_builds_then_runs_given_inputs(target, model, tmp_path):
    options = [f"--target={target}", "--fp16", "--skipInference", *PROFILE]
    tool("trt-exec", f"--onnx={model}", "--saveEngine=m.plan", *options)
    skip_unless_runnable(target)

    x = randn(20, 32)
    x.tofile("x.bin")
    options = ["--shapes=x:20x32", "--loadInputs=x:x.bin", "--exportOutput=y.json", *BRIEFLY]
    log = tool("trt-exec", "--loadEngine=m.plan", *options)
    assert "Throughput:" in log
    assert "GPU Compute Time" in log
    [y] = json.loads((tmp_path / "y.json").read_text())
    assert (y["name"], y["dimensions"]) == ("y", "20x24")
    expected = reference(model, {"x": x})["y"]
    assert_close(np.float32(y["values"]).reshape(20, 24), expected, BOUNDS["fp16"])


def test_exec_profile_names_the_nodes(target, model):
    skip_unless_runnable(target)
    options = [f"--target={target}", "--shapes=x:32x32", "--dumpProfile", *BRIEFLY]
    assert "node_product" in tool("trt-exec", f"--onnx={model}", *options)
