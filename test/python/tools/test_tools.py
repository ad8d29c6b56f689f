"""The command-line tools, from an ONNX file to a timed plan."""

import importlib.metadata
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import trt
from graphs import network, parse, randn, weights
from support import BOUNDS, assert_close, reference, skip_unless_runnable, tool
from trt import _tools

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


def run(*options, fails=False):
    return tool("trt-exec", *options, *BRIEFLY, fails=fails)


def read_json(name):
    return json.loads(Path(name).read_text())


def test_exec_profile(target, model):
    skip_unless_runnable(target)
    options = [f"--target={target}", "--shapes=x:32x32", "--dumpProfile", "--exportProfile=p.json"]
    assert re.search(r"MFLOP.*Roofline(.|\n)*node_product", run(f"--onnx={model}", *options))
    count, *layers = read_json("p.json")
    assert count == {"count": 3}
    [product] = [layer for layer in layers if "node_product" in layer["name"]]
    assert product["flops"] == 2 * 32 * 32 * 24
    assert product["bytes"] >= 4 * (32 * 32 + 2 * 32 * 24)
    assert product["rooflineShare"] == 0 if target == "host" else 0 < product["rooflineShare"] < 1


def test_exec_runs_until_it_is_stopped(model):
    command = [_tools.path("trt-exec"), f"--onnx={model}", "--target=host", "--duration=-1"]
    with subprocess.Popen([*command, *PROFILE], stdout=subprocess.PIPE, text=True) as process:
        averages = (line for line in process.stdout if line.startswith("Average on"))
        try:
            assert all(next(averages, None) for _ in range(4))
        finally:
            process.kill()


def test_exec_times_several_streams(target, model):
    skip_unless_runnable(target)
    options = ["--shapes=x:8x32", "--streams=2", "--avgRuns=2", "--exportTimes=t.json"]
    log = run(f"--onnx={model}", f"--target={target}", "--percentile=50", *options)
    times = read_json("t.json")
    assert len(times) == 6
    assert log.count("Average on 2 runs") == 3
    assert all((time["h2dMs"] > 0) == (target != "host") for time in times)
    for title, key in ("GPU Compute Time", "computeMs"), ("Latency", "latencyMs"):
        line = rf"^{title}: min = (\S+) ms, max = .* mean = (\S+) ms, .* percentile\(50%\) = "
        values = [time[key] for time in times]
        printed = list(map(float, re.search(line, log, re.MULTILINE).groups()))
        assert printed == pytest.approx([min(values), np.mean(values)], rel=1e-4)


def test_exec_takes_an_old_script(model):
    old = ["--workspace=4096", "--explicitBatch", "--memPoolSize=workspace:1.5G", "--buildOnly"]
    old += ["--useCudaGraph", "--useSpinWait", "--noDataTransfers", "--tacticSources=-CUDNN"]
    log = tool("trt-exec", f"--onnx={model}", "--target=host", "--saveEngine=old.plan", *old)
    for flag in "--explicitBatch", "--useSpinWait", "--tacticSources":
        assert re.search(rf"warning: .*{flag}.* no effect", log)
    assert "workspace" not in log  # The limit binds, and this model has no plugin that exceeds it.
    tool("trt-translate", "--onnx-to-plan", model, "--target=host", "-o", "new.plan")
    assert Path("old.plan").read_bytes() == Path("new.plan").read_bytes()
    assert "--fp16 has no effect with --loadEngine" in run("--loadEngine=old.plan", "--fp16")


@pytest.mark.parametrize("scalar", ["s:scalar", "s:", "'s': "])
def test_the_shape_of_a_scalar(model, scalar):
    onnx.save(parse("(float[N] x, float s) => (float[N] y) { y = Mul(x, s) }"), model)
    run(f"--onnx={model}", "--target=host", f"--shapes={scalar},x:3", "--exportOutput=y.json")
    assert len(read_json("y.json")[0]["values"]) == 3


def test_exec_with_two_profiles(model):
    profiles = ["--profile=1", "--optShapes=x:5x32", "--profile=0", *PROFILE]
    run(f"--onnx={model}", "--target=host", "--saveEngine=m.plan", *profiles)
    for number, shape in enumerate(["8x24", "5x24"]):
        assert f"y: ({shape})" in run(
            "--loadEngine=m.plan", f"--useProfile={number}", "--dumpOutput"
        )
    assert "0 to 1" in run("--loadEngine=m.plan", "--useProfile=2", fails=True)


def test_exec_names_the_flags_for_a_precision(model):
    assert "use --fp16" in run(f"--onnx={model}", "--target=host", "--precision=fp16", fails=True)


def test_exec_with_a_shape_input(model):
    text = "(float[12] x, int64[2] size) => (float[?, ?] y) { y = Reshape(x, size) }"
    onnx.save(parse(text), model)
    ranges = ["--minShapes=size:-1x2", "--optShapes=size:-1x3", "--maxShapes=size:-1x6"]
    options = [f"--onnx={model}", "--target=host", "--dumpOutput", *ranges]
    assert "y: (4x3)" in run(*options)
    assert "y: (2x6)" in run(*options, "--shapes=size:-1x6")
    assert "the integers of 'size'" in run(*options, "--inputIOFormats=fp16:chw", fails=True)


