"""The benchmark's networks, with seeded random weights, as PyTorch modules and example inputs."""

import torch
from torch import Tensor, nn

from decoder import Decoder
from families import FAMILIES, HALF
from further import FURTHER


class Bert(nn.Module):
    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        self.bert = BertModel(BertConfig(), add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(512, 512, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


def make(name: str) -> tuple[nn.Module, list[Tensor]]:
    """Turns a name such as "bert-b32-s384" into a module and its inputs, in FP32 on the CPU."""
    torch.manual_seed(0)
    if family := (FAMILIES | FURTHER).get(name):
        # Filling the largest on one core would take a minute.
        with torch.device("cuda" if name in HALF and torch.cuda.is_available() else "cpu"):
            model, inputs = family()
        return model.cpu().eval(), [x.cpu() for x in inputs]
    kind, *rest = name.split("-")
    size = {part[0]: int(part[1:]) for part in rest}
    batch = size["b"]
    if kind == "bert":
        ids = torch.randint(1000, 30000, (batch, size["s"]))
        return Bert().eval(), [ids, torch.ones_like(ids)]
    if kind == "lstm":
        return Lstm().eval(), [torch.randn(100, batch, 512)]
    if kind == "decode":
        return Decoder().eval(), [torch.tensor([[7]]), torch.tensor([1000])]
    model = _vit() if kind == "vit" else _torchvision_model(kind)
    return model.eval(), [torch.randn(batch, 3, 224, 224)]


def to_half(model: nn.Module, inputs: list[Tensor]) -> tuple[nn.Module, list[Tensor]]:
    """Converts a workload, in place, to PyTorch's fastest form: FP16 and channels-last."""
    model = model.half()
    inputs = [x.half() if x.is_floating_point() else x for x in inputs]
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(inputs[0].dim()):
        model = model.to(memory_format=layout)
        inputs[0] = inputs[0].contiguous(memory_format=layout)
    return model, inputs


def _vit() -> nn.Module:
    import timm

    return timm.create_model("vit_base_patch16_224")


def _torchvision_model(kind: str) -> nn.Module:
    import torchvision

    model = torchvision.models.get_model(kind)
    # With the default batch statistics, activations vanish or explode in FP16.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model
