"""A diffusion U-Net, Whisper and a Piper voice, as their authors' tools export them."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import networks
from graphs import randint
from support import assert_close, build, download, reference


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.second = (
            nn.Sequential(
                nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, outputs, 3, padding=1)
            )
            for width in (inputs, outputs)
        )
        self.time = nn.Linear(16, outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1)

    def forward(self, x, time):
        return self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])


class UNet(nn.Module):
    """Goes down twice, attends, and comes up by a transposed convolution and by interpolation."""

    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(4, 16, 3, padding=1), nn.Conv2d(16, 4, 3, padding=1)
        self.down, self.up = nn.Conv2d(16, 32, 3, 2, 1), nn.ConvTranspose2d(32, 16, 4, 2, 1)
        self.blocks = nn.ModuleList([Residual(32, 32), Residual(64, 32), Residual(32, 16)])
        self.norm, self.project = nn.GroupNorm(4, 32), nn.Linear(32, 96)

    def attend(self, x):
        batch, _, height, width = x.shape
        tokens = self.project(self.norm(x).flatten(2).transpose(1, 2))
        q, k, v = tokens.reshape(batch, -1, 3, 2, 16).permute(2, 0, 3, 1, 4).unbind()
        y = functional.scaled_dot_product_attention(q, k, v)
        return x + y.transpose(2, 3).reshape(batch, 32, height, width)

    def forward(self, x, step):
        angles = step[:, None] * torch.exp(-torch.arange(8))
        time = torch.cat([angles.sin(), angles.cos()], 1)
        fine = self.stem(x)
        middle = self.blocks[0](self.down(fine), time)
        coarse = self.attend(functional.avg_pool2d(middle, 2))
        x = torch.cat([functional.interpolate(coarse, scale_factor=2.0), middle], 1)
        x = torch.cat([self.up(self.blocks[1](x, time)), fine], 1)
        return self.head(self.blocks[2](x, time))


class Whisper(nn.Module):
    """The encoder, or the decoder with its logits."""

    def __init__(self, part):
        from transformers import WhisperConfig, WhisperForConditionalGeneration

        super().__init__()
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 128}
        config = WhisperConfig(
            **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
            **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
            decoder_start_token_id=1,
            vocab_size=100,
            d_model=64,
            max_source_positions=50,
            max_target_positions=48,
            init_std=0.1,
        )
        self.part, self.whisper = part, WhisperForConditionalGeneration(config)

    def forward(self, x, audio=None):
        if self.part == "encoder":
            return self.whisper.model.encoder(x).last_hidden_state
        return self.whisper(encoder_outputs=(audio,), decoder_input_ids=x, use_cache=False).logits


def make(name):
    """A network, the axes that vary, and inputs of several sizes."""
    torch.manual_seed(0)
    if name == "unet":
        sizes = [(2, 16, 24), (1, 8, 8), (3, 20, 12)]
        runs = [{"x": torch.randn(n, 4, h, w), "step": 9 * torch.rand(n)} for n, h, w in sizes]
        return UNet(), {"x": {0: "batch", 2: "height", 3: "width"}, "step": {0: "batch"}}, runs
    if name == "whisper_encoder":
        runs = [{"x": torch.randn(n, 80, 100)} for n in (2, 1)]
        return Whisper("encoder"), {"x": {0: "batch"}}, runs
    runs = [
        {"x": torch.randint(100, (n, length)), "audio": torch.randn(n, 50, 64)}
        for n, length in [(2, 7), (1, 1), (3, 33)]
    ]
    return Whisper("decoder"), {"x": {0: "batch", 1: "length"}, "audio": {0: "batch"}}, runs


# The older exporter is the faster one, but lacks an operator of the decoder.
EXPORTERS = {"unet": "torchscript", "whisper_encoder": "torchscript", "whisper_decoder": "dynamo"}


@pytest.fixture(scope="module", params=EXPORTERS)
def exported(request, tmp_path_factory):
    """A model's path, and pairs of inputs and PyTorch's output."""
    name = request.param
    model, axes, runs = make(name)
    path = tmp_path_factory.mktemp(name) / "model.onnx"
    networks.export(model.eval(), runs[0], path, EXPORTERS[name], axes)
    with torch.no_grad():
        return path, [(networks.to_numpy(run), model(**run).numpy()) for run in runs]


@pytest.mark.parametrize(("precision", "bound"), [(None, 1e-5), ("fp16", 5e-3)])
def test_dynamic_export_matches_pytorch(target, exported, precision, bound):
    path, runs = exported
    model = build(path, target, precision=precision, tf32=False)
    for inputs, expected in runs:
        assert_close(model.run(inputs)["y"], expected, bound)


def test_piper_voice_without_noise():
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    model = build(path, "host")
    for length, slowness in [(11, 1.0), (24, 0.8)]:
        inputs = {
            "input": randint(1, 100, 1, length),
            "input_lengths": np.int64([length]),
            "scales": np.float32([0, slowness, 0]),
        }
        assert_close(model.run(inputs)["output"], reference(path, inputs)["output"], 1e-4)
