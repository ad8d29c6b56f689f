"""The plugins that ship with TensorRT, against torchvision and their documented behaviour."""

import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision import ops

import trt
from graphs import randint, randn, untyped
from support import assert_close, build, skip_unless_runnable

KEPT = 12


def run(body, inputs, target, outputs="y", **options):
    return build(untyped(body, inputs, outputs, **options), target, tf32=False).run(inputs)


def random_boxes(*shape):
    corner = np.abs(randn(*shape, 2))
    return np.concatenate([corner, corner + 0.5 + np.abs(randn(*shape, 2))], -1) / 3


def random_scores():
    """The last image has hardly any detections."""
    return 1 / (1 + np.exp(-randn(3, 30, 4))) * np.float32([1, 0.7, 0.45])[:, None, None]


def detect(boxes, scores, is_candidate, is_agnostic=False):
    """The count, boxes, scores and classes of each image. `boxes` has a class axis."""
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    count = np.zeros((len(scores), 1), np.int32)
    kept = [np.zeros((len(scores), KEPT, *rest), np.float32) for rest in [(4,), (), ()]]
    for image, mask in enumerate(is_candidate):
        found = boxes[image][mask], scores[image][mask], mask.nonzero()[1]
        b, s, c = map(torch.from_numpy, found)
        order = ops.batched_nms(b, s, c * (not is_agnostic), 0.3)[:KEPT].numpy()
        count[image] = len(order)
        for output, values in zip(kept, found, strict=True):
            output[image, : len(order)] = values[order]
    return count, *kept


@pytest.mark.parametrize(
    ("classes", "background", "agnostic", "anchored"),
    [(1, -1, 0, False), (4, 2, 0, False), (1, -1, 1, False), (1, 0, 0, True)],
)
def test_efficient_nms(classes, background, agnostic, anchored, target):
    boxes, scores = random_boxes(3, 30, classes), random_scores()
    inputs = {"b": boxes if classes > 1 else boxes[:, :, 0], "s": scores}
    if anchored:
        deltas, anchors = randn(3, 30, 4) / 4, random_boxes(1, 30)
        center = deltas[..., :2] * anchors[..., 2:] + anchors[..., :2]
        half = np.exp(deltas[..., 2:]) * anchors[..., 2:] / 2
        boxes = np.concatenate([center - half, center + half], -1)[:, :, None]
        inputs = {"b": deltas, "s": np.log(scores / (1 - scores)), "a": anchors}
    # YOLOv7's exporter writes some of the numbers as lists.
    body = f"""n, boxes, scores, classes = TRT.EfficientNMS_TRT<plugin_version = "1",
        background_class = [{background}], class_agnostic = {agnostic},
        box_coding = {int(anchored)}, score_activation = {int(anchored)},
        iou_threshold = [0.3], score_threshold = 0.4,
        max_output_boxes = {KEPT}>({", ".join(inputs)})"""
    dims = {name: ("B", "N", *inputs[name].shape[2:]) for name in "bs"}
    outputs = run(body, inputs, target, "n boxes scores classes", dims=dims)
    expected = detect(boxes, scores, (scores >= 0.4) & (np.arange(4) != background), agnostic)
    assert expected[0].min() < KEPT == expected[0].max()
    for actual, values in zip(outputs.values(), expected, strict=True):
        assert_close(actual, values.astype(actual.dtype))