@pytest.mark.parametrize(
    "saved", [np.ascontiguousarray, np.asfortranarray, lambda x: x.astype(">f4")], ids="CF>"
)
def test_exec_reads_and_writes_npy(model, saved):
    x = randn(20, 32)
    np.save("my x.npy", saved(x))
    run(f"--onnx={model}", "--target=host", "--loadInputs=x:my x.npy", "--saveOutputs=y:y.npy")
    assert_close(np.load("y.npy"), reference(model, {"x": x})["y"])


def test_exec_with_io_formats(target, model):
    """A .npy file has the tensor's own shape, and a raw file is the engine's memory."""
    x = np.float16(randn(2, 5, 3, 4))
    onnx.save(network("y = Softmax<axis = 1>(x)", {"x": np.float32(x)}), model)
    formats = ["--inputIOFormats=fp16:hwc8", "--outputIOFormats=fp32:chw4"]
    run(f"--onnx={model}", f"--target={target}", "--saveEngine=m.plan", "--buildOnly", *formats)
    skip_unless_runnable(target)
    expected = reference(model, {"x": np.float32(x)})["y"]

    np.pad(x.transpose(0, 2, 3, 1), [(0, 0)] * 3 + [(0, 3)]).tofile("x.bin")
    run("--loadEngine=m.plan", "--loadInputs=x:x.bin", "--saveOutputs=y:y.npy")
    assert_close(np.load("y.npy"), expected)
    np.save("x.npy", x)
    run("--loadEngine=m.plan", "--loadInputs=x:x.npy", "--saveOutputs=y:y.bin")
    y = np.fromfile("y.bin", np.float32).reshape(2, 2, 3, 4, 4)
    assert_close(y.transpose(0, 1, 4, 2, 3).reshape(2, 8, 3, 4)[:, :5], expected)


def test_exec_refits_a_stripped_plan(target, model):
    options = [f"--onnx={model}", f"--target={target}", *PROFILE, "--saveEngine=m.plan"]
    run(*options, "--stripWeights", "--allowWeightStreaming", "--buildOnly")
    skip_unless_runnable(target)
    assert "Refitted" in run(*options, "--stripWeights", "--allowWeightStreaming")
    assert "must be refitted" in run("--loadEngine=m.plan", fails=True)

    x, other = randn(20, 32), onnx.load(model)
    other.graph.initializer[0].raw_data = weights(32, 24, fan_in=32).tobytes()
    onnx.save(other, "other.onnx")
    np.save("x.npy", x)
    options = ["--loadInputs=x:x.npy", "--saveOutputs=y:y.npy", "--weightStreamingBudget=0%"]
    log = run("--loadEngine=m.plan", "--onnx=other.onnx", "--dumpRefit", *options)
    assert "w: [32, 24]" in log
    assert "budget: 0 of" in log
    assert_close(np.load("y.npy"), reference(other, {"x": x})["y"], BOUNDS["tf32"])


@pytest.mark.parametrize("strategy", ["static", "profile", "runtime"])
def test_exec_saves_debug_tensors(model, strategy):
    x = randn(20, 32)
    np.save("x.npy", x)
    options = ["--markDebug=product", "--saveDebugTensors=product:p.npy", "--loadInputs=x:x.npy"]
    run(f"--onnx={model}", "--target=host", f"--allocationStrategy={strategy}", *options)
    w = onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[0])
    assert_close(np.load("p.npy"), x @ w)


