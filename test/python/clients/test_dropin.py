"""`import tensorrt`, and TensorRT's own clients as they come from PyPI."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torchvision.ops import batched_nms

import trt
from graphs import parse, randint, randn, weights
from support import BOUNDS, ROOT, assert_close, has_h100, mock_cuda_runtime, reference

YOLO = Path(__file__).with_name("yolo_client.py")
TRTUTILS = Path(__file__).with_name("trtutils_client.py")


def python(*arguments, dropin=True, status=0, **options):
    prefix = [sys.executable, "-m", "trt.dropin"] if dropin else []
    command = [*prefix, sys.executable, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def polygraphy(*arguments):
    script = "import sys; from polygraphy.tools import main; sys.exit(main())"
    output = python("-c", script, *arguments)
    assert "[E]" not in output, output
    return output


@pytest.fixture
def beside_tensorrt(tmp_path):
    """The environment of a process that could import another TensorRT."""
    (tmp_path / "tensorrt.py").write_text("__version__ = 'real'")
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": paths}


def test_tensorrt_is_replaced_only_when_asked(beside_tensorrt):
    def version(setup, **options):
        script = f"{setup}; import tensorrt; print(tensorrt.__version__)"
        return python("-c", script, env=beside_tensorrt, **options).strip()

    assert version("import trt.dropin", dropin=False) == "real"
    assert version("import trt.dropin; trt.dropin.install()", dropin=False) == trt.__version__
    assert version("pass") == trt.__version__
    late = "import tensorrt, trt.dropin; trt.dropin.install()"
    assert "imported already" in version(late, dropin=False, status=1)


def test_a_command_finds_trtexec():
    assert "--saveEngine" in python("-c", "import os; os.execlp('trtexec', 'trtexec', '--help')")


def test_a_missing_command():
    output = python("-m", "trt.dropin", "no such program", dropin=False, status=127)
    assert "cannot run 'no such program'" in output


@pytest.fixture
def dynamic_model(tmp_path):
    text = """(float[N, 3, H, 16] x) => (float[N, 8] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)  p = GlobalAveragePool(r)
        f = Flatten(p)  y = Softmax(f) }"""
    onnx.save(parse(text, w=weights(8, 3, 3, 3, fan_in=27)), tmp_path / "dynamic.onnx")
    return tmp_path / "dynamic.onnx"


PROFILE = [
    *("--trt-min-shapes", "x:[1,3,8,16]"),
    *("--trt-opt-shapes", "x:[4,3,16,16]"),
    *("--trt-max-shapes", "x:[8,3,32,16]"),
]


def test_polygraphy_builds_and_inspects(dynamic_model, tmp_path):
    plan = tmp_path / "model.engine"
    polygraphy("convert", dynamic_model, "-o", plan, *PROFILE)
    inputs = {"x": randn(5, 3, 20, 16)}
    model = trt.load(plan)
    assert model.target == ("sm_90" if has_h100() else "host")
    assert_close(model.run(inputs)["y"], reference(dynamic_model, inputs)["y"])
    assert "max=(8, 3, 32, 16)" in polygraphy("inspect", "model", plan, "--show", "layers")


@pytest.fixture
def _device(target, tmp_path, monkeypatch):
    """Polygraphy allocates through libcudart, so for the host it gets one that has no GPU."""
    if target == "host":
        for name, value in mock_cuda_runtime(tmp_path).items():
            monkeypatch.setenv(name, value)
    elif not has_h100():
        pytest.skip("needs an H100")


@pytest.mark.usefixtures("_device")
def test_polygraphy_runs_dynamic_shapes(dynamic_model):
    shape = "--input-shapes", "x:[5,3,20,16]"
    assert "PASSED" in polygraphy("run", dynamic_model, "--trt", "--onnxrt", *PROFILE, *shape)
    every_tensor = "--trt-outputs", "mark", "all", "--onnx-outputs", "mark", "all"
    assert "PASSED" in polygraphy("run", dynamic_model, "--trt", "--onnxrt", *every_tensor)


@pytest.mark.usefixtures("_device")
@pytest.mark.parametrize("threshold", [0.3, 2.0], ids=["some boxes", "no box"])
def test_polygraphy_runs_nms(threshold, tmp_path):
    text = """(float[1, 200, 4] boxes, float[1, 3, 200] scores) => (int64[K, 3] kept) {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
    limits = {
        "most": np.int64([20]),
        "overlap": np.float32([0.4]),
        "least": np.float32([threshold]),
    }
    onnx.save(parse(text, **limits), tmp_path / "nms.onnx")
    output = polygraphy("run", tmp_path / "nms.onnx", "--trt", "--onnxrt")
    assert "PASSED" in output
    # It finds dynamic inputs by comparing their shapes with lists.
    assert "No shapes provided" not in output


def test_ultralytics(target, tmp_path):
    """Its exporter and predictor insist on a GPU, so the host has only the part that builds."""
    if target != "host" and not has_h100():
        pytest.skip("needs an H100")
    settings = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(tmp_path),
    }
    if target == "host":
        settings["CUDA_VISIBLE_DEVICES"] = ""
    python(YOLO, target, cwd=tmp_path, env=os.environ | settings)
    results = np.load(tmp_path / "results.npz")

    # Each row has four coordinates and then the scores, and each column is an anchor.
    first, second = results["pytorch"]
    assert np.linalg.norm(first[4:] - second[4:]) > 0.2 * np.linalg.norm(first[4:])
    for part in (np.s_[:, :4], np.s_[:, 4:]):
        expected = results["pytorch"][part]
        half_error = np.linalg.norm(results["half"][part] - expected) / np.linalg.norm(expected)
        # As in the benchmark: no worse than twice the error of PyTorch in FP16.
        assert_close(results["engine"][part], expected, max(2 * half_error, BOUNDS["fp16"]))

    if target != "host":
        # Rows of x1, y1, x2, y2, score and class, from the highest score down.
        expected, found = results["pytorch_boxes"], results["engine_boxes"]
        assert len(expected) >= 5
        for box in expected[:5]:
            assert np.isclose(found, box, rtol=0, atol=[1, 1, 1, 1, 0.02, 0]).all(axis=1).any(), box


