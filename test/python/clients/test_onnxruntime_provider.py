"""ONNX Runtime with trt's provider, on the GPU if there is one, against its CPU provider."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torchvision

import trt
from graphs import network, randn, untyped, weights
from support import BOUNDS, ROOT, assert_close, blocks, download, reference
from trt import onnxruntime_ep

NAME = onnxruntime_ep.get_ep_name()


@pytest.fixture(scope="session")
def device():
    try:
        path = onnxruntime_ep.get_library_path()
    except trt.Error as error:
        pytest.skip(str(error))
    onnxruntime.register_execution_provider_library("trt", path)
    return next(found for found in onnxruntime.get_ep_devices() if found.ep_name == NAME)


@pytest.fixture
def open_session(device, tmp_path):
    def open_session(model, **settings):
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices([device], {"tf32": "0"} | settings)
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        source = model if isinstance(model, Path) else model.SerializeToString()
        return onnxruntime.InferenceSession(source, options, enable_fallback=False)

    return open_session


def check(session, model, inputs, bound=1e-5):
    for actual, expected in zip(
        session.run(None, inputs), reference(model, inputs).values(), strict=True
    ):
        assert_close(actual, expected, bound)


def who_ran(session):
    """For each node that ran: "trt", or else its operator."""
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {e["name"]: e["args"] for e in events if "provider" in e.get("args", {})}
    names = ["trt" if node["provider"] == NAME else node["op_name"] for node in nodes.values()]
    return sorted(name for name in names if not name.startswith("Memcpy"))


def linear():
    inputs, dims = {"x": randn(3, 32)}, {"x": ("N", 32)}
    return network("p = MatMul(x, w)  y = Relu(p)", inputs, dims, w=weights(32, 8, fan_in=32))


@pytest.mark.usefixtures("device")
def test_the_program_in_the_manual(tmp_path):
    (program,) = blocks(ROOT / "docs/serving.md", "python")
    onnx.save(model := linear(), tmp_path / "model.onnx")
    command = [sys.executable, "-c", program + "np.save('y', outputs[0])"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = reference(model, {"x": np.ones((2, 32), np.float32)})["y"]
    assert_close(np.load(tmp_path / "y.npy"), expected, BOUNDS["fp16"])
    assert len(list(tmp_path.glob("plans/*.plan"))) == 1


def test_threads_share_a_session(open_session):
    model = linear()
    session = open_session(model)
    with ThreadPoolExecutor(4) as pool:
        batches = [{"x": randn(n, 32)} for n in range(24)]
        list(pool.map(lambda inputs: check(session, model, inputs), batches))
    assert who_ran(session) == ["trt"]


def test_strings_in_the_middle_are_left_to_onnx_runtime(open_session):
    inputs = {"x": np.int64([[1, 22], [-3, 4]])}
    body = """a = Mul(x, x)  s = Cast<to = 8>(a)  t = StringConcat(s, s)  n = Cast<to = 7>(t)
              b = Neg(x)  y = Add(n, b)  z = Add(y, a)"""
    model = network(body, inputs)
    session = open_session(model)
    check(session, model, inputs)
    assert who_ran(session) == ["Cast", "Cast", "StringConcat", "trt", "trt"]


def test_a_node_that_the_parser_refuses_is_left_out(open_session):
    inputs = {"x": randn(1, 2, 8)}
    body = "a = Neg(x)  b = com.microsoft.RotaryEmbedding<scale = 2.0>(a, p, c, c)  y = Abs(b)"
    model = untyped(body, inputs, p=[0], c=randn(4, 4))
    session = open_session(model)
    check(session, model, inputs)
    assert who_ran(session) == ["RotaryEmbedding", "trt", "trt"]


def test_a_loop_with_weights_and_a_size_from_data(open_session):
    inputs = {"x": randn(6), "n": np.array(3)}
    body = """e = Exp(x)
        s = Loop(n, "", x) <body = b (int64 i, bool c, float[6] v) => (bool d, float[6] u)
            <float half = {0.5}>
            { d = Identity(c)  m = Mul(v, half)  a = Add(m, w)  u = Sub(a, e) }>
        r = Relu(s)  y = NonZero(r)"""
    model = untyped(body, inputs, "s y", w=randn(6) + 1)
    session = open_session(model)
    check(session, model, inputs)
    assert who_ran(session) == ["trt"]


def test_a_fault_is_raised_and_the_session_goes_on(open_session):
    model = network("y = Gather(w, i)", {"i": np.int64([1])}, w=randn(4, 3))
    session = open_session(model)
    with pytest.raises(Exception, match="index is out of range"):
        session.run(None, {"i": np.int64([4])})
    check(session, model, {"i": np.int64([3])})


def test_bound_outputs_are_written_in_place(open_session):
    model, x, y = linear(), randn(2, 32), np.zeros((2, 8), np.float32)
    session = open_session(model)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close(y, reference(model, {"x": x})["y"])


def test_plans_are_cached_by_weights_and_settings(open_session, tmp_path):
    folder, inputs = tmp_path / "plans", {"x": randn(2, 32)}

    def build(model, **settings):
        check(open_session(model, plan_cache=str(folder), **settings), model, inputs, 3e-3)
        return {path: path.stat().st_ino for path in folder.iterdir()}

    model = linear()
    first = build(model)
    assert len(first) == 1
    assert build(model) == first
    (path,) = first
    assert path.stat().st_mode & 0o077 == 0
    path.write_bytes(path.read_bytes()[:100])
    assert build(model) != first
    assert len(build(linear())) == 2
    assert len(build(model, precision="fp16", min_shapes="x:1x32", max_shapes="x:4x32")) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fp16": "1"}, "one of the options precision"),
        ({"precision": "half"}, "fp32, fp16, bf16"),
        ({"max_shapes": "x:4,32"}, "like a:1x3"),
        ({"max_shapes": "z:4x32"}, "no input of the model"),
    ],
)
def test_bad_options(settings, message, open_session):
    with pytest.raises(Exception, match=message):
        open_session(linear(), **settings)


def test_minilm(open_session):
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.int64([[101, 7592, 2088, 102, 0], [101, 1037, 2936, 6251, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
    session = open_session(path)
    check(session, path, inputs)
    assert who_ran(session) == ["trt"]


@pytest.mark.filterwarnings("ignore")
def test_detector_with_its_suppression(open_session, tmp_path):
    options = {"weights_backbone": None, "num_classes": 3, "detections_per_img": 10}
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(**options)
    image, path = torch.rand(1, 3, 96, 128), tmp_path / "detector.onnx"
    # Batch norms need statistics, or all boxes tie.
    for layer in detector.modules():
        layer.momentum = 1.0
    with torch.no_grad():
        detector.head([*detector.backbone(torch.rand(4, 3, 320, 320)).values()])
    torch.onnx.export(detector.eval(), (image,), path, input_names=["x"], dynamo=False)
    session = open_session(path)
    check(session, path, {"x": image.numpy()}, 1e-3)
    assert who_ran(session) == ["trt"]


@pytest.mark.usefixtures("device")
def test_minilm_through_optimum():
    """In a process of its own, with the release of transformers that optimum needs."""
    for name in "config.json", "onnx/model.onnx":
        path = download("Xenova/all-MiniLM-L6-v2", name)
    script, packages = Path(__file__).with_name("embed_with_optimum.py"), ROOT / ".venv" / "optimum"
    environment = os.environ | {"PYTHONPATH": str(packages)}
    output = subprocess.check_output([sys.executable, script, path], env=environment)
    providers, actual, expected = json.loads(output.splitlines()[-1])
    assert providers[0] == NAME
    assert_close(np.float32(actual), np.float32(expected), 1e-5)
