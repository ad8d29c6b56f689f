"""Quantizing a float network: calibrators, the cache, the flags, and pins."""

import logging
import os
import struct

import numpy as np
import onnx
import pytest

import trt
from graphs import network, randn, weights
from quantized import FP8
from support import assert_close, build, download, has_h100, reference, skip_unless_runnable, tool


def dense(rows=8):
    """Two layers, with the tensors `x` and `h` to calibrate."""
    constants = {"w0": weights(64, 96, fan_in=64), "w1": weights(96, 32, fan_in=96)}
    inputs = {"x": randn(8, 64)}
    body = "a = MatMul(x, w0)  h = Relu(a)  y = MatMul(h, w1)"
    return network(body, inputs, dims={"x": (rows, 64)}, **constants), inputs, constants


def rounded(x, largest, precision="int8"):
    if precision == "fp8":
        return np.clip(x / largest * 448, -448, 448).astype(FP8).astype(np.float32) * largest / 448
    return np.clip(np.rint(x / largest * 127), -128, 127) * largest / 127


def product(x, w, largest, precision="int8"):
    w = rounded(w, np.abs(w).max(0), precision)
    return rounded(x, np.float32(largest), precision) @ w


def ranges(cache):
    lines = (line.rsplit(": ", 1) for line in cache.splitlines()[1:])
    return {name: 127 * struct.unpack(">f", bytes.fromhex(digits))[0] for name, digits in lines}


def cache_of(**given):
    lines = (f"{name}: {struct.pack('>f', value / 127).hex()}\n" for name, value in given.items())
    return "TRT-8601-EntropyCalibration2\n" + "".join(lines)


def assert_rounds_alike(actual, expected, exact):
    """FP16 moves a few values in a hundred across a tie. Other scales would move all."""
    assert np.linalg.norm(actual - expected) < 0.5 * np.linalg.norm(exact - expected)


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_minmax_rounds_inputs_and_weights(target, precision, tmp_path):
    model, inputs, w = dense("N")
    batches = [randn(3, 64), 2 * randn(5, 64)]
    options = {"calibration_method": "minmax", "calibration_cache": tmp_path / "cache"}
    compiled = build(model, target, precision=precision, calibration=iter(batches), **options)

    data = np.concatenate(batches)
    largest = {"x": np.abs(data).max(), "h": (data @ w["w0"]).max()}
    found = ranges((tmp_path / "cache").read_text())
    assert found == pytest.approx(largest, rel=2e-3)
    h = np.maximum(product(inputs["x"], w["w0"], found["x"], precision), 0)
    expected = product(h, w["w1"], found["h"], precision)
    assert_rounds_alike(compiled.run(inputs)["y"], expected, reference(model, inputs)["y"])


LOOP = """v = Identity(w)  y = Loop(three, "", x) <body = step (int64 i, bool c, float[N, 64] h)
    => (bool d, float[M, 64] k) {{ d = Identity(c)  {} }}>"""
BRANCHES = """v = Identity(w)  y = If(flag) <
    then_branch = first () => (float[N, 64] k) { h = Add(x, x)  k = MatMul(h, v) },
    else_branch = second () => (float[N, 64] z) { u = Abs(x)  z = MatMul(u, v) }>"""


@pytest.mark.parametrize("grows", [False, True], ids=["fixed", "growing"])
def test_a_layer_in_a_loop(target, grows, tmp_path):
    """Its range covers all iterations."""
    inputs, w = {"x": randn(8, 64) / 4}, weights(64, 64, fan_in=16)
    step = "r = Neg(h)  a = MatMul(r, v)  k = " + (
        "Concat<axis = 0>(a, x)" if grows else "Identity(a)"
    )
    model = network(LOOP.format(step), inputs, w=w, three=3)
    options = {"calibration": [inputs], "calibration_cache": tmp_path / "cache"}
    compiled = build(model, target, "gemm", precision="int8", **options)

    def run(multiply):
        states = [inputs["x"]]
        for _ in range(3):
            states.append(np.concatenate([multiply(-states[-1]), *[inputs["x"]] * grows]))
        return states

    *read, exact = run(lambda h: h @ w)
    (found,) = ranges((tmp_path / "cache").read_text()).values()
    assert found == pytest.approx(max(np.abs(h).max() for h in read), rel=3e-3)
    assert_rounds_alike(compiled.run(inputs)["y"], run(lambda h: product(h, w, found))[-1], exact)


