"""Streams text from a language model: python examples/generate.py FOLDER "Your prompt"

FOLDER holds a Hugging Face model with ONNX files, as `optimum-cli export onnx` writes it. It may be
a decoder or an encoder-decoder. Decoding is greedy, and the cache stays on the device.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoConfig, AutoTokenizer, GenerationConfig, TextStreamer

import trt

PAST, PRESENT = "past_key_values", "present"


def find(folder: Path, *names: str) -> Path:
    """Published models keep their ONNX files in a folder of their own."""
    for name, place in itertools.product(names, (folder, folder / "onnx")):
        if (place / name).exists():
            return place / name
    raise SystemExit(f"expected {' or '.join(names)} in '{folder}'; export it with optimum-cli")


class Decoder:
    """One sequence, and its cache. `context` holds the inputs that are the same in each step."""

    def __init__(self, model: trt.Model, context: dict[str, Any], head_size: int = 0) -> None:
        self._model, self._inputs, self._context = model, model.inputs, context
        self._length = 0
        self._cache: dict[str, Any] = {}
        for name, (shape, dtype) in self._inputs.items():
            if name.startswith(PAST):
                size = shape[3] if shape[3] > 0 else head_size
                self._cache[name] = np.zeros((1, shape[1], 0, size), dtype)

    def step(self, tokens: Sequence[int]) -> np.ndarray[Any, Any]:
        """Appends `tokens`, and returns the logits of the one after them."""
        start, self._length = self._length, self._length + len(tokens)
        offered = {
            "input_ids": [tokens],
            "attention_mask": np.ones((1, self._length)),
            "position_ids": [range(start, self._length)],
            "cache_position": range(start, self._length),
            "use_cache_branch": [start > 0],
        }
        inputs = {
            name: np.array(x, self._inputs[name].dtype)
            for name, x in offered.items()
            if name in self._inputs
        }
        inputs |= {name: x for name, x in self._context.items() if name in self._inputs}
        presents = {name.replace(PAST, PRESENT): name for name in self._cache}
        outputs = self._model.run(inputs | self._cache, keep=presents)
        for present, past in presents.items():
            # Only the first step computes the keys and values of the encoder's output.
            if start == 0 or ".encoder." not in past:
                self._cache[past] = outputs[present]
        return outputs["logits"][0, -1]


def decode(
    decoder: Decoder, prompt: Sequence[int], ends: Any, choose: Callable[[Any], Any] = np.argmax
) -> Iterator[int]:
    """Yields tokens until it meets one of `ends`."""
    while (token := int(choose(decoder.step(prompt)))) not in np.ravel(ends):
        yield token
        prompt = [token]


def generate(
    folder: Path, prompt: str, load: Callable[[Path], trt.Model], file: str | None = None
) -> Iterator[int]:
    config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    tokens = tokenizer.encode(prompt, add_special_tokens=not tokenizer.chat_template)
    context: dict[str, Any] = {}
    if config.is_encoder_decoder:
        ids, encoder = np.array([tokens]), load(find(folder, "encoder_model.onnx"))
        mask = np.ones_like(ids)
        (states,) = encoder.run(
            {"input_ids": ids, "attention_mask": mask}, keep=encoder.outputs
        ).values()
        context = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        tokens = [config.decoder_start_token_id]
    model = load(find(folder, *[file] if file else ["decoder_model_merged.onnx", "model.onnx"]))
    has_settings = (folder / "generation_config.json").exists()
    ends = (GenerationConfig.from_pretrained(folder) if has_settings else config).eos_token_id
    return decode(Decoder(model, context, getattr(config, "head_dim", 0)), tokens, ends)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--file", help="the decoder's file, such as model_q4.onnx")
    parser.add_argument("--precision", choices=["fp16", "bf16"])
    parser.add_argument("--target")
    parser.add_argument("--max-tokens", type=int, default=128)
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"there is no folder '{arguments.folder}'")

    def load(path: Path) -> trt.Model:
        # Otherwise each step would convert the whole cache.
        narrows = arguments.precision and not path.name.startswith("encoder")
        types = dict.fromkeys([f"{PAST}*", f"{PRESENT}*"], arguments.precision) if narrows else None
        return trt.compile(path, arguments.target, arguments.precision, io_types=types)

    tokens = generate(arguments.folder, arguments.prompt, load, arguments.file)
    streamer = TextStreamer(
        AutoTokenizer.from_pretrained(arguments.folder), skip_special_tokens=True
    )
    for token in itertools.islice(tokens, arguments.max_tokens):
        streamer.put(np.array([token]))
    streamer.end()


if __name__ == "__main__":
    main()
