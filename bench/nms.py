"""Times NMS over 8,400 boxes and 80 classes against torchvision's `batched_nms`, on the GPU.

Both learn their result's size from the device, so neither can be a CUDA graph: a time is the wall
clock around a call and the wait for it. trt gets the whole table of scores, as ONNX's operator
does. torchvision gets only the candidates, and filtering them is not counted.
"""

import statistics
import sys
import time
from collections.abc import Callable

import onnx
import torch
import torchvision

import trt

BOXES, CLASSES, OBJECTS = 8400, 80, 200
IOU_THRESHOLD, SCORE_THRESHOLD = 0.5, 0.25
WARM_UP_CALLS, TIMED_CALLS = 5, 30

MODEL = f"""<ir_version: 9, opset_import: ["" : 20]>
nms (float[1, {BOXES}, 4] boxes, float[1, {CLASSES}, {BOXES}] scores) => (int64[K, 3] rows)
<int64 most = {{{BOXES}}}, float iou = {{{IOU_THRESHOLD}}}, float least = {{{SCORE_THRESHOLD}}}>
{{ rows = NonMaxSuppression(boxes, scores, most, iou, least) }}"""


def make_boxes(objects: torch.Tensor) -> torch.Tensor:
    """Boxes around their objects, on whole pixels so that both sides compute exact areas."""
    centers = (torch.rand(OBJECTS, 2) * 640)[objects] + torch.randn(BOXES, 2) * 8
    sizes = (torch.rand(OBJECTS, 2) * 100 + 30)[objects] * (torch.rand(BOXES, 2) * 0.4 + 0.8)
    return torch.cat([centers - sizes / 2, centers + sizes / 2], 1).round()


def make_scores(objects: torch.Tensor) -> dict[str, torch.Tensor]:
    """Tables of distinct scores, by which of their entries pass the threshold."""
    table = torch.randperm(CLASSES * BOXES).reshape(CLASSES, BOXES) / 2**21 + 0.5
    label = torch.arange(CLASSES)[:, None]
    return {
        "each box in its object's class": table * (label == objects % CLASSES),
        "each box in a random class": table * (label == torch.randint(CLASSES, (BOXES,))),
        "all boxes in one class": table * (label == 0),
        "each box in every class": table,
    }


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(WARM_UP_CALLS + TIMED_CALLS):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[WARM_UP_CALLS:])


def compare(name: str, model: trt.Model, boxes: torch.Tensor, scores: torch.Tensor) -> bool:
    """Prints a row of the table, and returns whether both sides select the same boxes."""
    labels, numbers = (scores > SCORE_THRESHOLD).nonzero().T.contiguous()
    candidates = boxes[numbers], scores[labels, numbers], labels
    inputs = boxes[None], scores[None]

    def theirs() -> torch.Tensor:
        return torchvision.ops.batched_nms(*candidates, IOU_THRESHOLD)

    kept = theirs()
    kept = kept[labels[kept].argsort(stable=True)]
    agree = torch.equal(model(*inputs)[:, 1:], torch.stack([labels[kept], numbers[kept]], 1))
    times = f"{median_ms(lambda: model(*inputs)):.3f} | {median_ms(theirs):.3f}"
    print(f"| {name} | {len(labels)} | {len(kept)} | {times} | {'yes' if agree else 'NO'} |")
    return agree


def main() -> int:
    torch.manual_seed(0)
    objects = torch.randint(OBJECTS, (BOXES,))
    boxes = make_boxes(objects).cuda()
    model = trt.compile(onnx.parser.parse_model(MODEL), target="sm_90")
    print("| Scores | Candidates | Selected | trt (ms) | torchvision (ms) | Same result |")
    print("| --- | --- | --- | --- | --- | --- |")
    cases = make_scores(objects).items()
    results = [compare(name, model, boxes, scores.cuda()) for name, scores in cases]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