def test_a_recurrent_state_is_not_rounded():
    inputs = {"x": randn(8, 64)}
    model = network(LOOP.format("k = MatMul(h, v)"), inputs, w=weights(64, 64, fan_in=64), three=3)
    compiled = trt.compile(model, "host", "int8", calibration=[inputs])
    assert_close(compiled.run(inputs)["y"], reference(model, inputs)["y"], 3e-3)


@pytest.mark.parametrize("flags", [[True, False], [True]], ids=["both", "one"])
def test_layers_in_branches(target, flags, caplog):
    """A branch that calibration never takes stays in floating point."""
    x, w = randn(8, 64), weights(64, 64, fan_in=64)
    runs = [{"x": x, "flag": np.array(flag)} for flag in flags]
    compiled = build(network(BRANCHES, runs[0], w=w), target, precision="int8", calibration=runs)

    largest = np.abs(x).max()
    assert_rounds_alike(compiled.run(runs[0])["y"], product(2 * x, w, 2 * largest), 2 * x @ w)
    other = compiled.run({"x": x, "flag": np.array(False)})["y"]
    if len(flags) == 2:
        assert_rounds_alike(other, product(np.abs(x), w, largest), np.abs(x) @ w)
    else:
        assert "are not quantized: u" in caplog.text
        assert_close(other, np.abs(x) @ w, 3e-3)


def test_only_a_branch_that_is_not_taken_has_a_layer(caplog):
    inputs, w = {"x": randn(8, 64), "flag": np.array(False)}, weights(64, 64, fan_in=64)
    model = network(BRANCHES.replace("MatMul(u, v)", "Neg(u)"), inputs, w=w)
    trt.compile(model, "host", "int8", calibration=[inputs])
    assert "are not quantized: h" in caplog.text


def test_entropy_clips_only_outliers(target, tmp_path):
    model, _, _ = dense()
    data = randn(2001, 64)
    data[-1, 0] = 60
    options = {"calibration_method": "entropy", "calibration_cache": tmp_path / "cache"}
    trt.compile(model, target, "int8", calibration=data, **options)
    assert (tmp_path / "cache").read_text().startswith("TRT-101600-EntropyCalibration2\n")
    assert 3 < ranges((tmp_path / "cache").read_text())["x"] < 6


def test_batch_norm_and_residual(target):

    body = """a = Conv<pads = [1, 1, 1, 1]>(x, w)
              b = BatchNormalization(a, gain, shift, shift, gain)
              c = Relu(b)  d = Conv<pads = [1, 1, 1, 1]>(c, w)  e = Conv(x, v)  y = Add(d, e)"""
    constants = {"w": weights(32, 32, 3, 3, fan_in=288), "v": weights(32, 32, 1, 1, fan_in=32)}
    inputs = {"x": randn(2, 32, 9, 9)}
    model = network(body, inputs, gain=np.exp(randn(32) / 2), shift=randn(32), **constants)
    compiled = build(
        model, target, precision="int8", calibration=inputs, calibration_method="minmax"
    )
    exact = reference(model, inputs)["y"]
    error = np.linalg.norm(compiled.run(inputs)["y"] - exact) / np.linalg.norm(exact)
    assert 0.005 < error < 0.03


class Calibrator(trt.IInt8MinMaxCalibrator):
    """As TensorRT's samples write one: it hands out addresses on the device."""

    def __init__(self, batches, device="cpu", cache=None):
        import torch

        super().__init__()
        self.batches, self.cache = [torch.tensor(x, device=device) for x in batches], cache

    def get_batch_size(self):
        return 8

    def get_batch(self, names):
        assert names == ["x"]
        if not self.batches:
            return None
        self.current = self.batches.pop()
        return [self.current.data_ptr()]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.cache = cache


