"""Times whole programs of Transformers and Diffusers in eager mode and under one backend.

The weights are seeded. Several of these may run at once; they take turns to measure.
"""

import argparse
import fcntl
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import torch
from torch import Tensor

import families
from cases import relative_error

BACKENDS: dict[str, dict[str, Any]] = {
    "trt": {"backend": "trt", "mode": None},
    "inductor": {"backend": "inductor", "mode": "reduce-overhead"},
}
ROUNDS = 3

# Takes the arguments of `torch.compile`, or None for eager mode, and gives the call to time.
Program = Callable[[dict[str, Any] | None], Callable[[], Tensor]]


def generate() -> Program:
    """64 tokens after a prompt of 128. They are forced, so that all logits can be compared."""
    from transformers import CompileConfig

    model: Any = families.make_llama().eval()
    prompt, forced = torch.randint(1000, (1, 128)), torch.full((1, model.config.vocab_size), -1e4)
    forced[0, 7] = 0

    def prepare(backend: dict[str, Any] | None) -> Callable[[], Tensor]:
        options = {"compile_config": CompileConfig(**backend)} if backend else {}
        return lambda: torch.cat(
            model.generate(
                prompt,
                max_new_tokens=64,
                cache_implementation="static",
                logits_processor=[lambda ids, scores: forced],
                disable_compile=not backend,
                output_logits=True,
                return_dict_in_generate=True,
                **options,
            ).logits
        )

    return prepare


def diffuse() -> Program:
    """Two images of 512 x 512 in 20 steps, with the LoRA swapped before each."""
    import diffusers
    import peft

    def make_lora() -> dict[str, Tensor]:
        unet: Any = families.sd15_unet()[0].model
        targets = ["to_q", "to_k", "to_v", "to_out.0"]
        unet.add_adapter(peft.LoraConfig(r=16, target_modules=targets, init_lora_weights=False))
        return {f"unet.{name}": x for name, x in peft.get_peft_model_state_dict(unet).items()}

    loras = [make_lora() for _ in range(2)]
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    unet: Any = families.sd15_unet()[0].model
    parts = families.make_vae().eval(), None, None, unet.eval(), scheduler, None, None
    pipeline: Any = diffusers.StableDiffusionPipeline(*parts, requires_safety_checker=False)
    pipeline.set_progress_bar_config(disable=True)
    pipeline.enable_lora_hotswap(target_rank=16)
    pipeline.load_lora_weights(dict(loras[0]), adapter_name="style")
    latents, (prompt, negative) = torch.randn(1, 4, 64, 64), torch.randn(2, 1, 77, 768)

    def paint(lora: dict[str, Tensor]) -> Tensor:
        pipeline.load_lora_weights(dict(lora), adapter_name="style", hotswap=True)
        options = {"num_inference_steps": 20, "latents": latents, "output_type": "pt"}
        return pipeline(prompt_embeds=prompt, negative_prompt_embeds=negative, **options).images

    def prepare(backend: dict[str, Any] | None) -> Callable[[], Tensor]:
        if backend:
            pipeline.unet.compile(**backend)
            pipeline.vae.decode = torch.compile(pipeline.vae.decode, **backend)
        return lambda: torch.cat([*map(paint, loras)])

    return prepare


def used_mib() -> int:
    """All that this process holds on the GPU. PyTorch's allocator keeps its peak."""
    query = "nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"
    rows = (line.split(",") for line in subprocess.check_output(query, text=True).splitlines())
    return next(int(used) for pid, used in rows if int(pid) == os.getpid())


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main(lock: TextIO) -> None:
    programs = {"generate": generate, "diffuse": diffuse}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=programs)
    parser.add_argument("backend", choices=BACKENDS)
    arguments = parser.parse_args()
    fcntl.flock(lock, fcntl.LOCK_SH)

    torch.manual_seed(0)
    torch.set_default_dtype(torch.half)
    with torch.device("cuda"):
        prepare = programs[arguments.program]()
    torch.set_default_dtype(torch.float)
    torch.cuda.empty_cache()
    expected, eager_mib = prepare(None)().cpu(), used_mib()
    torch.cuda.empty_cache()
    call = prepare(BACKENDS[arguments.backend])
    first = seconds(call)
    error = relative_error(call().cpu(), expected)

    fcntl.flock(lock, fcntl.LOCK_EX)
    median = statistics.median(seconds(call) for _ in range(ROUNDS))
    print(
        f"{arguments.program} with {arguments.backend}: {median * 1e3:.0f} ms, and {first:.0f} s "
        f"at first. It differs from eager mode by {error:.1e}, and takes {used_mib()} MiB "
        f"against {eager_mib}."
    )


if __name__ == "__main__":
    # The benchmark of single modules takes the same turns.
    with torch.no_grad(), Path(__file__).with_name("torch_compile.py").open() as file:
        main(file)
