"""Linear algebra, Fourier transforms, sampling, unusual scales and retired operators."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from graphs import randint, randn, untyped
from support import assert_close, build, check


def run(body, inputs, target, outputs="y", **options):
    return build(untyped(body, inputs, outputs, **options), target, tf32=False).run(inputs)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_determinant_and_inverse(size, target):
    x = randn(2, 3, size, size)
    if size > 1:
        x[0, 0, 0, 0] = 0
    body = "y = Det(x)  z = com.microsoft.Inverse(x)"
    outputs = run(body, {"x": x}, target, "y z", dims={"x": ("B", 3, "N", "N")})
    assert_close(outputs["y"], np.linalg.det(x))
    assert_close(outputs["z"], np.linalg.inv(x))


def test_a_singular_matrix_has_the_determinant_zero(target):
    assert run("y = Det(x)", {"x": np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]])}, target)["y"] == 0


@pytest.mark.parametrize("length", [1, 2, 30, 67, 400, 4096, 11 * 13])
def test_fourier_transforms(length, target):
    x = randn(2, length, 3, 2)
    body = """y = DFT(x, "", one)  back = DFT<inverse = 1>(y, "", one)
              real = Slice(x, zero, ones, last)  half = DFT<onesided = 1>(real, "", one)"""
    outputs = run(body, {"x": x}, target, "y back half", one=1, zero=[0], ones=[1], last=[3])
    wide = x.astype(np.float64)
    for name, z in {
        "y": np.fft.fft(wide[..., 0] + 1j * wide[..., 1], axis=1),
        "half": np.fft.rfft(wide[..., 0], axis=1),
    }.items():
        assert_close(outputs[name], np.stack([z.real, z.imag], -1).astype(np.float32), 1e-6)
    assert_close(outputs["back"], x, 1e-6)


def test_multinomial_follows_its_weights(target):
    chances = np.float32([[0.1, 0, 0.6, 0.3, 0], [0, 0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        inputs = {"x": np.log(chances) + 100}
    y = run("y = Multinomial<sample_size = 20000, seed = 1.0>(x)", inputs, target)["y"]
    assert y.dtype == np.int32
    shares = np.array([np.bincount(row, minlength=5) for row in y]) / 20000
    np.testing.assert_allclose(shares, chances, rtol=0.07)


def test_dropout_in_training(target):
    inputs = {"x": randn(20000), "ratio": np.array(0.25, np.float32), "on": np.array(True)}
    model = build(untyped("y, kept = Dropout<seed = 3>(x, ratio, on)", inputs, "y kept"), target)
    outputs = model.run(inputs)
    assert outputs["kept"].mean() == pytest.approx(0.75, abs=0.015)
    assert_close(outputs["y"], inputs["x"] * outputs["kept"] / np.float32(0.75))
    assert (model.run(inputs)["kept"] != outputs["kept"]).any()
    assert_close(model.run(inputs | {"on": np.array(False)})["y"], inputs["x"])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_integers_are_resized_as_floats_and_rounded(mode, dtype, target):
    inputs = {"x": (randint(0, 2, 1, 2, 5, 6) * 255).astype(dtype)}
    call = f'Resize<mode = "{mode}">'
    body = f'y = {call}(x, "", "", to)  f = Cast<to = 1>(x)  z = {call}(f, "", "", to)'
    outputs, limits = run(body, inputs, target, "y z", to=[1, 2, 9, 13]), np.iinfo(dtype)
    assert outputs["y"].dtype == dtype
    assert np.abs(outputs["y"] - outputs["z"].clip(limits.min, limits.max)).max() <= 0.501


def test_zero_and_negative_scales(target):
    inputs = {"x": randn(1, 4, 6, 6)}
    body = """q = QuantizeLinear(x, negative, z)  d = DequantizeLinear(q, negative, z)
        p = MaxPool<kernel_shape = [2, 2]>(d)  r = Relu(p)
        v = DequantizeLinear<axis = 0>(w, each)  y = Conv(r, v)  u = Conv(d, v)"""
    constants = {"w": randint(-9, 9, 3, 4, 1, 1).astype(np.int8), "each": [0.5, 0.0, -0.25]}
    model = untyped(body, inputs, "y u", negative=-0.03125, z=np.int8(3), **constants)
    check(model, inputs, target)


@pytest.mark.parametrize("zero", [0, 5])
def test_a_quantized_deconvolution_is_folded(zero, target, caplog):
    inputs = {"x": randn(1, 32, 5, 5)}
    body = """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        v = DequantizeLinear(w, s, z)  y = ConvTranspose<strides = [2, 2]>(d, v)"""
    w = randint(-9, 9, 32, 16, 3, 3).astype(np.int8)
    check(untyped(body, inputs, w=w, s=0.03125, z=np.int8(zero)), inputs, target)
    assert "not folded" not in caplog.text


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_rounding_to_powers_of_two(mode, target):
    powers = np.arange(255, dtype=np.uint8).view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
    x = np.concatenate([powers[1:], *(powers[1:] * np.float32(k) for k in (1.25, 1.5, 1.75))])
    x = np.append(x, np.float32([0, np.nan]))
    body = f'y = Cast<to = 24, round_mode = "{mode}">(x)  z = Cast<to = 1>(y)'
    outputs = run(body, {"x": x}, target, "y z", opset=25)
    expected = numpy_helper.to_float8e8m0(x, round_mode=mode)
    np.testing.assert_array_equal(outputs["y"].view(np.uint8), expected.view(np.uint8))
    np.testing.assert_array_equal(outputs["z"], expected.astype(np.float32))


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float8_e4m3fn"])
def test_microscaled_weights(name, target):
    w = randn(64, 8).astype(getattr(ml_dtypes, name))
    s = (2.0 ** randint(-4, 4, 2, 8)).astype(ml_dtypes.float8_e8m0fnu)
    body = """d = DequantizeLinear<axis = 0, block_size = 32, output_dtype = 1>(w, s)
              y = MatMul(x, d)"""
    x, scales = randn(3, 64), s.astype(np.float32).repeat(32, 0)
    y = run(body, {"x": x}, target, opset=25, w=w, s=s)["y"]
    assert_close(y, x @ (w.astype(np.float32) * scales))


@pytest.mark.parametrize(
    "call",
    [
        "Affine<alpha = 2.0, beta = 0.5>(x)",
        "Crop<border = [1, 2, 0, 1]>(x)",
        "Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x)",
        "DynamicSlice(x, one, three, one)",
        "ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)",
        "MeanVarianceNormalization<across_channels = 1>(x)",
        "MeanVarianceNormalization<normalize_variance = 0>(x)",
        "ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)",
        "Scale<scale = 3.0>(x)",
        "ScaledTanh<alpha = 2.0, beta = 0.5>(x)",
    ],
)
def test_retired_operator(call, target):
    inputs = {"x": randn(2, 3, 5, 6)}
    check(untyped(f"y = {call}", inputs, opset=8, one=[1], three=[3]), inputs, target)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (
            "Sub<broadcast = 1, axis = 1, consumed_inputs = [0, 0]>(x, b)",
            lambda x, b: x - b[:, None, None],
        ),
        ('Cast<to = "DOUBLE">(x)', lambda x, b: x.astype(np.float64)),
        ("Concat(x, x)", lambda x, b: np.concatenate([x, x], 1)),
        (
            "Pad<paddings = [0, 0, 1, 0, 0, 0, 0, 2]>(x)",
            lambda x, b: np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]),
        ),
        ("GlobalLpPool<p = 1.0>(x)", lambda x, b: abs(x).sum((2, 3), keepdims=True)),
        ("Split(b, sizes)", lambda x, b: b),
        ("Reshape<shape = [0, -1]>(x)", lambda x, b: x.reshape(2, -1)),
        ("Tile(x, two, two)", lambda x, b: np.tile(x, (1, 1, 2, 1))),
        ("Upsample<height_scale = 2.0, width_scale = 1.0>(x)", lambda x, b: x.repeat(2, 2)),
        (
            "ConstantFill<value = 2.0, extra_shape = [4]>(b)",
            lambda x, b: np.full((3, 4), 2, np.float32),
        ),
    ],
)
def test_first_opset(call, expected, target):
    inputs = {"x": randn(2, 3, 4, 5), "b": randn(3)}
    assert_close(
        run(f"y = {call}", inputs, target, opset=1, two=2.0, sizes=[3.0])["y"], expected(**inputs)
    )
