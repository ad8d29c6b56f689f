"""A GEMM whose epilogue rotates its queries and keys, and writes the new rows of the caches."""

import numpy as np
import pytest
from onnx import numpy_helper, printer

import trt
from graphs import network, randint, randn, weights
from support import BOUNDS, assert_close, build, check, reference

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

WIDTH, HEADS, KEY_HEADS, SIZE = 256, 4, 2, 64
ROTATIONS = {
    "none": "{x}_turned = Identity({x})",
    "spelled out": """
        {x}_low, {x}_high = Split<axis = 3, num_outputs = 2>({x})
        {x}_negated = Neg({x}_high)
        {x}_swapped = Concat<axis = 3>({x}_negated, {x}_low)
        {x}_first = Mul({x}, cos)
        {x}_second = Mul({x}_swapped, sin)
        {x}_turned = Add({x}_first, {x}_second)""",
    "operator": "{x}_turned = RotaryEmbedding({x}, cosines, sines, positions)",
    "partial": """
        {x}_turned = RotaryEmbedding<rotary_embedding_dim = 32>({x}, few, few, positions)""",
    "interleaved": """
        {x}_turned = RotaryEmbedding<interleaved = 1>({x}, cosines, sines, positions)""",
}
CACHES = ["present_k", "present_v"]


def make_inputs(batch, tokens, past):
    return {
        "x": randn(batch, tokens, WIDTH),
        "cos": randn(1, 1, tokens, SIZE),
        "sin": randn(1, 1, tokens, SIZE),
        "positions": randint(0, 300, batch, tokens),
        "past_k": randn(batch, KEY_HEADS, past, SIZE),
        "past_v": randn(batch, KEY_HEADS, past, SIZE),
    }


