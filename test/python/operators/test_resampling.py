"""Resize, grid sample, ROI align and transposed convolution, with dynamic sizes."""

import numpy as np
import pytest
import torch

import trt
from graphs import network, randint, randn, weights
from support import assert_close, build, check

IMAGE = {"x": ("N", 3, "H", "W")}


def images(*sizes):
    return [{"x": randn(batch, 3, height, width)} for batch, height, width in sizes]


@pytest.mark.parametrize(
    ("mode", "transform", "scale"),
    [
        ('"nearest", nearest_mode = "floor"', "asymmetric", 2),
        ('"nearest", nearest_mode = "ceil"', "half_pixel", 1.5),
        ('"nearest", nearest_mode = "round_prefer_ceil"', "half_pixel", 0.5),
        ('"linear"', "pytorch_half_pixel", 0.25),
        ('"linear"', "align_corners", 0.6),
        ('"linear"', "half_pixel", 2**0.5),
        ('"linear", antialias = 1', "half_pixel", 0.4),
        ('"cubic"', "half_pixel_symmetric", 1.75),
        ('"cubic", exclude_outside = 1', "asymmetric", 2),
    ],
)
def test_resize_by_scales(target, mode, transform, scale):
    runs = images((2, 7, 9), (1, 16, 5))
    body = f'y = Resize<mode = {mode}, coordinate_transformation_mode = "{transform}">(x, "", s)'
    check(network(body, runs[0], IMAGE, s=[1.0, 1.0, scale, scale]), runs, target)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("scale", "width"), [(1 / 3, 12), (1.2, 20), (0.7, 90), (1.3, 90), (0.53, 100)]
)
def test_scales_that_a_float_does_not_hold(target, scale, width, precision):
    """Coordinates and sizes here are whole numbers or halves, but for the error of the scale."""
    (inputs,) = images((1, 1, width))
    body = """y = Resize(x, "", s)
              z = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
                  x, "", s)"""
    check(network(body, inputs, IMAGE, s=[1.0, 1.0, 1.0, scale]), inputs, target, precision)


def test_resize_to_the_size_of_another_tensor(target):
    sizes = [((3, 4), (7, 9)), ((8, 8), (3, 1))]
    runs = [{"x": randn(2, 3, *small), "z": randn(2, 3, *large)} for small, large in sizes]
    body = 's = Shape(z)  r = Resize<mode = "linear">(x, "", "", s)  y = Add(r, z)'
    check(network(body, runs[0], IMAGE | {"z": ("N", 3, "P", "Q")}), runs, target)


@pytest.mark.parametrize(("opset", "operator"), [(9, "Upsample"), (10, "Resize")])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(target, opset, operator, mode):
    (inputs,) = images((1, 6, 7))
    scales = [1.0, 1.0, 2.5, 1.0 if operator == "Upsample" else 0.6]
    model = network(f'y = {operator}<mode = "{mode}">(x, s)', inputs, opset=opset, s=scales)
    check(model, inputs, target)


def test_fp16_keeps_coordinates_exact_between_convolutions(target):
    """FP16 cannot tell quarters apart above 512."""
    inputs = {"x": randn(1, 8, 2, 1500)}
    body = 'c = Conv(x, w)  r = Resize<mode = "linear">(c, "", s)  y = Conv(r, w)'
    model = network(body, inputs, w=weights(8, 8, 1, 1, fan_in=8), s=[1.0, 1.0, 2.0, 2.0])
    check(model, inputs, target, "fp16")


@pytest.mark.parametrize(
    ("mode", "padding", "corners"),
    [
        ("linear", "zeros", 0),
        ("linear", "reflection", 1),
        ("nearest", "reflection", 0),
        ("nearest", "border", 1),
        ("cubic", "zeros", 1),
        ("cubic", "reflection", 0),
    ],
)
def test_grid_sample_far_outside(target, mode, padding, corners):
    runs = [{"x": randn(2, 3, *size), "grid": 2 * randn(2, 4, 5, 2)} for size in [(5, 6), (2, 9)]]
    options = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}'
    dims = IMAGE | {"grid": ("N", 4, 5, 2)}
    check(network(f"y = GridSample<{options}>(x, grid)", runs[0], dims), runs, target)


def grid_sample(target, mode, padding, x, coordinates):
    inputs = {"x": x, "grid": np.float32([[[[at, 0.1] for at in coordinates]]])}
    body = f'y = GridSample<mode = "{mode}", padding_mode = "{padding}">(x, grid)'
    return build(network(body, inputs), target).run(inputs)["y"]


