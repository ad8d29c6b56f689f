"""Layers that make and move elements, against ONNX Runtime or NumPy."""

import numpy as np
import pytest

import trt
from defining import Definition, ort
from graphs import randint, randn


@pytest.fixture
def d(target):
    return Definition(target)


def ints(*values):
    return np.array(values, np.int64)


def test_views(d):
    x = randn(2, 3, 4)
    tensor = d.input(x, (-1, 3, 4))
    d.expect(
        d.add(
            "shuffle",
            tensor,
            first_transpose=(0, 2, 1),
            reshape_dims=(0, 2, -1),
            second_transpose=(2, 0, 1),
        ),
        x.transpose(0, 2, 1).reshape(2, 2, 6).transpose(2, 0, 1),
    )
    shape = d.add("shape", tensor).get_output(0)
    batch = d.add("gather", shape, d.constant([0], np.int32), 0).get_output(0)
    flat = d.add("concatenation", [d.constant([12], np.int32), batch]).get_output(0)
    d.expect(d.add("shuffle", tensor, inputs={1: flat}), x.reshape(12, 2))
    assert flat.is_shape_tensor
    assert d.network.mark_output_for_shapes(flat)
    d.expect(flat, ints(12, 2))
    wider = d.add("unsqueeze", tensor, d.constant([1, -1]))
    d.expect(wider, x[:, None, :, :, None])
    d.expect(d.add("squeeze", wider.get_output(0), d.constant([1])), x[..., None])
    d.expect(d.add("concatenation", [tensor, tensor], axis=2), np.concatenate([x, x], 2))
    d.expect(d.add("concatenation", [tensor, tensor]), np.concatenate([x, x]))
    d.expect(
        d.add("padding_nd", tensor, (1, -1), (0, 2)), np.pad(x[..., 1:], ((0, 0), (1, 0), (0, 2)))
    )
    d.expect(d.add("slice", tensor, (1, 2, 0), (1, 2, 2), (1, -2, 3)), x[1:2, ::-2, ::3])
    d.expect(d.add("slice", tensor, (0, 1, 0), (), (1, 0, 1), inputs={2: shape}), x[:, [1, 1, 1]])
    for mode, name in {
        "WRAP": "wrap",
        "CLAMP": "edge",
        "REFLECT": "reflect",
        "FILL": "constant",
    }.items():
        fill = {"constant_values": 7} if mode == "FILL" else {}
        padded = np.pad(x, ((0, 0), (0, 0), (6, 6)), name, **fill)
        for step in (1, 3):
            settings = {
                "axes": (2,),
                "mode": trt.SampleMode[mode],
                "inputs": {4: d.constant(7, np.float32)},
            }
            d.expect(
                d.add("slice", tensor, (-6,), (15 // step,), (step,), **settings),
                padded[..., :15:step],
            )
    d.check()


def test_a_setter_drops_the_input_that_overrides_it(d):
    x = randn(4, 6)
    tensor, one, two = d.input(x), d.constant([1]), d.constant([2])
    shuffle = d.add("shuffle", tensor)
    assert shuffle.reshape_dims is None
    shuffle.set_input(1, d.constant([24]))
    shuffle.reshape_dims = (3, 8)
    assert shuffle.get_input(1) is None
    d.expect(shuffle, x.reshape(3, 8))

    part = d.add("slice", tensor, (0,), (3,), (1,), inputs={1: one, 2: two, 3: two, 5: one})
    assert [part.start, part.shape, part.stride, part.axes] == [None] * 4
    part.start, part.shape, part.stride, part.axes = (0,), (3,), (1,), (0,)
    d.expect(part, x[:3])
    best = d.add("topk", tensor, trt.TopKOperation.MIN, 1, 2, inputs={1: d.constant(2)})
    assert best.k == -1
    best.k = 3
    d.expect(best, np.sort(x, 1)[:, :3])
    inputs = {0: two, 1: d.constant(9, np.float32), 2: d.constant([9], np.float32)}
    steps = d.add(
        "fill", (), trt.FillOperation.LINSPACE, inputs=inputs, shape=(3,), alpha=1, beta=2
    )
    d.expect(steps, np.float32([1, 3, 5]))
    d.check()

    resize = d.add("resize", tensor, inputs={1: d.constant([4, 3])}, scales=(1, 2))
    assert "since input 1 is the shape" in d.log.errors.pop()
    assert resize.get_output(0).shape == (4, 3)
    part.start, part.shape, part.stride, part.axes = (0, 1), (1, 1), (1, 1), (0, -2)
    assert part.get_output(0).shape is None
    assert "distinct axes" in d.log.errors.pop()


def test_indexing(d):
    x, at, tuples = randn(2, 3, 4), randint(0, 3, 2, 2, 4), ints(1, 0, 0, 2).reshape(2, 2)
    tensor, tat, ttuples, mode = d.input(x), d.input(at), d.input(tuples), trt.GatherMode
    d.expect(d.add("gather", tensor, ttuples, 1), np.take(x, tuples, 1))
    d.expect(
        d.add("gather", tensor, tat, 2, num_elementwise_dims=1),
        np.stack([x[i][:, at[i]] for i in (0, 1)]),
    )
    d.expect(d.add("gather", tensor, d.input(at[:1]), 2, num_elementwise_dims=1), x[:, :, at[0]])
    d.expect(d.add("gather_v2", tensor, tat, mode.ELEMENT, axis=1), np.take_along_axis(x, at, 1))
    d.expect(d.add("gather_v2", tensor, ttuples, mode.ND), x[tuples[:, 0], tuples[:, 1]])
    rows, column = randn(2, 4), randn(2, 1, 4)
    d.expect(
        d.add("scatter", tensor, ttuples, d.input(rows), trt.ScatterMode.ND),
        ort("y = ScatterND(x, i, u)", x=x, i=tuples, u=rows),
    )
    d.expect(
        d.add(
            "scatter", tensor, d.input(at[:, :1]), d.input(column), trt.ScatterMode.ELEMENT, axis=1
        ),
        ort("y = ScatterElements<axis=1>(x, i, u)", x=x, i=at[:, :1], u=column),
    )
    values = np.float32([-1, 5])
    d.expect(
        d.add("one_hot", ttuples, d.constant(values), d.constant(3), -1),
        values[np.eye(3, dtype=int)[tuples]],
    )
    d.expect(
        d.add("reverse_sequence", tensor, d.input(np.int32([3, 2])), batch_axis=0, sequence_axis=1),
        ort("y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)", x=x, n=ints(3, 2)),
    )
    d.check()


def test_resampling(d):
    x, grid = randn(1, 2, 5, 6), randn(1, 3, 4, 2)
    image, where, mode = d.input(x), trt.ResizeCoordinateTransformation, trt.InterpolationMode
    d.expect(d.add("resize", image, scales=(1, 1, 2, 3)), x.repeat(2, 2).repeat(3, 3))
    sizes = ints(1, 2, 1, 9)
    for attributes, settings in {
        '"linear", {}="align_corners"': {
            "resize_mode": mode.LINEAR,
            "coordinate_transformation": where.ALIGN_CORNERS,
        },
        '"cubic", cubic_coeff_a=-0.5, {}="pytorch_half_pixel"': {
            "resize_mode": mode.CUBIC,
            "cubic_coeff": -0.5,
            "coordinate_transformation": where.HALF_PIXEL,
            "selector_for_single_pixel": trt.ResizeSelector.UPPER,
        },
        '"nearest", nearest_mode="round_prefer_ceil", {}="asymmetric"': {
            "nearest_rounding": trt.ResizeRoundMode.HALF_UP
        },
    }.items():
        node = f"y = Resize<mode={attributes.format('coordinate_transformation_mode')}>(x,,,s)"
        d.expect(d.add("resize", image, shape=sizes.tolist(), **settings), ort(node, x=x, s=sizes))
    d.expect(d.add("grid_sample", image, d.input(grid)), ort("y = GridSample(x, g)", x=x, g=grid))
    d.expect(
        d.add(
            "grid_sample",
            image,
            d.input(grid),
            align_corners=True,
            sample_mode=trt.SampleMode.REFLECT,
        ),
        ort('y = GridSample<align_corners=1, padding_mode="reflection">(x, g)', x=x, g=grid),
    )
    d.check()


def test_fill(d):
    how = trt.FillOperation
    d.expect(d.add("fill", (5,), how.LINSPACE, alpha=1, beta=0.5), np.float32([1, 1.5, 2, 2.5, 3]))
    inputs = {0: d.input(ints(2, 3)), 1: d.constant(7, np.int32), 2: d.constant([10, -1], np.int32)}
    d.expect(d.add("fill", (), how.LINSPACE, inputs=inputs), np.int32([[7, 6, 5], [17, 16, 15]]))
    d.expect(d.add("fill", (2,), how.LINSPACE, trt.int64, alpha=2**60 + 1), ints(1, 2) + 2**60)
    for name in ("RANDOM_UNIFORM", "RANDOM_NORMAL"):
        tensor = d.add("fill", (100, 100), how[name], alpha=2, beta=3).get_output(0)
        tensor.name = name
        d.network.mark_output(tensor)
    d.check()
    model = d.model()
    model.set_random_seed(0)
    drawn = model.run(d.inputs)
    uniform, normal = drawn["RANDOM_UNIFORM"], drawn["RANDOM_NORMAL"]
    assert 2 <= uniform.min() < 2.01
    assert 2.99 < uniform.max() <= 3
    assert abs(normal.mean() - 2) < 0.1
    assert abs(normal.std() - 3) < 0.1