def make_layer(rotation, is_quantized):
    body, constants = "", {"heads": np.array([0, 0, -1, SIZE]), "few": randn(300, 16)}
    constants |= {"cosines": randn(300, SIZE // 2), "sines": randn(300, SIZE // 2)}
    for x, heads in ("q", HEADS), ("k", KEY_HEADS), ("v", KEY_HEADS):
        constants[f"{x}_bias"] = randn(heads * SIZE)
        if is_quantized:
            body += f"{x}_weights = DequantizeLinear<axis = 1>({x}_codes, {x}_scales)"
            constants[f"{x}_codes"] = randint(-127, 128, WIDTH, heads * SIZE).astype(np.int8)
            constants[f"{x}_scales"] = (1 + np.abs(randn(heads * SIZE))) / 2000
        else:
            constants[f"{x}_weights"] = weights(WIDTH, heads * SIZE, fan_in=WIDTH)
        body += f"""
            {x}_product = MatMul(x, {x}_weights)
            {x}_sum = Add({x}_product, {x}_bias)
            {x}_heads = Reshape({x}_sum, heads)
            {x} = Transpose<perm = [0, 2, 1, 3]>({x}_heads)
        """
    body += "".join(ROTATIONS[rotation].format(x=x) + "\n" for x in "qk")
    body += """
        present_k = Concat<axis = 2>(past_k, k_turned)
        present_v = Concat<axis = 2>(past_v, v)
    """
    table, past = (1, 1, "S", SIZE), ("B", KEY_HEADS, "P", SIZE)
    dims = {"x": ("B", "S", WIDTH), "cos": table, "sin": table, "positions": ("B", "S")}
    dims |= {"past_k": past, "past_v": past}
    return network(body, make_inputs(2, 3, 4), dims, ["q_turned", *CACHES], 23, **constants)


@pytest.mark.parametrize(
    ("rotation", "is_quantized"), [*((name, False) for name in ROTATIONS), ("spelled out", True)]
)
def test_prompts_and_steps(target, rotation, is_quantized):
    layer = make_layer(rotation, is_quantized)
    bounds = [make_inputs(*sizes) for sizes in [(1, 1, 0), (1, 1, 100), (3, 300, 1000)]]
    shapes = {name: [inputs[name].shape for inputs in bounds] for name in bounds[0]}
    model = build(layer, target, "gemm", precision="fp16", shapes=shapes)
    past = [randn(3, KEY_HEADS, 0, SIZE)] * 2
    for tokens in 7, 1, 1, 2, 40, 300, 1, 1:
        inputs = make_inputs(3, tokens, 0)
        before = [x.numpy() if isinstance(x, trt.DeviceArray) else x for x in past]
        expected = reference(layer, inputs | {"past_k": before[0], "past_v": before[1]})
        actual = model.run(inputs | {"past_k": past[0], "past_v": past[1]}, keep=CACHES)
        past = [actual[name] for name in CACHES]
        assert_close(actual["q_turned"], expected["q_turned"], BOUNDS["fp16"])
        for name, old, new in zip(CACHES, before, past, strict=True):
            kept, added = np.split(new.numpy(), [old.shape[2]], 2)
            np.testing.assert_array_equal(kept, old)
            assert_close(added, expected[name][:, :, old.shape[2] :], BOUNDS["fp16"], name)


@pytest.mark.parametrize(("rotation", "tables"), [("none", 0), ("spelled out", 0), ("operator", 2)])
def test_the_gemm_computes_all_new_rows(rotation, tables):
    model = trt.compile(make_layer(rotation, is_quantized=False), "sm_90", "fp16")
    # One narrows the input, and two copy the old rows if those do not stay in place.
    assert sum(schedule.startswith("map") for _, schedule in model.layers) == 3 + tables


@pytest.mark.parametrize(("groups", "queries"), [(1, 14), (2, 6), (8, 1)])
@pytest.mark.parametrize("rotation", ["none", "spelled out"])
def test_one_projection_in_groups_of_heads(target, groups, queries, rotation):
    """Falcon's layout, where a wide tile holds both a key and a value for each thread."""
    size = 8 if target == "host" else SIZE
    body = """p = MatMul(x, w)  h = Reshape(p, grouped)  q, k5, v5 = Split<axis = 3>(h, parts)
              k4 = Reshape(k5, heads)  k = Transpose<perm = [0, 2, 1, 3]>(k4)
              v4 = Reshape(v5, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v4)"""
    body += f""" {ROTATIONS[rotation].format(x="k")}
                present_k = Concat<axis = 2>(past_k, k_turned)
                present_v = Concat<axis = 2>(past_v, v)"""
    constants = {"grouped": [0, 0, groups, -1, size], "parts": [queries, 1, 1]}
    constants |= {"heads": [0, 0, groups, size]}
    constants["w"] = weights(WIDTH, groups * (queries + 2) * size, fan_in=WIDTH)

    def make(tokens, past):
        tables = {name: randn(1, 1, tokens, size) for name in ("cos", "sin")}
        caches = {name: randn(1, groups, past, size) for name in ("past_k", "past_v")}
        return {"x": randn(1, tokens, WIDTH)} | tables | caches

    runs = [make(1, 0), make(2048, 8), make(4096, 20), make(30, 5), make(200, 5)]
    dims = {"x": (1, "S", WIDTH)} | dict.fromkeys(["cos", "sin"], (1, 1, "S", size))
    dims |= dict.fromkeys(["past_k", "past_v"], (1, groups, "P", size))
    shapes = {name: [run[name].shape for run in runs[:3]] for name in dims}
    layer = network(body, runs[0], dims, ["q", *CACHES], 23, **constants)
    check(layer, runs, target, "fp16", shapes, schedule="gemm")


@pytest.mark.parametrize("tokens", [1, 3, 40])
def test_caches_of_a_fixed_size(target, tokens):
    """With few rows, the GEMM also scatters them to the slots that an input names."""
    layer = make_layer("spelled out", is_quantized=False)
    inputs = make_inputs(2, tokens, 64)
    del inputs["positions"]
    slots = np.random.default_rng(0).permutation(64)[:tokens].reshape(1, 1, -1, 1)
    inputs["slots"] = np.broadcast_to(slots, (2, KEY_HEADS, tokens, SIZE)).copy()
    constants = {x.name: numpy_helper.to_array(x) for x in layer.graph.initializer}
    body = "\n".join(printer.to_text(node) for node in layer.graph.node[:-2])
    body += """
        present_k = ScatterElements<axis = 2>(past_k, slots, k_turned)
        present_v = ScatterElements<axis = 2>(past_v, slots, v)
    """
    model = network(body, inputs, outputs=["q_turned", *CACHES], opset=23, **constants)
    compiled = check(model, inputs, target, "fp16")
    scatters = [schedule for _, schedule in compiled.layers if schedule == "scatter"]
    assert target == "host" or len(scatters) == (2 if tokens == 40 else 0)
