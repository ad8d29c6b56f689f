"""trt.compile, trt.load and the Model that they return."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

import trt
from engines import build_plan
from graphs import network, parse, randn, weights
from support import BOUNDS, assert_close, build, check, has_h100, reference, skip_unless_runnable


@pytest.fixture
def inputs():
    return {"x": randn(20, 32)}


@pytest.fixture
def model(inputs):
    return network("p = MatMul(x, w)  y = Softmax(p)", inputs, w=weights(32, 24, fan_in=32))


def test_compiles_a_proto_its_bytes_or_its_file(model, inputs, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model, path)
    for source in (model, model.SerializeToString(), path, str(path)):
        assert_close(build(source, "host").run(inputs)["y"], reference(model, inputs)["y"])


def test_external_data(target, model, inputs, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    check(path, inputs, target)


@pytest.mark.tensor_cores("sm_80")
def test_one_plan_holds_every_target(target, model, inputs, tmp_path):
    path = tmp_path / "model.plan"
    trt.compile(model, target="sm_90,sm_80,host").save(path)
    skip_unless_runnable(target)
    loaded = trt.load(path, target=target)
    assert loaded.target == target
    assert_close(loaded.run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["tf32"])


def test_default_target_is_the_gpu_or_else_the_host(model):
    assert trt.compile(model).target == ("sm_90" if has_h100() else "host")


def test_builds_are_reproducible(target, model, tmp_path, monkeypatch):
    for name in ("first", "second"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"{name}-cache"))
        trt.compile(model, target=target).save(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_strided_arrays(target, model):
    check(model, {"x": randn(32, 40).T[::2]}, target)


def test_arrays_as_files_give_them(model, inputs):
    x, compiled = inputs["x"], build(model, "host")
    unaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    for array in (x.astype(">f4"), unaligned):
        assert_close(compiled(array), reference(model, inputs)["y"])


def test_calls_of_the_wrong_form(model, inputs):
    with pytest.raises(trt.Error, match=r"a dict of \['x'\], got list"):
        build(model, "host").run([inputs["x"]])
    with pytest.raises(trt.Error, match="got NoneType"):
        trt.compile(None, "host")
    with pytest.raises(trt.Error, match=r"\(min, opt, max\) shapes for 'x'"):
        trt.compile(model, "host", shapes={"x": [(20.5, 32)] * 3})


def test_saving_keeps_links_pipes_and_permissions(model, tmp_path):
    compiled = build(model, "host")
    real, link, pipe = (tmp_path / name for name in ("real", "link", "pipe"))
    real.touch(0o600)
    link.symlink_to(real)
    compiled.save(link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600

    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        compiled.save(pipe)
        assert reader.read() == real.read_bytes() != b""


def test_a_build_leaves_the_signal_handlers_alone(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = """import signal, sys, trt
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
trt.compile(sys.stdin.buffer.read(), "host")
signal.raise_signal(signal.SIGUSR1)"""
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, input=model.SerializeToString()) == b"handled\n"


def test_the_package_exposes_nothing_by_accident():
    modules = {
        name: getattr(value, "__module__", None) or getattr(value, "__name__", "trt")
        for name, value in vars(trt).items()
        if not name.startswith("_")
    }
    assert [name for name, module in modules.items() if module.split(".")[0] != "trt"] == []


def test_results_survive_the_next_run(target, model, inputs):
    compiled = build(model, target, tf32=False)
    first = compiled.run(inputs)["y"]
    compiled.run({"x": randn(20, 32)})
    assert_close(first, reference(model, inputs)["y"])


def test_constant_output(target):
    model = parse("(float[2] x) => (float[2] c, float[2] y) { c = Neg(k)  y = Abs(x) }", k=[1.0, 2])
    check(model, {"x": np.float32([-3, 4])}, target)


def test_importing_does_not_load_pytorch():
    script = "import sys, trt; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_pickling(target, model, inputs):
    compiled = trt.compile(model, target="sm_90,host", tf32=False)
    skip_unless_runnable(target)
    used = trt.Model(compiled._plan, target)
    used.run(inputs)
    copy = pickle.loads(pickle.dumps(used))
    assert copy.target == target
    assert_close(copy.run(inputs)["y"], reference(model, inputs)["y"])


def test_timing_cache_file(model, tmp_path):
    path = tmp_path / "timings"
    for _ in range(2):
        trt.compile(model, target="host", timing_cache=path)
        assert path.read_text().startswith("trt timing cache")
    with pytest.raises(trt.Error, match="cannot write"):
        trt.compile(b"not even read", target="host", timing_cache=tmp_path / "no" / "folder")
    path.write_text("a file of something else")
    with pytest.raises(trt.Error, match="timing cache"):
        trt.compile(model, target="host", timing_cache=path)
    assert path.read_text() == "a file of something else"


def test_timing_cache_file_keeps_what_others_add(model, tmp_path):
    path, text = tmp_path / "timings", "trt timing cache 1\nfusion 0f 12 8300 map\n"

    class OtherBuild(trt.IProgressMonitor):
        def phase_finish(self, name):
            path.write_text(text)

    trt.compile(model, target="host", timing_cache=path, progress=OtherBuild())
    assert path.read_text() == text


def test_progress_can_cancel(model):
    class Impatient(trt.IProgressMonitor):
        def phase_start(self, name, parent, steps): ...
        def phase_finish(self, name): ...
        def step_complete(self, name, step):
            return False

    with pytest.raises(trt.Error, match="cancel"):
        trt.compile(model, target="host", progress=Impatient())


def test_dims_take_sizes_or_a_sequence():
    assert (
        trt.Dims3(1, 2, 3) == trt.Dims3([1, 2, 3]) == pickle.loads(pickle.dumps(trt.Dims3(1, 2, 3)))
    )
    assert (trt.DimsHW(3, 5).h, trt.DimsHW(3, 5).w, trt.Dims2()) == (3, 5, (0, 0))
    with pytest.raises(ValueError, match="expects 4 sizes"):
        trt.Dims4(1, 2)


def test_a_plan_with_a_shape_input(target):
    model = parse(
        "(float[6] x, int64[2] s) => (float[A, B] y) { r = Reshape(x, s)  y = Softmax(r) }"
    )
    compiled = trt.Model(build_plan(model, target, profiles=[{"s": ([1, 1], [2, 3], [6, 6])}]))
    skip_unless_runnable(target)
    inputs = {"x": randn(6), "s": np.int64([3, 2])}
    expected = reference(model, inputs)["y"]
    assert_close(compiled.run(inputs)["y"], expected)
    tensors = [
        torch.tensor(x, device="cpu" if target == "host" else "cuda") for x in inputs.values()
    ]
    assert_close(compiled(*tensors).cpu().numpy(), expected)
    assert_close(compiled(s=inputs["s"], x=tensors[0]).cpu().numpy(), expected)


def test_a_plan_with_another_format_is_refused():
    def edit(network):
        network.get_input(0).allowed_formats = 1 << int(trt.TensorFormat.HWC)

    inputs = {"x": randn(1, 3, 4, 4)}
    compiled = trt.Model(build_plan(network("y = Relu(x)", inputs), "host", edit=edit))
    with pytest.raises(trt.Error, match="'x' has the format HWC"):
        compiled.run(inputs)


def test_inputs_and_outputs_may_be_narrower_than_the_file_says(target):
    inputs = {"past.0": randn(2, 8).astype(np.float16).astype(np.float32), "x": randn(1, 8)}
    model = network('"present.0" = Concat<axis = 0>("past.0", x)  y = Neg(x)', inputs)
    types = {"past*": "fp16", "present*": "fp16"}
    with pytest.raises(trt.Error, match="no float input or output matches 'cache'"):
        trt.compile(model, target, io_types={"cache": "fp16"})
    compiled = build(model, target, io_types=types)
    actual = compiled.run(inputs | {"past.0": inputs["past.0"].astype(np.float16)})
    expected = np.concatenate([*inputs.values()]).astype(np.float16)
    np.testing.assert_array_equal(actual["present.0"], expected, strict=True)
    np.testing.assert_array_equal(actual["y"], -inputs["x"], strict=True)
