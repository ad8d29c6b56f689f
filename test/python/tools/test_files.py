"""No output replaces a file that its run needs, or shows more than the file that it replaces."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import trt
from graphs import parse, randn, weights
from support import ROOT, assert_close, reference, tool
from trt import _tools

EXEC = ["trt-exec", "--target=host", "--duration=0", "--warmUp=0"]
BUILD = [*EXEC, "--onnx=m.onnx"]


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "(float[N, 64] x) => (float[N, 64] y) { p = MatMul(x, w)  y = Relu(p) }"
    model = parse(text, w=weights(64, 64, fan_in=64))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    np.save("x.npy", randn(2, 64))
    Path("batches/first").mkdir(parents=True)
    np.save("batches/first/x.npy", randn(2, 64))
    Path("ranges").write_text("TRT-8601-EntropyCalibration2\nx: 3c010a14\n")
    Path("arguments").write_text("--noTF32")
    shutil.copy(ROOT / "examples/dense.mlir", "m.mlir")
    Path("symbolic").symlink_to("m.data")
    Path("dangling").symlink_to("new")
    Path("here").symlink_to(".")
    os.link("m.data", "hard")


def snapshot():
    paths = [*Path().iterdir(), Path("batches/first/x.npy")]
    return {path: (path.stat().st_ino, path.read_bytes()) for path in paths if path.is_file()}


def assert_refused(*command, reason="which is also the"):
    before = snapshot()
    assert reason in tool(*command, fails=True)
    assert snapshot() == before


def run(name, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([_tools.path(name), *arguments], **options)


@pytest.mark.parametrize(
    "flag",
    [
        "--saveEngine=",
        "--saveOutputs=y:",
        "--saveDebugTensors=p:",
        "--exportOutput=",
        "--exportTimes=",
        "--exportProfile=",
        "--exportReport=",
        "--exportLayerInfo=",
        "--timingCacheFile=",
        "--calib=",
    ],
)
def test_no_output_replaces_an_input(flag):
    inputs = ["--loadInputs=x:x.npy", "--markDebug=p", "--calibData=batches", "@arguments"]
    names = ["m.onnx", "m.data", "symbolic", "hard", "here/m.data", "x.npy", "arguments"]
    for name in [*names, "batches/first/x.npy"]:
        assert_refused(*BUILD, "--int8", *inputs, flag + name)


@pytest.mark.parametrize(
    "flags",
    [
        "--saveEngine=new --exportTimes=./new",
        "--saveEngine=new --saveOutputs=y:dangling",
        "--exportOutput=here/new --timingCacheFile=new",
        "--saveOutputs=y:new --markDebug=p --saveDebugTensors=p:new",
        "--int8 --calib=ranges --saveEngine=ranges",
        "--exportOutput=- --exportTimes=/dev/stdout",
    ],
)
def test_no_output_replaces_another_or_a_cache(flags):
    assert_refused(*BUILD, *flags.split())


def test_a_loaded_plan_and_the_weights_of_a_refit_are_kept():
    tool(*BUILD, "--refit", "--saveEngine=m.plan", "--skipInference")
    for name in "m.plan", "m.data":
        assert_refused(*BUILD, "--loadEngine=m.plan", f"--saveOutputs=y:{name}")


def test_a_plugin_library_is_kept(monkeypatch):
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", "batches/libp.so"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("batches").resolve()), prepend=os.pathsep)
    assert_refused(*BUILD, "--plugins=libp.so", "--saveEngine=batches/libp.so")


def test_weights_inside_a_branch_are_kept():
    model = parse(
        """(bool c) => (float[512] y) { y = If(c) <
            then_branch = a () => (float[512] t) { t = Constant<value = float {0}>() },
            else_branch = b () => (float[512] e) { e = Constant<value = float {0}>() }> }"""
    )
    for branch in model.graph.node[0].attribute:
        tensor = numpy_helper.from_array(randn(512), f"{branch.name}.data")
        branch.g.node[0].attribute[0].t.CopyFrom(tensor)
    options = {"all_tensors_to_one_file": False, "convert_attribute": True}
    onnx.save(model, "if.onnx", save_as_external_data=True, **options)
    assert Path("else_branch.data").exists()
    assert_refused(*EXEC, "--onnx=if.onnx", "--saveEngine=else_branch.data")


@pytest.mark.parametrize(
    "command",
    [
        "trt-translate --import-onnx m.onnx -o m.data",
        "trt-translate --onnx-to-plan m.onnx -o hard",
        "trt-translate --mlir-to-plan m.mlir -o new --timingCacheFile=new",
        "trt-opt m.mlir -o m.mlir",
        "trt-opt m.mlir --mlir-generate-reproducer=m.mlir",
        "trt-opt m.mlir -o new --log-actions-to=new",
    ],
)
def test_the_other_tools_keep_their_inputs(command):
    assert_refused(*command.split())


def test_standard_input_is_an_input():
    before = snapshot()
    with Path("m.mlir").open() as file:
        assert run("trt-opt", "-o", "m.mlir", stdin=file).returncode == 1
    assert snapshot() == before


def test_a_failure_of_trt_opt_leaves_the_earlier_output():
    assert_refused("trt-opt", "ranges", "-o", "m.mlir", reason="error")


def test_outputs_may_share_the_null_device():
    tool(*BUILD, "--saveEngine=/dev/null", "--exportTimes=/dev/null")


def test_a_link_to_a_new_file_is_followed():
    tool("trt-opt", "m.mlir", "-o", "dangling")
    assert "trt.matmul" in Path("new").read_text()


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_standard_output_holds_the_data_alone(name):
    result = run(*BUILD, "--loadInputs=x:x.npy", "--dumpOutput", f"--exportOutput={name}")
    expected = reference("m.onnx", {"x": np.load("x.npy")})["y"]
    assert_close(np.float32(json.loads(result.stdout)[0]["values"]).reshape(2, 64), expected)
    assert b"Throughput" in result.stderr

    Path("log").write_bytes(b"earlier")
    with Path("log").open("ab") as log:
        assert run(*BUILD, f"--saveEngine={name}", stdout=log).returncode == 0
    tool(*BUILD, "--saveEngine=m.plan")
    assert Path("log").read_bytes() == b"earlier" + Path("m.plan").read_bytes()


@pytest.mark.parametrize("name", ["trt-exec", "trt-opt", "trt-translate"])
def test_an_unknown_flag_is_no_call_for_help(name):
    for flag in "--half", "-half", "--heuristic=1", "--hh":
        assert "USAGE" not in tool(name, flag, fails=True)
    assert "USAGE" in tool(name, "-h")


@pytest.mark.parametrize("rows", [2**33, 2**50, 2**58, 2**63 - 1, 2**64])
@pytest.mark.parametrize("source", ["--onnx=m.onnx", "--loadEngine=m.plan"])
def test_huge_shapes_are_an_error(source, rows):
    trt.compile("m.onnx", target="host").save("m.plan")
    result = run(*EXEC, source, f"--shapes=x:{rows}x64")
    assert result.returncode == 1
    assert b"error: " in result.stderr
    assert b"bug" not in result.stderr


@pytest.mark.parametrize(
    ("size", "reason"),
    [
        (1 << 30, b"error: out of host memory"),
        (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2, b"cannot hold 3 copies"),
    ],
    ids=["the limit", "half the memory"],
)
def test_a_lack_of_memory_is_an_error(size, reason):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    trt.compile("m.onnx", target="host").save("m.plan")
    result = run(*EXEC, "--loadEngine=m.plan", f"--shapes=x:{size // 256}x64", preexec_fn=limit)
    assert result.returncode == 1
    assert reason in result.stderr


@pytest.mark.parametrize("name", ["m.onnx", "m.data", "symbolic", "hard"])
def test_python_keeps_the_files_of_a_model(name, monkeypatch):
    model, before = trt.compile("m.onnx", target="host"), snapshot()
    quantized = {"target": "host", "precision": "int8", "calibration": "batches"}
    for call in (
        lambda: model.save(name),
        lambda: model.save_report(name, {"x": randn(2, 64)}),
        lambda: trt.compile("m.onnx", target="host", timing_cache=name),
        lambda: trt.compile("m.onnx", **quantized, calibration_cache=name),
        lambda: trt.compile("m.onnx", **quantized, calibration_cache="batches/first/x.npy"),
        lambda: trt.compile("m.onnx", **quantized, calibration_cache="new", timing_cache="new"),
    ):
        with pytest.raises(trt.Error, match="would replace"):
            call()
    assert snapshot() == before

    config = trt.IOnnxConfig()
    config.model_file_name, config.text_file_name = "m.onnx", name
    logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
    assert not trt.OnnxParser(trt.Builder(logger).create_network(), logger).parse_with_config(
        config
    )
    assert snapshot() == before


def test_a_plan_may_replace_itself_but_its_report_may_not():
    trt.compile("m.onnx", target="host").save("m.plan")
    model = trt.load("m.plan")
    with pytest.raises(trt.Error, match="would replace"):
        model.save_report("m.plan", {"x": randn(2, 64)})
    model.save("m.plan")


@pytest.mark.parametrize("writer", ["tool", "python"])
def test_a_replaced_file_keeps_its_readers(writer):
    path = Path("m.plan")
    path.touch(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    if writer == "tool":
        tool(*BUILD, "--skipInference", "--saveEngine=m.plan")
    else:
        trt.compile("m.onnx", target="host").save(path)
    after = path.stat()
    assert after.st_size > 0
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)