def test_a_gpu_plan_is_inspected_without_running(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = "p = MatMul(x, w)  s = Softmax(p)  y = NonZero(s)"
    onnx.save(network(body, {"x": randn(64, 32)}, w=weights(32, 128, fan_in=32)), "m.onnx")
    options = "--skipInference", "--exportLayerInfo=l.json"
    tool("trt-exec", "--onnx=m.onnx", "--target=sm_90", "--saveEngine=m.plan", *options)
    found = read_json("l.json")
    assert (found["Target"], found["ReadBacks"]) == ("sm_90", 1)
    assert sum(launch["Flops"] for launch in found["Launches"]) == 2 * 64 * 32 * 128
    assert found["Memory"]["WeightBytes"] >= 32 * 128 * 4
    assert found["Memory"]["ArenaBytes"] >= 64 * 128 * 4
    inspector = trt.Runtime(trt.Logger()).create_plan_inspector(Path("m.plan").read_bytes())
    assert json.loads(inspector.get_engine_information(0)) == found
    assert inspector.get_engine_information(1) is None
    log = tool("trt-exec", "--loadEngine=m.plan", "--target=host", *options, fails=True)
    assert "no program for 'host'" in log


def test_exec_exports_layers(model):
    options = ["--shapes=x:4x32", "--profilingVerbosity=detailed", "--exportLayerInfo=l.json"]
    run(f"--onnx={model}", "--target=host", *options)
    assert any("node_product" in layer["Name"] for layer in read_json("l.json")["Layers"])


@pytest.mark.parametrize(
    "shapes", ["'a, b:0':2x3,c:scalar", ' "a, b:0" : 2X3 , c:scalar,', "a*:2x3"]
)
def test_shapes_as_people_type_them(model, shapes):
    graph = network("y = Add(x, c)", {"x": randn(1, 3), "c": randn()}, dims={"x": ("N", 3)})
    graph.graph.input[0].name = graph.graph.node[0].input[0] = "a, b:0"
    onnx.save(graph, model)
    assert "y: (2x3)" in run(
        f"--onnx={model}", "--target=host", f"--shapes={shapes}", "--dumpOutput"
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("other.onnx", "expected a flag such as --onnx=FILE"),
        ("--shapes=x", "expects name:1x3x224x224"),
        ("--shapes='x:1x32", "expects name:1x3x224x224"),
        ("--shapes=x:1*32", "such as 1x3x224x224"),
        ("--shapes=z:1x32", "the inputs are x"),
        ("--optShapes=x:1x32 --profile=0", "must follow"),
        ("--profile=1 --optShapes=x:1x32", "--profile=0 is missing"),
        ("--memPoolSize=workspace:4X", "such as 512M"),
        ("--memPoolSize=scratch:4", "one of workspace"),
        ("--stronglyTyped --fp16", "strongly typed"),
        ("--useDLACore=0", "DLA"),
        ("--inputIOFormats=fp16:nhwc", "one of chw"),
        ("--inputIOFormats=fp16:chw,fp16:chw", "one for each"),
        ("--layerOutputTypes=missing:fp16", "the layers are"),
        ("--timingCacheFile=single.npy", "as a timing cache"),
        ("--timingCacheFile=no/folder", "cannot write"),
        ("--loadInputs=x:double.npy", "holds float64"),
        ("--loadInputs=x:single.npy --shapes=x:3x32", "has [2, 32]"),
        ("--markDebug=missing", "no tensor named"),
        ("--weightStreamingBudget=120%", "0% to 100%"),
        ("--streams=0", "1 to 128"),
        ("--saveEngine=./model.onnx", "also the input"),
        ("--saveEngine=", "the name of a file"),
        ("--exportTimes=no/times.json", "no folder 'no'"),
        ("--int8 --calibData=. --calib=model.onnx", "also the input"),
        ("--layerPrecisions=node_y:fp64", "one of fp32"),
        ("--compareLayers --stronglyTyped", "--stronglyTyped forbids"),
        ("--compareLayers --exportTimes=times.json", "plans of its own"),
    ],
)
def test_exec_refuses(model, options, reason):
    np.save("double.npy", np.zeros((2, 32)))
    np.save("single.npy", randn(2, 32))
    assert reason in run(f"--onnx={model}", "--target=host", *options.split(), fails=True)
    onnx.load(model)


def test_output_through_links_and_pipes(model):
    Path("100% sure").mkdir()
    real, link = Path("100% sure/real"), Path("link")
    real.touch(0o600)
    link.symlink_to(real)
    tool("trt-translate", "--import-onnx", model, "-o", link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600

    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        tool("trt-translate", "--import-onnx", model, "-o", "pipe")
        assert reader.read() == real.read_bytes() != b""


def test_names_that_are_not_utf8_stay_json(model):
    graph = parse("(float[3] x) => (float[3] y_QQ) { y_QQ = Neg(x) }")
    Path(model).write_bytes(graph.SerializeToString().replace(b"QQ", b"\xe9!"))
    run(f"--onnx={model}", "--target=host", "--exportOutput=y.json", "--exportProfile=p.json")
    assert read_json("y.json")[0]["name"] == "y_\ufffd!"
    assert len(read_json("p.json")) == 2


@pytest.mark.parametrize("name", ["trt-exec", "trt-opt", "trt-translate"])
def test_version(name):
    assert tool(name, "--version").startswith(f"trt {importlib.metadata.version('trt-mlir')},")


def test_progress_bar_is_only_for_a_terminal(model):
    options = [f"--onnx={model}", "--target=host", "--builderOptimizationLevel=4", "--buildOnly"]
    assert "Compiling kernels" not in tool("trt-exec", *options, "--timingCacheFile=cache")
    assert Path("cache").read_text() == "trt timing cache 1\n"

    screen, terminal = pty.openpty()
    subprocess.run([_tools.path("trt-exec"), *options], stderr=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"\[#{20}\] (\d+)/\1 .*Compiling kernels", shown)


def test_a_range_without_an_optimum(model):
    flags = PROFILE[0], PROFILE[2], "--dumpOptimizationProfile", "--timeDeserialize"
    log = tool("trt-exec", f"--onnx={model}", "--skipInference", *flags)
    assert "Profile 0, x: min [1, 32], opt [64, 32], max [64, 32]" in log
    assert re.search(r"Loaded in [\d.]+ ms", log)


def test_flags_of_trtexec_that_have_no_effect_say_so(model):
    flags = "--tempdir=unused", "--useManagedMemory", "--preview=+profileSharing0806"
    log = tool("trt-exec", f"--onnx={model}", *flags, *BRIEFLY)
    for flag in flags:
        assert f"{flag.partition('=')[0]} has no effect" in log
