"""Ranks sentences by their similarity to a query, with MiniLM compiled by trt.

One plan holds code for the H100 and for the CPU, and serves every batch size and length.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import trt

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
MAX_BATCH, MAX_LENGTH = 32, 256

QUERY = "How do I make my neural network run faster?"
SENTENCES = [
    "The cat slept on the warm windowsill all afternoon.",
    "A compiler can fuse layers to speed up deep learning inference.",
    "Knead the dough, then let it rise for an hour.",
    "GPUs multiply large matrices very quickly.",
    "The night train to Vienna leaves at eight.",
]


def build_plan(path: Path) -> None:
    onnx_file = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    shapes = dict.fromkeys(INPUTS, ((1, 1), (8, 64), (MAX_BATCH, MAX_LENGTH)))
    start = time.perf_counter()
    trt.compile(onnx_file, target="sm_90,host", shapes=shapes).save(path)
    print(f"Compiled {REPOSITORY} to {path} in {time.perf_counter() - start:.1f} s.")


def embed(model: trt.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[np.float64]:
    """For each text, the mean of its tokens' vectors, scaled to unit length."""
    rows = [(e.ids, e.attention_mask, e.type_ids) for e in tokenizer.encode_batch(texts)]
    inputs = dict(zip(INPUTS, np.array(rows, np.int64).swapaxes(0, 1), strict=True))
    tokens = model.run(inputs)["last_hidden_state"]
    sums = (tokens * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help=f"at most {MAX_BATCH}")
    parser.add_argument("--plan", type=Path, default=Path("minilm.plan"))
    arguments = parser.parse_args()

    build_plan(arguments.plan)
    model = trt.load(arguments.plan)
    print("Running on the", "host CPU." if model.target == "host" else f"GPU ({model.target}).")

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_LENGTH)
    query = embed(model, tokenizer, [arguments.query])[0]
    scores = embed(model, tokenizer, arguments.sentences) @ query

    print(f"\n{arguments.query}")
    for score, sentence in sorted(zip(scores, arguments.sentences, strict=True), reverse=True):
        print(f"  {score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
