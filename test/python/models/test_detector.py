"""A detector whose graph includes its selection of boxes, as PyTorch exports it."""

import warnings

import pytest
import torch
from torch import nn

from support import check


def image():
    return torch.rand(1, 3, 96, 96)


def ssdlite():
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, score_thresh=0.7)
    # With the default statistics, activations vanish and all scores are equal.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        images, _ = model.eval().transform([image()[0] for _ in range(4)])
        model.train().head(list(model.backbone(images.tensors).values()))
    return model.eval()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    model, x, other = ssdlite(), image(), image()
    path = tmp_path_factory.mktemp("ssdlite") / "model.onnx"
    names = {"input_names": ["x"], "output_names": ["boxes", "scores", "labels"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (x,), path, dynamo=False, **names)

    with torch.no_grad():
        survivors = len(model(x)[0]["scores"])
        model.nms_thresh = 1.0
        assert 0 < survivors < len(model(x)[0]["scores"])
    return path, [{"x": x.numpy()}, {"x": other.numpy()}]


def test_ssdlite(target, exported):
    check(*exported, target, bound=1e-4)
