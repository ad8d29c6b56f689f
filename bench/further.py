"""Networks of further families, which show whether the speed holds beyond the benchmark."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from families import Call, Network, settle


def segformer() -> Network:
    """SegFormer-B2 for ADE20K."""
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(
        depths=[3, 4, 6, 3],
        hidden_sizes=[64, 128, 320, 512],
        decoder_hidden_size=768,
        num_labels=150,
    )
    model = Call(SegformerForSemanticSegmentation(config), lambda m, x: m(x).logits)
    return settle(model.eval(), torch.randn(1, 3, 256, 256)), [torch.randn(1, 3, 512, 512)]


def wav2vec2() -> Network:
    """The base model on ten seconds of speech."""
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    return Call(Wav2Vec2ForCTC(Wav2Vec2Config()), lambda m, x: m(x).logits), [
        torch.randn(1, 160000)
    ]


class Crnn(nn.Module):
    """The text recognizer of Shi, Bai and Yao, for an alphabet of 6,625 characters."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = [1, 64, 128, 256, 256, 512, 512]
        for i, pool in enumerate([(2, 2), (2, 2), None, (2, 1), None, (2, 1)]):
            layers += [nn.Conv2d(*channels[i : i + 2], 3, padding=1)]
            layers += [nn.BatchNorm2d(channels[i + 1]), nn.ReLU()]
            layers += [nn.MaxPool2d(pool)] if pool else []
        self.features = nn.Sequential(*layers, nn.Conv2d(512, 512, 2), nn.ReLU())
        self.lstm = nn.LSTM(512, 256, 2, bidirectional=True)
        self.head = nn.Linear(512, 6625)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.features(x)[:, :, 0].permute(2, 0, 1))[0])


def crnn() -> Network:
    return settle(Crnn(), torch.randn(4, 1, 32, 256)), [torch.randn(32, 1, 32, 256)]


def r2plus1d() -> Network:
    from torchvision.models.video import r2plus1d_18

    return settle(r2plus1d_18(), torch.randn(2, 3, 4, 56, 56)), [torch.randn(4, 3, 16, 112, 112)]


def dit() -> Network:
    """DiT-XL/2 at 512 x 512, cut to 8 blocks."""
    from diffusers import DiTTransformer2DModel

    model = DiTTransformer2DModel(num_layers=8, sample_size=64, out_channels=8)
    return Call(model, lambda m, x, t, label: m(x, t, label).sample), [
        torch.randn(2, 4, 64, 64),
        torch.tensor([500, 500]),
        torch.tensor([207, 1000]),
    ]


def fcos() -> Network:
    """A ResNet-50, its feature pyramid and the detection heads, whose norms are group norms."""
    from torchvision.models.detection import fcos_resnet50_fpn

    def call(m: nn.Module, x: Tensor) -> Tensor:
        features = m.get_submodule("backbone")(x)
        return torch.cat([*m.get_submodule("head")([*features.values()]).values()], 2)

    model = Call(fcos_resnet50_fpn(weights_backbone=None), call)
    return settle(model, torch.randn(2, 3, 256, 256)), [torch.randn(1, 3, 800, 1216)]


def mamba2() -> Network:
    """The model of 130M parameters, cut to 4 layers."""
    from transformers import Mamba2Config, Mamba2Model

    config = Mamba2Config(hidden_size=768, num_heads=24, n_groups=1, num_hidden_layers=4)
    model = Call(Mamba2Model(config), lambda m, ids: m(ids, use_cache=False).last_hidden_state)
    return model, [torch.randint(0, 30000, (1, 1024))]


FURTHER: dict[str, Callable[[], Network]] = {
    "segformer-b1": segformer,
    "wav2vec2-b1": wav2vec2,
    "crnn-b32": crnn,
    "r2plus1d-b4": r2plus1d,
    "dit-blocks-b2": dit,
    "fcos-b1": fcos,
    "mamba2-s1024": mamba2,
}
