"""Writes small models with seeded weights and real tokenizers to the folders in `sys.argv[1]`.

It runs in a process of its own, with the release of transformers that optimum needs.
"""

import sys
from pathlib import Path

# ruff: noqa: E402
# optimum imports diffusers if it is installed, and that needs a newer huggingface_hub.
sys.modules["diffusers"] = None

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

MODELS = {
    "llama": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        transformers.AutoModelForCausalLM,
        "text-generation",
        {"hidden_size": 96, "head_dim": 16, "num_attention_heads": 6, "num_key_value_heads": 2}
        | {"intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.2},
    ),
    "t5": (
        "google/flan-t5-small",
        transformers.AutoModelForSeq2SeqLM,
        "text2text-generation",
        {"d_model": 32, "d_kv": 16, "num_heads": 2, "d_ff": 48}
        | {"num_layers": 1, "num_decoder_layers": 2},
    ),
    "whisper": (
        "openai/whisper-tiny",
        transformers.AutoModelForSpeechSeq2Seq,
        "automatic-speech-recognition",
        {"d_model": 48, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "init_std": 0.3}
        | {"encoder_layers": 1, "decoder_layers": 2},
    ),
}

for name, (repository, kind, task, sizes) in MODELS.items():
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(repository, **sizes)
    model = kind.from_config(config, dtype=torch.float32).eval()
    model.generation_config = transformers.GenerationConfig.from_pretrained(repository)
    folder = Path(sys.argv[1], name)
    onnx_export_from_model(model, folder, task=f"{task}-with-past", do_validation=False)
    transformers.AutoProcessor.from_pretrained(repository).save_pretrained(folder)
