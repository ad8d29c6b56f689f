"""RNN, GRU and LSTM, and whole networks with state."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import helper
from torch import nn

from graphs import parse, randn, weights
from support import BOUNDS, assert_close, build, check, reference

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(kind, attributes="", extras=(), hidden=8, layout=0):
    """A model of one layer. `extras` names the optional inputs that it has."""
    directions = 2 if "bidirectional" in attributes else 1
    width = GATES[kind] * hidden
    constants = {
        "w": weights(directions, width, 5, fan_in=5),
        "r": weights(directions, width, hidden, fan_in=hidden),
        "b": randn(directions, 2 * width),
        "p": randn(directions, 3 * hidden),
    }
    state = f"float[B, {directions}, {hidden}]" if layout else f"float[{directions}, B, {hidden}]"
    types = {"lens": "int32[B]", "h0": state, "c0": state}
    inputs = ["float[B, T, 5] x" if layout else "float[T, B, 5] x"]
    inputs += [f"{types[name]} {name}" for name in extras if name in types]
    optional = ["b", "lens", "h0"] + ["c0", "p"] * (kind == "LSTM")
    operands = ", ".join(name if name in extras else '""' for name in optional)
    outputs = ["y", "h"] + ["c"] * (kind == "LSTM")
    attributes = ", ".join(filter(None, [f"hidden_size = {hidden}, layout = {layout}", attributes]))
    text = f"""({", ".join(inputs)}) => ({", ".join(f"float[] {name}" for name in outputs)}) {{
        {", ".join(outputs)} = {kind}<{attributes}>(x, w, r, {operands}) }}"""

    def make_inputs(length, batch):
        values = {
            "lens": np.int32([length, 1, 0, length // 2][:batch]),
            "h0": randn(directions, batch, hidden),
            "c0": randn(directions, batch, hidden),
        }
        return {"x": randn(length, batch, 5)} | {n: values[n] for n in extras if n in values}

    return parse(text, **constants), [make_inputs(7, 4), make_inputs(1, 1)]


EVERYTHING = ("b", "lens", "h0")
BOTH = 'direction = "bidirectional"'
LAYERS = [
    ("RNN", "", ()),
    ("RNN", f'{BOTH}, activations = ["Relu", "Softsign"], clip = 1.5', EVERYTHING),
    ("GRU", "", ("lens",)),
    ("GRU", 'direction = "reverse", linear_before_reset = 1', EVERYTHING),
    ("GRU", f"{BOTH}, clip = 0.7", EVERYTHING),
    ("LSTM", "", ()),
    ("LSTM", BOTH, (*EVERYTHING, "c0", "p")),
    ("LSTM", 'direction = "reverse", input_forget = 1, clip = 0.9', ("b", "c0")),
    (
        "LSTM",
        """activations = ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
           activation_alpha = [0.3, 0.1, 1.5], activation_beta = [0.4, 0.8]""",
        ("b",),
    ),
]


@pytest.mark.parametrize(("kind", "attributes", "extras"), LAYERS, ids=range(len(LAYERS)))
def test_layer(target, kind, attributes, extras):
    check(*layer(kind, attributes, extras), target)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize(("kind", "hidden"), [("LSTM", 32), ("GRU", 7)])
def test_tensor_cores(target, kind, hidden, precision):
    check(*layer(kind, BOTH, EVERYTHING, hidden), target, precision)


def test_batch_first(target):
    """ONNX Runtime lacks this layout, so it gets the same weights and transposed tensors."""
    model, [inputs, _] = layer("LSTM", BOTH, ("h0", "c0"))
    expected = reference(model, inputs)
    swapped, _ = layer("LSTM", BOTH, ("h0", "c0"), layout=1)
    for target_weights, source in zip(
        swapped.graph.initializer, model.graph.initializer, strict=True
    ):
        target_weights.CopyFrom(source)
    actual = build(swapped, target, tf32=False).run(
        {n: x.swapaxes(0, 1) for n, x in inputs.items()}
    )
    assert_close(actual["y"], expected["y"].transpose(2, 0, 1, 3))
    for name in "hc":
        assert_close(actual[name], expected[name].swapaxes(0, 1))


def export(module, inputs, path, outputs, axes, dynamo=False):
    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": axes}
        torch.onnx.export(module, tuple(inputs.values()), path, dynamo=dynamo, **names)
    return path


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_bidirectional_lstm_from_pytorch(target, tmp_path, precision):
    lstm = nn.LSTM(24, 32, num_layers=2, bidirectional=True, batch_first=True).eval()
    inputs, axes = {"x": torch.randn(1, 5, 24)}, {"x": {0: "batch", 1: "length"}}
    path = export(lstm, inputs, tmp_path / "lstm.onnx", ["y", "h", "c"], axes)
    check(path, [{"x": randn(*size, 24)} for size in ((1, 1), (3, 17))], target, precision)


LAYER_COUNT, HEADS, DEPTH, VOCABULARY = 2, 2, 32, 96
CACHES = [f"{kind}{i}" for i in range(LAYER_COUNT) for kind in "kv"]


class CachedGpt2(nn.Module):
    def __init__(self):
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        sizes = {"n_layer": LAYER_COUNT, "n_head": HEADS, "n_embd": HEADS * DEPTH}
        config = GPT2Config(vocab_size=VOCABULARY, n_positions=64, initializer_range=0.15, **sizes)
        self.gpt2 = GPT2LMHeadModel(config)

    def forward(self, ids, *caches):
        from transformers import DynamicCache

        cache = DynamicCache(list(zip(caches[::2], caches[1::2], strict=True)))
        logits = self.gpt2(ids, past_key_values=cache).logits
        return logits, *(x for part in cache.layers for x in (part.keys, part.values))


def cached_inputs(batch, new, past):
    ids = np.random.RandomState(new).randint(VOCABULARY, size=(batch, new))
    return {"ids": ids} | {name: randn(batch, HEADS, past, DEPTH) for name in CACHES}


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    torch.manual_seed(0)
    inputs = {name: torch.from_numpy(x) for name, x in cached_inputs(2, 3, 4).items()}
    axes = {"ids": {0: "batch", 1: "new"}} | {name: {0: "batch", 2: "past"} for name in CACHES}
    outputs = ["logits", *(f"next_{name}" for name in CACHES)]
    path = tmp_path_factory.mktemp("gpt2") / "step.onnx"
    return onnx.load(export(CachedGpt2().eval(), inputs, path, outputs, axes))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_gpt2_with_a_cache(target, gpt2, precision):
    runs = [cached_inputs(*sizes) for sizes in ((1, 5, 0), (2, 1, 9), (3, 2, 20))]
    check(gpt2, runs, target, precision, bound=2 * BOUNDS[precision])


def greedy_decoder(step):
    """A Loop around `step`, which stops once every row has given the token `end`."""
    cache = f"float[batch, {HEADS}, past, {DEPTH}]"
    text = f"""(int64[batch, length] prompt, int64 limit, int64 end) => (int64[T, batch] tokens) {{
        rows = Shape<end = 1>(prompt)  shape = Concat<axis = 0>(rows, no_past)
        empty = ConstantOfShape(shape)
        last_ids, {", ".join(f"last_{name}" for name in CACHES)}, tokens =
            Loop(limit, yes, prompt, {", ".join("empty" for _ in CACHES)}) <body = b
            (int64 trip, bool go, int64[batch, new] ids,
             {", ".join(f"{cache} {n}" for n in CACHES)})
            => (bool more, int64[batch, 1] next_ids,
                {", ".join(f"float[] next_{name}" for name in CACHES)}, int64[batch] token) {{
            newest = Gather<axis = 1>(logits, last)  token = ArgMax<axis = 1, keepdims = 0>(newest)
            next_ids = Unsqueeze(token, second)  gaps = Sub(token, end)  distances = Abs(gaps)
            farthest = ReduceMax<keepdims = 0>(distances)  more = Cast<to = 9>(farthest) }}> }}"""
    constants = {"no_past": [HEADS, 0, DEPTH], "yes": True, "last": -1, "second": [1]}
    model = parse(text, step.opset_import[0].version, **constants)
    model.graph.initializer.extend(step.graph.initializer)
    body = model.graph.node[-1].attribute[0].g
    nodes = [*step.graph.node, *body.node]
    body.CopyFrom(helper.make_graph(nodes, "body", body.input, body.output))
    return model


def test_greedy_decoding_loop(target, gpt2):
    model = greedy_decoder(gpt2)

    def run(batch, limit, end):
        prompt = cached_inputs(batch, 4, 0)["ids"]
        return {"prompt": prompt, "limit": np.array(limit), "end": np.array(end)}

    tokens = reference(model, run(1, 12, -1))["tokens"]
    assert len(np.unique(tokens)) > 2
    check(model, [run(1, 12, -1), run(1, 40, tokens[5, 0]), run(3, 10, -1)], target)