def build_plan(model, target, calibrator, prepare=None):
    logger = trt.Logger()
    builder = trt.Builder(logger)
    definition, config = builder.create_network(), builder.create_builder_config()
    assert trt.OnnxParser(definition, logger).parse(model.SerializeToString())
    config.targets = target
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = calibrator
    assert config.int8_calibrator is calibrator
    if prepare:
        prepare(definition)
    plan = builder.build_serialized_network(definition, config)
    return plan and bytes(plan)


def test_tensorrts_calibrator_and_its_cache(target):
    model, inputs, _ = dense()
    device = "cuda" if target != "host" and has_h100() else "cpu"
    first = Calibrator([3 * inputs["x"], inputs["x"]], device)
    plan = build_plan(model, target, first)
    assert ranges(first.cache.decode())["x"] == pytest.approx(3 * np.abs(inputs["x"]).max())
    assert build_plan(model, target, Calibrator([], cache=first.cache)) == plan


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("method", ["get_batch", "describe_batch", "read_calibration_cache"])
def test_a_calibrator_that_raises_fails_the_build(method, capfd):
    model, inputs, _ = dense()
    calibrator = Calibrator([inputs["x"]])
    setattr(calibrator, method, lambda *_: 1 / 0)
    assert build_plan(model, "host", calibrator) is None
    lacking = "shape" if method == "describe_batch" else "data"
    assert f"no {lacking} for input 'x'" in capfd.readouterr().err


def test_a_cache_from_tensorrt_and_a_pin(target, tmp_path):
    model, inputs, w = dense()
    text = cache_of(x=2, a=9, h=3, unused=np.inf)
    (tmp_path / "cache").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    options = {"calibration_cache": tmp_path / "cache", "layer_precisions": {"*_y": "fp32"}}
    compiled = build(model, target, precision="int8", **options)
    expected = np.maximum(product(inputs["x"], w["w0"], 2), 0) @ w["w1"]
    assert_close(compiled.run(inputs)["y"], expected, 3e-3)


def test_dynamic_ranges_and_a_layers_own_pin(target):
    model, inputs, w = dense()

    def load(prepare):
        plan = build_plan(model, target, None, prepare)
        skip_unless_runnable(target)
        return trt.Model(plan)

    def set_ranges(definition):
        layers = {layer.name: layer for layer in definition}
        assert definition.get_input(0).set_dynamic_range(-1, 2)
        assert layers["node_h"].get_output(0).set_dynamic_range(0, 3)
        return layers

    def pin(definition):
        set_ranges(definition)["node_y"].precision = trt.float32

    h = np.maximum(product(inputs["x"], w["w0"], 2), 0)
    assert_close(load(set_ranges).run(inputs)["y"], product(h, w["w1"], 3), 2e-3)
    assert_close(load(pin).run(inputs)["y"], h @ w["w1"], 2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "INT8 build of a float network needs calibration data"),
        ({"calibration": []}, "no calibration data"),
        ({"calibration": "no such folder"}, "expected a folder"),
        ({"calibration": np.zeros((8, 64))}, "'x' expects float32, got float64"),
        ({"calibration": [{"z": 1}]}, r"data for \['x'\], got \['z'\]"),
        ({"calibration": np.ones((8, 63), np.float32)}, "batch 0: .*'x'.*63"),
        ({"calibration": np.full((8, 64), np.nan, np.float32)}, "'x' has an infinity or a NaN"),
        ({"calibration": np.zeros((8, 64), np.float32)}, "all zeros"),
        ({"calibration": [], "calibration_method": "best"}, "'entropy' or 'minmax'"),
        ({"cache": "x: 3c010a14"}, "to start with"),
        ({"cache": cache_of(x=1, h=1)[:-5]}, "line 3 of the calibration cache"),
        ({"cache": cache_of(x=1, h=1)[:-2]}, "line 3 of the calibration cache"),
        ({"cache": cache_of(x=1, h=-1)}, "positive, finite range for tensor 'h'"),
        ({"cache": cache_of(other=1)}, "another network's"),
        ({"layer_precisions": {"*": "fp64"}}, "fp64"),
        ({"layer_precisions": {"nothing*": "fp32"}}, "matches no layer"),
    ],
)
def test_bad_input(options, message, tmp_path):
    if "cache" in options:
        (tmp_path / "cache").write_text(options["cache"])
        options = {"calibration_cache": tmp_path / "cache"}
    with pytest.raises(trt.Error, match=message):
        trt.compile(dense()[0], "host", "int8", **options)