def torch_grid_sample(mode, padding, x, coordinates):
    grid = torch.tensor([[[[at, 0.1] for at in coordinates]]])
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return torch.nn.functional.grid_sample(torch.tensor(x), grid, mode, padding, False).numpy()


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_grid_sample_takes_infinity_as_outside(target, mode, padding):
    x = randn(1, 2, 3, 4)
    actual = grid_sample(target, mode, padding, x, [np.inf, -np.inf, 3e38, -3e38, np.nan])
    assert_close(actual, torch_grid_sample(mode, padding, x, [9, -9, 9, -9, np.nan]))


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_cannot_reflect_infinity(target, mode):
    case = mode, "reflection", randn(1, 2, 3, 4), [np.inf, -np.inf, np.nan, 0.3]
    assert_close(grid_sample(target, *case), torch_grid_sample(*case))


def test_deformed_taps_at_infinity_read_zeros(target):
    inputs = {"x": randn(1, 2, 5, 5), "offsets": randn(1, 8, 4, 4)}
    inputs["offsets"].flat[[3, 70]] = np.inf, -np.inf
    check(network("y = DeformConv(x, w, offsets)", inputs, w=randn(3, 2, 2, 2)), inputs, target)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_keeps_a_nan_within_its_filter(target, mode):
    inputs = {"x": randn(1, 1, 24, 29)}
    inputs["x"][0, 0, 11, 13] = np.nan
    body = f'y = Resize<mode = "{mode}", antialias = 1>(x, , , sizes)'
    check(network(body, inputs, sizes=[1, 1, 10, 12]), inputs, target)


@pytest.mark.parametrize(("mode", "ratio"), [("avg", 0), ("avg", 2), ("max", 0)])
def test_roi_align(target, mode, ratio):
    def make(count):
        corner = 6 * randn(count, 2) + 8
        rois = np.concatenate([corner, corner + 9 * abs(randn(count, 2))], axis=1)
        return {"x": randn(2, 3, 10, 12), "rois": rois, "batch": randint(0, 2, count)}

    runs = [make(7), make(1), make(0)]
    body = f"""y = RoiAlign<mode = "{mode}", sampling_ratio = {ratio}, spatial_scale = 0.5,
                            output_height = 2, output_width = 3>(x, rois, batch)"""
    check(network(body, runs[0], {"rois": ("R", 4), "batch": ("R",)}), runs, target)


@pytest.mark.parametrize(
    ("taps", "groups", "options", "precision"),
    [
        ((2, 2), 1, "strides = [2, 2]", "fp16"),
        ((4, 3), 1, "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [0, 1]", "fp16"),
        ((3, 2), 2, "strides = [2, 1], dilations = [2, 3], pads = [5, 0, 0, 2]", "fp32"),
        ((1, 3), 16, 'strides = [3, 2], auto_pad = "SAME_LOWER"', "fp32"),
        ((16,), 1, "strides = [8], pads = [4, 4]", "tf32"),
        ((2, 3, 2), 4, "strides = [2, 1, 3]", "fp32"),
    ],
)
def test_transposed_convolution(target, taps, groups, options, precision):
    runs = [{"x": randn(batch, 16, *[size] * len(taps))} for batch, size in [(2, 5), (1, 2)]]
    body = f"c = ConvTranspose<group = {groups}, {options}>(x, w, b)  y = Relu(c)"
    constants = {"w": weights(16, 16 // groups, *taps, fan_in=16), "b": randn(16)}
    dims = {"x": ("N", 16, *"DHW"[: len(taps)])}
    check(network(body, runs[0], dims, **constants), runs, target, precision)


def test_transposed_convolution_stays_on_tensor_cores():
    inputs = {"x": randn(1, 64, 16, 16)}
    body = "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)"
    model = trt.compile(network(body, inputs, w=randn(64, 32, 4, 4)), "sm_90", "fp16")
    assert sum(schedule.startswith("wgmma") for _, schedule in model.layers) == 1


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("scales", "taps", "pads"),
    [((2, 2), 3, [1] * 4), ((3, 2), 3, [0, 2, 1, 0]), ((2, 4), 5, [2] * 4), ((2, 2), 3, [3] * 4)],
)
def test_convolution_of_repeated_pixels(target, scales, taps, pads, precision):
    inputs = {"x": randn(2, 32, 9, 7)}
    body = f"""u = Resize<mode = "nearest">(x, , scales)  y = Conv<pads = {pads}>(u, w, b)"""
    constants = {"scales": np.array([1, 1, *scales], np.float32), "b": randn(24)}
    model = network(body, inputs, w=randn(24, 32, taps, taps) / 16, **constants)
    check(model, inputs, target, precision)


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_max_roi_pool(target, scale):
    regions = [[0, 0, 0, 8, 6], [1, 1.5, 2.4, 3.5, 9], [1, 4, 4, 4, 4], [0, -3, 5, 30, 40]]
    runs = [run | {"r": np.float32(regions)} for run in images((2, 7, 9), (2, 12, 5))]
    body = f"y = MaxRoiPool<pooled_shape = [3, 2], spatial_scale = {scale}>(x, r)"
    check(network(body, runs[0], IMAGE), runs, target)
