"""The model families that people deploy, as their libraries define them, with seeded weights."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Network = tuple[nn.Module, list[Tensor]]

# These are exported in FP16, as their users do.
HALF = {"llama-prefill-s2048", "qwen3-prefill-b8-s256", "sd15-unet-b2", "flux-blocks-s4608"}
# PyTorch waits for the GPU within these, so it cannot capture them in a CUDA graph.
NOT_CAPTURABLE = ("rtdetr", "sam")


class Call(nn.Module):
    """Gives a library's model positional inputs and one tensor as its result."""

    def __init__(self, model: nn.Module, call: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, a: Tensor, b: Tensor | None = None, c: Tensor | None = None) -> Tensor:
        return self.call(self.model, *[x for x in (a, b, c) if x is not None])


def settle(model: nn.Module, *inputs: Tensor) -> nn.Module:
    """With default statistics, the activations after batch norms vanish or explode in FP16."""
    norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm2d | nn.BatchNorm3d)]
    for norm in norms:
        norm.momentum = None
        norm.train()
    with torch.no_grad():
        model(*inputs)
    return model.eval()


def yolo11s(batch: int) -> Network:
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.nn.tasks import DetectionModel

    model: Any = DetectionModel("yolo11s.yaml", verbose=False).eval()
    settle(model, torch.rand(2, 3, 320, 320))
    model.fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    return model, [torch.rand(batch, 3, 640, 640)]


def rtdetr() -> Network:
    from transformers import RTDetrV2Config, RTDetrV2ForObjectDetection

    config = RTDetrV2Config(freeze_backbone_batch_norms=False, disable_custom_kernels=True)
    # Sorted, since rounding reorders queries whose scores are close.
    model = Call(
        RTDetrV2ForObjectDetection(config),
        lambda m, x: m(pixel_values=x).logits.flatten(1).topk(300).values,
    )
    return settle(model.eval(), torch.rand(1, 3, 640, 640)), [torch.rand(1, 3, 640, 640)]


def depth_anything() -> Network:
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

    model = DepthAnythingForDepthEstimation(DepthAnythingConfig())
    for layer in [*model.neck.modules(), *model.head.modules()]:
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.reset_parameters()
    nn.init.constant_(model.head.conv3.bias, 0.1)
    return Call(model, lambda m, x: m(pixel_values=x).predicted_depth), [
        torch.randn(1, 3, 518, 518)
    ]


def sam_encoder() -> Network:
    from transformers import SamVisionConfig, SamVisionModel

    model = SamVisionModel(SamVisionConfig(initializer_range=0.02))
    return Call(model, lambda m, x: m(x).last_hidden_state), [torch.randn(1, 3, 1024, 1024)]


def whisper_encoder() -> Network:
    from transformers import WhisperConfig, WhisperModel

    config = WhisperConfig(
        d_model=768,
        encoder_layers=12,
        encoder_attention_heads=12,
        encoder_ffn_dim=3072,
        decoder_layers=1,
        decoder_attention_heads=12,
    )
    return Call(WhisperModel(config).encoder, lambda m, x: m(x).last_hidden_state), [
        torch.randn(1, 80, 3000)
    ]


def prefill(model: nn.Module, batch: int, length: int) -> Network:
    def call(m: nn.Module, ids: Tensor) -> Tensor:
        return m(input_ids=ids, use_cache=False, logits_to_keep=1).logits

    return Call(model, call), [torch.randint(0, 100000, (batch, length))]


# The sizes of Llama 3.2 1B and of Llama 3.1 8B.
LLAMAS = {
    "1b": {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16},
    "8b": {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
}


def make_llama(size: str = "1b") -> nn.Module:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=128256,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=size == "1b",
        **LLAMAS[size],
    )
    return LlamaForCausalLM(config)


def llama_prefill() -> Network:
    return prefill(make_llama(), 1, 2048)


def qwen3_prefill() -> Network:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    config = Qwen3Config(
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        tie_word_embeddings=True,
    )
    return prefill(Qwen3ForCausalLM(config), 8, 256)


def sd15_unet() -> Network:
    from diffusers import UNet2DConditionModel

    model = Call(
        UNet2DConditionModel(sample_size=64, cross_attention_dim=768),
        lambda m, x, t, c: m(x, t, c).sample,
    )
    return model, [torch.randn(2, 4, 64, 64), torch.tensor([500]), torch.randn(2, 77, 768)]


def make_vae() -> Any:
    from diffusers import AutoencoderKL

    return AutoencoderKL(
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
    )


def sd_vae_decoder() -> Network:
    return Call(make_vae().decoder, lambda m, z: m(z)), [torch.randn(1, 4, 64, 64)]


def flux_blocks() -> Network:
    """FLUX.1 at 1024 x 1024, cut to 1 double and 2 single blocks."""
    from diffusers import FluxTransformer2DModel

    def call(m: nn.Module, image: Tensor, text: Tensor, pooled: Tensor) -> Tensor:
        grid = torch.arange(4096, device=image.device)
        ids = torch.stack([grid * 0, grid // 64, grid % 64], 1).to(image.dtype)
        return m(
            image, text, pooled, image.new_full((1,), 0.5), ids, image.new_zeros(512, 3)
        ).sample

    model = FluxTransformer2DModel(num_layers=1, num_single_layers=2)
    return Call(model, call), [
        torch.randn(1, 4096, 64),
        torch.randn(1, 512, 4096),
        torch.randn(1, 768),
    ]


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(64 + 32 * i, 64 if i == 4 else 32, 3, padding=1) for i in range(5)
        )

    def forward(self, x: Tensor) -> Tensor:
        seen = [x]
        for conv in self.convs[:4]:
            seen.append(nn.functional.leaky_relu(conv(torch.cat(seen, 1)), 0.2))
        return x + 0.2 * self.convs[4](torch.cat(seen, 1))


def esrgan() -> Network:
    """The shape of Real-ESRGAN's small model: 18 dense blocks, then 4 times up."""

    def conv(inputs: int = 64, outputs: int = 64) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    def up() -> list[nn.Module]:
        return [nn.Upsample(scale_factor=2), conv(), nn.LeakyReLU(0.2)]

    return nn.Sequential(conv(3), *[DenseBlock() for _ in range(18)], *up(), *up(), conv(64, 3)), [
        torch.rand(1, 3, 256, 256)
    ]


FAMILIES: dict[str, Callable[[], Network]] = {
    "yolo11s-b1": lambda: yolo11s(1),
    "yolo11s-b32": lambda: yolo11s(32),
    "rtdetr-b1": rtdetr,
    "depth_anything-b1": depth_anything,
    "sam-encoder-b1": sam_encoder,
    "whisper-encoder-b1": whisper_encoder,
    "llama-prefill-s2048": llama_prefill,
    "qwen3-prefill-b8-s256": qwen3_prefill,
    "sd15-unet-b2": sd15_unet,
    "sd-vae-decoder-b1": sd_vae_decoder,
    "flux-blocks-s4608": flux_blocks,
    "esrgan-b1": esrgan,
}
