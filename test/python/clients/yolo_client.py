"""An ultralytics user's script, which test_dropin.py runs. It writes results.npz."""

import copy
import sys

import cv2
import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.nn.autobackend import AutoBackend
from ultralytics.utils import ASSETS
from ultralytics.utils.export.engine import onnx2engine

import trt

SIZE = 160


def make_responsive(network, images):
    """Freshly initialized, a detector gives every image the same scores."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.reset_running_stats()
            # Activations in their nearly linear range keep rounding errors from growing.
            layer.weight.fill_(0.5)
            layer.bias.fill_(0.5)
    for scores in network.model[-1].cv3:
        scores[-1].weight.mul_(4)
        scores[-1].bias.fill_(-4)
    network.train()(torch.cat([images, images.flip(2), images.flip(3), 1 - images]))
    network.eval()


def main(target):
    torch.manual_seed(0)
    pictures = [cv2.imread(str(ASSETS / name)) for name in ("bus.jpg", "zidane.jpg")]
    pictures = [cv2.resize(picture, (SIZE, SIZE)) for picture in pictures]
    images = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).flip(1).contiguous() / 255

    yolo = YOLO("yolo11n.yaml")
    make_responsive(yolo.model, images)
    results = {
        "pytorch": yolo.model(images)[0],
        "half": copy.deepcopy(yolo.model).half()(images.half())[0].float(),
    }
    options = {"imgsz": SIZE, "simplify": False}
    if target == "host":
        model = trt.load(onnx2engine(yolo.export(format="onnx", **options), quantize=16))
        outputs = [model(image[None]) for image in images]
    else:
        path = yolo.export(format="engine", half=True, device=0, **options)
        engine = AutoBackend(path, device=torch.device("cuda:0"))
        outputs = [engine(image[None].cuda()).float().cpu() for image in images]
        for name, model in (("pytorch", yolo), ("engine", YOLO(path, task="detect"))):
            device = "cpu" if name == "pytorch" else 0
            boxes = model.predict(pictures[0], imgsz=SIZE, device=device)[0].boxes
            results[f"{name}_boxes"] = boxes.data.float().cpu()
    np.savez("results.npz", engine=torch.cat(outputs), **results)


with torch.no_grad():
    main(sys.argv[1])
