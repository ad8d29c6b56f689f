"""Networks with published weights. Offline, the tests that have to download them skip."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

from graphs import randint
from support import ROOT, build, download, reference

MINILM = "Xenova/all-MiniLM-L6-v2"


def test_minilm_at_three_shapes_from_one_plan(target):
    path = download(MINILM, "onnx/model.onnx")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    shapes = dict.fromkeys(names, ((1, 1), (4, 32), (8, 128)))
    model = build(path, target, tf32=False, shapes=shapes)
    for batch, length in [(1, 7), (4, 32), (3, 101)]:
        mask = np.int64(np.arange(length) < np.linspace(length, 2, batch)[:, None])
        values = [randint(1000, 30000, batch, length), mask, randint(0, 2, batch, length)]
        inputs = dict(zip(names, values, strict=True))
        expected = reference(path, inputs)["last_hidden_state"]
        actual = model.run(inputs)["last_hidden_state"]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


def test_demo_ranks_the_related_sentence_first(tmp_path):
    download(MINILM, "onnx/model.onnx")
    demo = ROOT / "examples" / "semantic_search.py"
    texts = ["What do pandas eat?", "The bus is late again.", "Bamboo is their main food."]
    command = [sys.executable, demo, f"--plan={tmp_path / 'minilm.plan'}", *texts]
    output = subprocess.check_output(command, text=True)
    assert "Running on the" in output
    assert output.index("Bamboo") < output.index("bus is late")


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_resnet18_gives_pytorchs_top_five_for_a_photo(target, precision, tmp_path):
    """TRT_TEST_RESNET18 may name a local safetensors file of the weights, in FP32 or FP16."""
    import timm
    import torch
    from PIL import Image
    from safetensors.torch import load_file
    from sklearn.datasets import load_sample_image

    import networks

    weights = os.environ.get("TRT_TEST_RESNET18")
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(
        load_file(weights or download("timm/resnet18.a1_in1k", "model.safetensors"))
    )
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = {"x": prepare(Image.fromarray(load_sample_image("china.jpg")))[None]}
    with torch.no_grad():
        expected = model(inputs["x"])[0].topk(5).indices.tolist()

    path = networks.export(model, inputs, tmp_path / "resnet18.onnx", "torchscript")
    logits = build(path, target, precision=precision).run(networks.to_numpy(inputs))["y"][0]
    assert np.argsort(-logits)[:5].tolist() == expected


@pytest.mark.parametrize(
    ("name", "first_position"),
    [("google/flan-t5-small", None), ("HuggingFaceTB/SmolLM2-135M-Instruct", 7000)],
)
def test_language_model_keeps_its_range_in_fp16(target, name, first_position, export_once):
    """T5's residual stream passes 65504, and FP16 has only every fourth position near 7000."""
    path, inputs, expected = export_once(name, first_position)
    actual = build(path, target, precision="fp16").run(inputs)["y"]
    assert np.linalg.norm(actual - expected) <= 1e-2 * np.linalg.norm(expected)


@pytest.fixture(scope="module")
def export_once(tmp_path_factory):
    """Gives a model's file, inputs for it and PyTorch's result. With positions it is a decoder."""
    import torch
    import transformers

    import networks

    class Model(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, ids, mask, positions=None):
            if positions is None:
                return self.inner(ids, mask).last_hidden_state
            return self.inner(ids, mask, position_ids=positions, use_cache=False).logits

    @functools.cache
    def export(name, first_position):
        download(name, "model.safetensors")
        kind = transformers.AutoModelForCausalLM if first_position else transformers.T5EncoderModel
        # PyTorch cannot export T5 with its fused attention.
        attention = "sdpa" if first_position else "eager"
        inner = kind.from_pretrained(name, dtype=torch.float32, attn_implementation=attention)
        model = Model(inner).eval()
        text = (
            "The house is wonderful, and the fox jumps over the dog. What is the capital of Peru?"
        )
        ids = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
        inputs = {"ids": ids, "mask": torch.ones_like(ids)}
        if first_position:
            inputs["positions"] = first_position + torch.arange(ids.shape[1])[None]
        with torch.no_grad():
            expected = model(*inputs.values()).numpy()
        path = networks.export(model, inputs, tmp_path_factory.mktemp("model") / "m.onnx", "dynamo")
        return path, networks.to_numpy(inputs), expected

    return export