def test_trtutils_decodes_efficient_nms(target, tmp_path):
    """Each cell of the image scores one of a grid of overlapping boxes, for three classes."""
    if target != "host" and not has_h100():
        pytest.skip("needs an H100")
    text = """(float[1, 3, 64, 64] images) => (int32[1, 1] num_dets, float[1, 10, 4] det_boxes,
            float[1, 10] det_scores, int32[1, 10] det_classes) {
        c = Conv<strides = [16, 16]>(images, w)  r = Reshape(c, rows)
        t = Transpose<perm = [0, 2, 1]>(r)  scores = Sigmoid(t)
        num_dets, det_boxes, det_scores, det_classes = TRT.EfficientNMS_TRT<plugin_version = "1",
            background_class = -1, box_coding = 0, score_activation = 0, iou_threshold = 0.15,
            score_threshold = 0.1, max_output_boxes = 10>(boxes, scores) }"""
    corners = 12 * np.float32(np.indices((4, 4)).reshape(2, 16).T)
    boxes, w = np.hstack([corners, corners + 24]), weights(3, 3, 16, 16, fan_in=300)
    model = parse(text, w=w, rows=[1, 3, 16], boxes=boxes[None])
    model.opset_import.add(domain="TRT", version=1)
    onnx.save(model, tmp_path / "detector.onnx")
    image = np.uint8(randint(0, 256, 64, 64, 3))
    np.save(tmp_path / "image.npy", image)

    paths = [str(ROOT / ".venv" / "trtutils"), os.environ.get("PYTHONPATH")]
    settings = {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    if target == "host":
        settings["CUDA_VISIBLE_DEVICES"] = ""
    python(TRTUTILS, target, cwd=tmp_path, env=os.environ | settings)
    found = json.loads((tmp_path / "detections.json").read_text())

    # trtutils takes pixels as OpenCV gives them, with blue first.
    pixels = torch.tensor(image).flip(2).permute(2, 0, 1) / 255
    scores = torch.conv2d(pixels, torch.tensor(w), stride=16).sigmoid().flatten()
    classes, cells = torch.arange(48) // 16, torch.arange(48) % 16
    kept = batched_nms(torch.tensor(boxes)[cells], scores, classes, 0.15)[:10]
    assert [(box, label) for box, _, label in found] == [
        (boxes[cells[i]].tolist(), classes[i]) for i in kept
    ]
    np.testing.assert_allclose([score for _, score, _ in found], scores[kept], atol=2e-3)