def test_warnings(caplog, tmp_path):
    model, inputs, _ = dense()
    (tmp_path / "cache").write_text(cache_of(x=1))
    with caplog.at_level(logging.WARNING, "trt"):
        trt.compile(model, "host", "int8", calibration_cache=tmp_path / "cache")
        trt.compile(model, "host", "fp16", calibration=inputs)
    assert "not quantized: h" in caplog.text
    assert "calibration has no effect" in caplog.text


def test_tools(tmp_path):
    """A folder gives the tools and Python the same cache, whichever way it is laid out."""
    model, _, _ = dense()
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "my data" / "second").mkdir(parents=True)
    np.save(tmp_path / "my data" / "first.npy", randn(20, 64))
    np.save(tmp_path / "my data" / "second" / "x.npy", 2 * randn(8, 64))
    data, cache = tmp_path / "my data", tmp_path / "cache"
    translate = ["--onnx-to-plan", tmp_path / "m.onnx", "--target=host", "--int8", "-o"]

    tool("trt-translate", *translate, tmp_path / "a", f"--calibData={data}", f"--calib={cache}")
    tool("trt-translate", *translate, tmp_path / "b", f"--calib={cache}")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    trt.compile(model, "host", "int8", calibration=data, calibration_cache=tmp_path / "other")
    assert cache.read_text() == (tmp_path / "other").read_text()

    assert "needs calibration data" in tool("trt-translate", *translate, tmp_path / "c", fails=True)
    run = [f"--onnx={tmp_path / 'm.onnx'}", "--target=host", "--skipInference"]
    assert "for timing alone" in tool("trt-exec", *run, "--int8")
    pins = ["--layerPrecisions=node_a:fp16", "--precisionConstraints=obey"]
    assert "node_a: the layer is pinned to FP16" in tool("trt-exec", *run, *pins, fails=True)
    np.save(data / "first.npy", np.zeros((8, 64)))
    output = tool("trt-exec", *run, "--int8", f"--calibData={data}", f"--calib={cache}", fails=True)
    assert "first.npy' holds float64, but its input is float32" in output
    with pytest.raises(trt.Error, match="all zeros"):
        trt.compile(model, "host", "int8", calibration=0 * randn(8, 64), calibration_cache=cache)
    assert cache.read_text() == (tmp_path / "other").read_text()


def crops(count, seed):
    """Random crops of real photos, normalized for ImageNet."""
    import torch
    from sklearn.datasets import load_sample_images
    from torchvision.transforms import v2

    torch.manual_seed(seed)
    photos = [torch.tensor(x).permute(2, 0, 1) / 255 for x in load_sample_images().images]
    normalize = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    crop = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), normalize])
    return torch.stack([crop(photos[i % len(photos)]) for i in range(count)])


def test_resnet18_keeps_its_top_class(target, tmp_path):
    """TRT_TEST_RESNET18 may name a local file of the weights. The host takes fewer crops."""
    import timm
    import torch
    from safetensors.torch import load_file

    import networks

    skip_unless_runnable(target)
    path = os.environ.get("TRT_TEST_RESNET18")
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(load_file(path or download("timm/resnet18.a1_in1k", "model.safetensors")))
    device, count, samples = ("cpu", 16, 6) if target == "host" else ("cuda", 600, 64)
    images, data = crops(count, seed=0), crops(samples, seed=1).numpy()
    path = networks.export(model, {"x": images[:2]}, tmp_path / "m.onnx", "torchscript", ["n"])
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        confidence, expected = model.to(device)(images.to(device)).cpu().softmax(1).max(1)
    images, expected = images[confidence > 0.5].numpy(), expected[confidence > 0.5].numpy()
    assert len(images) > count / 4

    agreements = {}
    for method in ["entropy"] if target == "host" else ["entropy", "minmax"]:
        compiled = build(
            path, target, precision="int8", calibration=data, calibration_method=method
        )
        agreements[method] = np.mean(compiled.run({"x": images})["y"].argmax(1) == expected)
    print(f"On {len(images)} confident crops of {count}: {agreements}")
    assert min(agreements.values()) >= 0.95
