"""A Stable Diffusion pipeline under torch.compile, whose LoRA changes between calls."""

import diffusers
import peft
import torch

import trt
from support import assert_close

OPTIONS = {"backend": "trt", "options": {"fallback": False, "tf32": False, "cache": False}}


def make_unet():
    torch.manual_seed(0)
    return diffusers.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=32,
    )


def make_lora(seed):
    unet = make_unet()
    torch.manual_seed(seed)
    unet.add_adapter(
        peft.LoraConfig(r=4, target_modules=["to_q", "conv1"], init_lora_weights=False)
    )
    return {f"unet.{name}": x for name, x in peft.get_peft_model_state_dict(unet).items()}


def make_pipeline(device):
    unet, scheduler = make_unet(), diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    vae = diffusers.AutoencoderKL(block_out_channels=(32,))
    parts = vae.eval(), None, None, unet.eval(), scheduler, None, None
    pipeline = diffusers.StableDiffusionPipeline(*parts, requires_safety_checker=False).to(device)
    pipeline.enable_lora_hotswap(target_rank=4)
    pipeline.load_lora_weights(make_lora(1), adapter_name="style")
    return pipeline


def paint(pipeline):
    generator = torch.Generator().manual_seed(0)
    prompt, negative = torch.randn(2, 1, 7, 32, generator=generator).to(pipeline.device)
    return pipeline(
        prompt_embeds=prompt,
        negative_prompt_embeds=negative,
        num_inference_steps=2,
        generator=generator,
        output_type="np",
    ).images


def test_a_lora_changes_without_a_rebuild(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    eager, fast = (make_pipeline(device) for _ in range(2))
    fast.unet.compile(**OPTIONS)
    fast.vae.decode = torch.compile(fast.vae.decode, **OPTIONS)
    image = paint(eager)
    assert_close(paint(fast), image)

    monkeypatch.delattr(trt._compile, "compile")
    for each in eager, fast:
        each.load_lora_weights(make_lora(2), adapter_name="style", hotswap=True)
    before, image = image, paint(eager)
    assert abs(image - before).max() > 0.05
    assert_close(paint(fast), image)
