"""Non-maximum suppression, as ONNX's operator and as TensorRT's layer."""

import numpy as np
import pytest

import trt
from graphs import network, randint, randn
from support import ROOT, check, reference, skip_unless_runnable, tool

EXAMPLES = ROOT / "examples"
NMS = "y = NonMaxSuppression(boxes, scores, most, iou, least)"


def corners(*shape):
    """Boxes that often overlap, with corners in any order. Their areas are exact in FP32."""
    first = randint(0, 100, *shape, 2)
    return np.concatenate([first, first + randint(-30, 31, *shape, 2)], -1).astype(np.float32)


def detections(batch, classes, boxes):
    return {"boxes": corners(batch, boxes), "scores": np.round(randn(batch, classes, boxes) * 32)}


@pytest.mark.parametrize(
    ("operands", "most"),
    [("", 0), (", most", 0), (", most", -1), (", most", 3), (', most, "", least', 2**63 - 1)],
)
def test_optional_inputs(target, operands, most):
    inputs = detections(1, 2, 20)
    body = f"y = NonMaxSuppression(boxes, scores{operands})"
    check(network(body, inputs, most=[most], least=[4.0]), inputs, target)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("batch", "classes", "boxes", "most"),
    [
        (1, 2, 0, 5),
        (1, 1, 1, 5),
        (2, 3, 33, 33),
        (1, 2, 700, 45),
        (1, 1, 2501, 9999),
        (2, 80, 130, 100),
    ],
)
def test_sizes(target, batch, classes, boxes, most):
    inputs = detections(batch, classes, boxes)
    check(network(NMS, inputs, most=[most], iou=[0.4], least=[-20.0]), inputs, target)


def test_centers_and_sizes(target):
    inputs = detections(2, 2, 90)
    inputs["boxes"][..., 2:] = randint(-5, 40, 2, 90, 2)
    body = "y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, iou)"
    check(network(body, inputs, most=[90], iou=[0.2]), inputs, target)


@pytest.mark.kernel
def test_everything_may_change_from_run_to_run(target):
    cases = [
        ((1, 1, 50), 50, 0.5, 0),
        ((3, 2, 300), 7, 0.0, -99),
        ((1, 4, 64), 64, 1.0, -999),
        ((2, 2, 10), 10, 0.5, 999),
        ((2, 2, 10), 0, 0.5, 0),
        ((1, 3, 0), 4, 0.5, 0),
    ]
    runs = [
        detections(*sizes)
        | {"most": np.array([most]), "iou": np.float32([iou]), "least": np.float32([least])}
        for sizes, most, iou, least in cases
    ]
    body = NMS + "  places = Gather<axis = 1>(y, pair)  kept = GatherND(boxes, places)"
    dims = {"boxes": ("B", "N", 4), "scores": ("B", "C", "N")}
    model = network(body, runs[0], dims=dims, outputs=["y", "kept"], pair=[0, 2])
    check(model, runs, target)


def load_mlir(source, target, folder):
    tool("trt-translate", "--mlir-to-plan", source, f"--target={target}", "-o", folder / "m.plan")
    skip_unless_runnable(target)
    return trt.load(folder / "m.plan")


def select_as_tensorrt(boxes, scores, most, iou, least, limit):
    """The layer's rows, from ONNX Runtime on one class at a time. Scores must be distinct."""
    rows = []
    for item, table in enumerate(scores):
        table = np.where(table >= np.sort(table, None)[-limit:][0], table, least)
        found = []
        for label, column in enumerate(table.T):
            own = boxes[item] if boxes.ndim == 3 else boxes[item, :, label]
            inputs = {"boxes": np.ascontiguousarray(own[None]), "scores": column[None, None].copy()}
            model = network(NMS, inputs, most=[most], iou=[iou], least=[least])
            found += [(item, label, box) for box in reference(model, inputs)["y"][:, 2]]
        rows += sorted(found, key=lambda row: -scores[row[0], row[2], row[1]])
    return np.array(rows, np.int64).reshape(-1, 3)


def distinct_scores(*shape):
    count = np.prod(shape)
    return (np.argsort(randn(count)) / count).astype(np.float32).reshape(shape)


@pytest.mark.kernel
def test_tensorrt_layer_with_boxes_per_class_and_a_box_limit(target, tmp_path):
    (tmp_path / "m.mlir").write_text("""
      func.func @main(%boxes: tensor<2x90x3x4xf32> {trt.name = "boxes"},
                      %scores: tensor<2x90x3xf32> {trt.name = "scores"})
          -> (tensor<120x3xi64> {trt.name = "rows"}, tensor<i64> {trt.name = "count"}) {
        %iou = trt.constant dense<0.25> : tensor<f32>
        %least = trt.constant dense<0.125> : tensor<f32>
        %rows, %count = trt.nms corners %boxes, %scores, %iou, %least max_per_class <20>
            {box_limit = 60, by_score}
            : (tensor<2x90x3x4xf32>, tensor<2x90x3xf32>, tensor<f32>, tensor<f32>)
            -> (tensor<120x3xi64>, tensor<i64>)
        return %rows, %count : tensor<120x3xi64>, tensor<i64>
      }""")
    boxes, scores = corners(2, 90, 3), distinct_scores(2, 90, 3)
    rows, count = load_mlir(tmp_path / "m.mlir", target, tmp_path)(boxes, scores)
    expected = select_as_tensorrt(boxes, scores, 20, 0.25, 0.125, 60)
    np.testing.assert_array_equal(rows[:count], expected)


def test_the_example(target, tmp_path):
    model = load_mlir(EXAMPLES / "nms.mlir", target, tmp_path)
    for count in (40, 3000):
        boxes, scores = corners(1, count), distinct_scores(1, count, 3)
        outputs = model.run({"boxes": boxes, "scores": scores})
        _, labels, numbers = select_as_tensorrt(boxes, scores, 100, 0.5, 0.25, 5000).T
        np.testing.assert_array_equal(outputs["labels"], labels)
        np.testing.assert_array_equal(outputs["detections"], boxes[0, numbers])