@pytest.mark.parametrize("name", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
def test_batched_nms(name, target):
    inputs = {"b": random_boxes(3, 30, 1), "s": random_scores()}
    body = f"""n, boxes, scores, classes = {name}<shareLocation = 1, backgroundLabelId = -1,
        numClasses = 4, topK = 5, keepTopK = {KEPT}, scoreThreshold = 0.4, iouThreshold = 0.3,
        isNormalized = 1, clipBoxes = 1>(b, s)"""
    outputs = run(body, inputs, target, "n boxes scores classes")
    is_best = inputs["s"] >= np.sort(inputs["s"], 1)[:, -5:-4]
    count, boxes, scores, classes = detect(*inputs.values(), is_best & (inputs["s"] > 0.4))
    classes[np.arange(KEPT) >= count] = -1
    expected = count, boxes.clip(0, 1), scores, classes
    for actual, values in zip(outputs.values(), expected, strict=True):
        assert_close(actual, values)


def test_multiscale_deformable_attention(target):
    levels = [(4, 5), (2, 3)]
    inputs = {
        "v": randn(2, 26, 3, 8),
        "sizes": np.int32(levels),
        "starts": np.int32([0, 20]),
        "at": randn(2, 7, 3, 2, 4, 2) / 2 + 0.5,
        "w": randn(2, 7, 3, 2, 4),
    }
    value, _, _, at, w = map(torch.from_numpy, inputs.values())
    expected = 0
    for level, part in enumerate(value.split([20, 6], 1)):
        image = part.permute(0, 2, 3, 1).reshape(6, 8, *levels[level])
        grid = at[:, :, :, level].transpose(1, 2).flatten(0, 1) * 2 - 1
        samples = functional.grid_sample(image, grid, align_corners=False).unflatten(0, (2, 3))
        expected += torch.einsum("bhcqp,bqhp->bqhc", samples, w[:, :, :, level])
    y = run("y = MultiscaleDeformableAttnPlugin_TRT(v, sizes, starts, at, w)", inputs, target)["y"]
    assert_close(y, expected.numpy())


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("ModulatedDeformConv2d", "group = 2, deformable_group = 2"),
        ("MMCVModulatedDeformConv2d", "groups = 2, deform_groups = 2"),
    ],
)
def test_modulated_deformable_convolution(name, groups, target):
    inputs = {"x": randn(2, 4, 7, 6), "o": randn(2, 36, 4, 4), "m": randn(2, 18, 4, 4)}
    inputs |= {"w": randn(6, 2, 3, 3), "b": randn(6)}
    body = f"""y = {name}<stride = [2, 1], padding = [1, 0], dilation = [1, 1],
               {groups}>(x, o, m, w, b)"""
    x, o, m, w, b = map(torch.from_numpy, inputs.values())
    expected = ops.deform_conv2d(x, o, w, b, (2, 1), (1, 0), mask=m)
    assert_close(run(body, inputs, target)["y"], expected.numpy())


@pytest.mark.parametrize("aligned", [0, 1])
def test_roi_align(aligned, target):
    inputs = {"x": randn(2, 3, 9, 9), "r": random_boxes(5) * 12}
    inputs["i"] = randint(0, 2, 5).astype(np.int32)
    body = f"""y = ROIAlign_TRT<coordinate_transformation_mode = {aligned}, mode = 1,
        output_height = 2, output_width = 3, sampling_ratio = 2, spatial_scale = 0.5>(x, r, i)"""
    x, r, i = map(torch.from_numpy, inputs.values())
    expected = ops.roi_align(x, torch.cat([i[:, None], r], 1), (2, 3), 0.5, 2, bool(aligned))
    assert_close(run(body, inputs, target)["y"], expected.numpy())


def test_normalizations(target):
    inputs = {"x": randn(2, 4, 3, 5), "g": np.float32([1, 2, 3, 4]), "b": np.float32([0, 1, 0, -1])}
    body = """y = GroupNormalizationPlugin<num_groups = 2, eps = 0.01>(x, g, b)
        z = InstanceNormalization_TRT<epsilon = 0.01, scales = [1.0, 2.0, 3.0, 4.0],
            bias = [0.0, 1.0, 0.0, -1.0], relu = 1, alpha = 0.1>(x)"""
    outputs, (x, g, b) = run(body, inputs, target, "y z"), map(torch.from_numpy, inputs.values())
    assert_close(outputs["y"], functional.group_norm(x, 2, g, b, 0.01).numpy())
    normalized = functional.instance_norm(x, weight=g, bias=b, eps=0.01)
    assert_close(outputs["z"], functional.leaky_relu(normalized, 0.1).numpy())


def test_the_registry_creates_them_for_the_layer_api(target):
    logger = trt.Logger()
    assert trt.init_libnvinfer_plugins(logger, "")
    creator = trt.get_plugin_registry().get_plugin_creator("InstanceNormalization_TRT", "1")
    values = {"epsilon": np.float32([0.01]), "scales": np.float32([2]), "bias": np.float32([1])}
    fields = [trt.PluginField(*item, trt.PluginFieldType.FLOAT32) for item in values.items()]
    plugin = creator.create_plugin("norm", trt.PluginFieldCollection(fields))

    builder = trt.Builder(logger)
    network, config = builder.create_network(), builder.create_builder_config()
    layer = network.add_plugin_v2([network.add_input("x", trt.float32, (2, 1, 7))], plugin)
    network.mark_output(layer.get_output(0))
    config.targets = target
    model, x = trt.Model(builder.build_serialized_network(network, config)), randn(2, 1, 7)
    skip_unless_runnable(target)
    expected = functional.instance_norm(torch.from_numpy(x), eps=0.01) * 2 + 1
    assert_close(*model.run({"x": x}).values(), expected.numpy())
