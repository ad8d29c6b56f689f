"""Small seeded versions of real networks, exported by either of PyTorch's exporters."""

import warnings

import torch
from torch import nn

EXPORTERS = ["dynamo", "torchscript"]


class Bert(nn.Module):
    def __init__(self, layers):
        from transformers import BertConfig, BertModel

        super().__init__()
        config = BertConfig(
            vocab_size=100,
            hidden_size=128,
            num_hidden_layers=layers,
            num_attention_heads=2,
            intermediate_size=256,
            initializer_range=0.08,
        )
        self.bert = BertModel(config, add_pooling_layer=False)

    def forward(self, ids, mask):
        return self.bert(input_ids=ids, attention_mask=mask).last_hidden_state


def tokens(batch, length):
    """BERT's inputs, with each row padded more than the last."""
    mask = torch.arange(length) < torch.linspace(length, 1, batch)[:, None]
    return {"ids": torch.randint(100, (batch, length)), "mask": mask.long()}


def images(batch):
    return {"x": torch.randn(batch, 3, 64, 64)}


def _with_batch_statistics(model):
    """With the default statistics, batch normalization does nothing and activations vanish."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(images(8)["x"])
    return model


def _resnet():
    from torchvision.models.resnet import Bottleneck, ResNet

    return _with_batch_statistics(ResNet(Bottleneck, [2, 1, 1, 1], 10, width_per_group=16))


def _efficientnet():
    from torchvision.models.efficientnet import EfficientNet, MBConvConfig

    # Expansion, window, stride, input and output channels, and repeats.
    stages = [(1, 3, 1, 32, 16, 1), (6, 3, 2, 16, 24, 2), (6, 5, 2, 24, 40, 1)]
    model = EfficientNet([MBConvConfig(*stage) for stage in stages], dropout=0.2, num_classes=10)
    return _with_batch_statistics(model)


def _vit():
    from timm.models import VisionTransformer

    return VisionTransformer(img_size=64, num_classes=10, embed_dim=128, depth=2, num_heads=2)


def make(name, layers=2):
    """A network in evaluation mode, and example inputs."""
    torch.manual_seed(0)
    if name == "bert":
        return Bert(layers).eval(), tokens(2, 24)
    return {"resnet": _resnet, "efficientnet": _efficientnet, "vit": _vit}[name]().eval(), images(2)


def export(model, inputs, path, exporter, dynamic=()):
    """Writes `path`. `dynamic` names the leading dimensions of every input that may vary.

    It may instead give each input its own `{axis: name}`. The dynamo exporter puts the weights in
    a second file.
    """
    options = {"dynamo": exporter == "dynamo"}
    if dynamic:
        shared = {name: dict(enumerate(dynamic)) for name in inputs}
        axes = dynamic if isinstance(dynamic, dict) else shared
        options["dynamic_shapes" if exporter == "dynamo" else "dynamic_axes"] = axes
    with warnings.catch_warnings(action="ignore"):
        arguments = tuple(inputs.values())
        names = {"input_names": list(inputs), "output_names": ["y"]}
        torch.onnx.export(model, arguments, path, verbose=False, **names, **options)
    return path


def to_numpy(inputs):
    return {name: tensor.numpy() for name, tensor in inputs.items()}
