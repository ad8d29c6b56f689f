"""Attention, spelled as PyTorch's exporters spell it."""

import numpy as np
import pytest

import trt
from graphs import network, randn, weights
from support import check, gemm_schedule

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

LOWEST = np.finfo(np.float32).min
HEADS = 2

# How the scores `s` become the probabilities `p`.
MASKINGS = {
    "none": "p = Softmax(s)",
    "added": "m = Add(s, mask)  p = Softmax(m)",
    "guarded": """bias = Where(mask, zero, minus_infinity)  m = Add(s, bias)  e = Softmax(m)
                  nan = IsNaN(e)  p = Where(nan, zero, e)""",
    "selected": "m = Where(mask, s, lowest)  p = Softmax(m)",
}


def attention(inputs, masking, dims=None):
    """Attention over [batch, length, heads * size], with its heads split and merged."""
    size = inputs["q"].shape[-1] // HEADS
    body = f"""q4 = Reshape(q, split)  qh = Transpose<perm = [0, 2, 1, 3]>(q4)
               k4 = Reshape(k, split)  kh = Transpose<perm = [0, 2, 3, 1]>(k4)
               v4 = Reshape(v, split)  vh = Transpose<perm = [0, 2, 1, 3]>(v4)
               qs = Mul(qh, scale)  ks = Mul(kh, scale)  s = MatMul(qs, ks)
               {MASKINGS[masking]}
               o = MatMul(p, vh)  t = Transpose<perm = [0, 2, 1, 3]>(o)  y = Reshape(t, merge)"""
    constants = {"split": [0, 0, HEADS, size], "merge": [0, 0, -1], "scale": size**-0.25}
    constants |= {"zero": 0.0, "minus_infinity": -np.inf, "lowest": LOWEST}
    return network(body, inputs, dims=dims, **constants)


def operands(batch, queries, keys, size):
    lengths = {"q": queries, "k": keys, "v": keys}
    return {name: randn(batch, length, HEADS * size) for name, length in lengths.items()}


def padding_mask(batch, keys):
    kept = np.arange(keys) < np.linspace(keys, 1, batch)[:, None]
    return np.where(kept, 0, LOWEST).astype(np.float32).reshape(batch, 1, 1, keys)


@pytest.mark.parametrize(
    ("queries", "keys", "size", "precision"),
    [
        (128, 128, 64, "fp16"),
        (197, 197, 64, "fp16"),
        (7, 7, 32, "fp16"),
        (130, 300, 128, "fp16"),
        (1, 77, 64, "fp16"),
        (50, 50, 20, "fp16"),
        (65, 65, 64, "bf16"),
        (65, 65, 32, "tf32"),
        (33, 33, 32, "fp32"),
    ],
)
def test_sizes(target, queries, keys, size, precision):
    inputs = operands(2, queries, keys, size)
    schedule = "attention" if precision in ("fp16", "bf16") else gemm_schedule(precision)
    check(attention(inputs, "none"), inputs, target, precision, schedule=schedule)


@pytest.mark.parametrize(
    "offsets",
    [
        np.linspace(0, 8, 900),
        np.linspace(0, 120, 900),
        np.linspace(0, -120, 900),
        np.repeat([0, 10, 10.5, 21, 0, 60], 150),
        np.repeat([-300, -290, 0], 300),
    ],
    ids=["creeping", "rising", "falling", "jumping", "far below zero"],
)
def test_scores_that_outgrow_the_first_keys(target, offsets):
    """Weights are relative to an earlier maximum until they would overflow."""
    inputs = {"q": randn(1, 2, 70, 64) / 4, "k": randn(1, 2, 64, 900), "v": randn(1, 2, 900, 64)}
    inputs["q"][..., 0] = np.arange(70) % 3 / 2
    inputs["k"][:, :, 0] = offsets
    inputs = {name: x.astype(np.float16).astype(np.float32) for name, x in inputs.items()}
    model = network("s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", inputs)
    # The host would store the scores, whose size leaves FP16 too few digits.
    check(model, inputs, target, "fp32" if target == "host" else "fp16", schedule="attention")


@pytest.mark.parametrize("pick", ["Gather<axis = 1>(z, first)", "Slice(z, last, end, axis)"])
def test_only_one_token_is_used(target, pick):
    runs = [{"x": randn(2, length, 64)} for length in (1, 90, 200)]
    body = f"""q = MatMul(x, wq)  k = MatMul(x, wk)  t = Transpose<perm = [0, 2, 1]>(k)
               s = MatMul(q, t)  p = Softmax(s)  o = MatMul(p, x)  h = Add(x, o)
               n = LayerNormalization(h, gain)  m = MatMul(n, wk)  z = Add(h, m)  y = {pick}"""
    constants = {name: weights(64, 64, fan_in=256) for name in ("wq", "wk")}
    constants |= {"gain": randn(64), "first": 0, "last": [-1], "end": [1 << 30], "axis": [1]}
    model = network(body, runs[0], {"x": (2, "S", 64)}, **constants)
    shapes = {"x": tuple(run["x"].shape for run in runs)}
    check(model, runs, target, "fp16", shapes, schedule="skinny_gemm")


@pytest.mark.parametrize(
    ("queries", "depth", "channels"),
    [(200, 512, 512), (3, 576, 512), (70, 704, 300), (130, 64, 520), (9000, 320, 320)],
)
def test_wide_heads(target, queries, depth, channels):
    """The channels of the output are cut into tiles. Only Hopper has room for such keys."""
    inputs = {
        "q": randn(1, 2, queries, depth) / depth**0.5,
        "k": randn(1, 1, depth, 150),
        "v": randn(1, 1, 150, channels),
    }
    model = network("s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", inputs)
    is_fused = target == "sm_90" or depth <= 256
    check(model, inputs, target, "fp16", schedule="attention" if is_fused else "reduction")


def test_many_tiles_of_queries(target):
    """On sm_90, these take four warpgroups."""
    inputs = {
        "q": randn(4, 8, 1024, 40) / 4,
        "k": randn(4, 8, 40, 1024),
        "v": randn(4, 8, 1024, 40),
    }
    model = network("s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", inputs)
    if target == "host":
        pytest.skip("the host has no tiles")
    check(model, inputs, target, "fp16", schedule="attention")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_padding_mask(target, precision):
    inputs = operands(3, 150, 150, 64) | {"mask": padding_mask(3, 150)}
    schedule = "window" if precision == "fp32" else "attention"
    check(attention(inputs, "added"), inputs, target, precision, schedule=schedule)


def test_bias_for_each_head(target):
    inputs = operands(2, 70, 70, 32) | {"mask": randn(1, HEADS, 70, 70)}
    check(attention(inputs, "added"), inputs, target, "fp16", schedule="attention")


@pytest.mark.parametrize("masking", ["guarded", "selected"])
def test_masked_blocks_and_rows(target, masking):
    """Late rows see none of the first keys, and one row sees no key at all."""
    mask = np.triu(np.ones((1, 1, 200, 200), bool))
    mask[..., 5, :] = False
    inputs = operands(2, 200, 200, 64) | {"mask": mask}
    check(attention(inputs, masking), inputs, target, "fp16", schedule="attention")


def test_dynamic_batch_and_length(target):
    runs = [
        operands(batch, length, length, 64) | {"mask": padding_mask(batch, length)}
        for batch, length in [(1, 1), (2, 64), (3, 141)]
    ]
    dims = dict.fromkeys("qkv", ("B", "S", HEADS * 64)) | {"mask": ("B", 1, 1, "S")}
    shapes = {name: tuple(run[name].shape for run in runs) for name in dims}
    check(attention(runs[0], "added", dims), runs, target, "fp16", shapes, schedule="attention")


@pytest.mark.parametrize(("queries", "keys", "size"), [(1, 1024, 64), (5, 2500, 128)])
def test_few_queries_and_many_keys(target, queries, keys, size):
    inputs = operands(2, queries, keys, size)
    check(attention(inputs, "none"), inputs, target, "fp16", schedule="attention")


def test_cache_of_any_length(target):
    runs = [operands(2, 1, keys, 64) | {"mask": padding_mask(2, keys)} for keys in (1, 900, 2001)]
    dims = dict.fromkeys("kv", (2, "S", HEADS * 64)) | {"mask": (2, 1, 1, "S")}
    shapes = {name: tuple(run[name].shape for run in runs) for name in dims}
    check(attention(runs[0], "added", dims), runs, target, "fp16", shapes, schedule="attention")


def grouped_attention(runs, group, dims=None):
    """`group` heads of the queries share each of two heads of keys."""
    body = """k5 = Expand(k, repeats)  k4 = Reshape(k5, heads)  v5 = Expand(v, repeats)
              v4 = Reshape(v5, heads)  kt = Transpose<perm = [0, 1, 3, 2]>(k4)  s = MatMul(q, kt)
              t = Mul(s, scale)  m = Add(t, mask)  p = Softmax(m)  y = MatMul(p, v4)"""
    constants = {"repeats": [1, 1, group, 1, 1], "heads": [2, 2 * group, -1, 64], "scale": 0.125}
    return network(body, runs[0], dims, **constants)


def grouped_operands(group, queries, keys):
    return {"q": randn(2, 2 * group, queries, 64)} | {x: randn(2, 2, 1, keys, 64) for x in "kv"}


def check_packed(model, inputs, target, heads, shapes=None):
    layers = trt.compile(model, target, "fp16", shapes=shapes).layers
    assert target == "host" or any(f"heads = {heads}" in each for _, each in layers)
    check(model, inputs, target, "fp16", shapes, schedule="attention")


@pytest.mark.parametrize(
    ("group", "packed", "queries", "mask_heads"),
    [(3, 3, 1, 1), (3, 3, 1, 6), (7, 7, 2, 14), (4, 4, 37, 8), (20, 10, 5, 1)],
)
def test_few_queries_and_grouped_heads(target, group, packed, queries, mask_heads):
    inputs = grouped_operands(group, queries, 700) | {"mask": randn(2, mask_heads, queries, 700)}
    model = grouped_attention([inputs], group)
    check_packed(model, inputs, target, packed)


@pytest.mark.parametrize("group", [3, 4])
def test_grouped_heads_in_steps_and_prompts(target, group):
    runs = []
    for queries, keys in (1, 1), (1, 1000), (3, 1300), (6, 1300), (30, 90), (300, 1300):
        mask = np.triu(np.full((2, 1, queries, keys), LOWEST), keys - queries + 1)
        mask[1, ..., : keys // 3] = LOWEST
        runs.append(grouped_operands(group, queries, keys) | {"mask": mask})
    dims = {"q": (2, 2 * group, "N", 64), "mask": (2, 1, "N", "T")}
    dims |= dict.fromkeys("kv", (2, 2, 1, "T", 64))
    shapes = {name: tuple(runs[i][name].shape for i in (0, 1, -1)) for name in dims}
    model = grouped_attention(runs, group, dims)
    check_packed(model, runs, target, group, shapes)


@pytest.mark.parametrize(("factor", "schedule"), [(1e-25, "attention"), (1e12, None)])
def test_scales_near_the_ends_of_fp32(target, factor, schedule):
    inputs = {name: randn(1, 2, 40, 32) / np.float32(max(2 * factor, 1)) for name in "qk"}
    inputs |= {"v": randn(1, 2, 40, 32), "mask": randn(1, 1, 1, 40)}
    body = """t = Transpose<perm = [0, 1, 3, 2]>(k)  r = MatMul(q, t)  a = Mul(r, factor)
              s = Mul(a, factor)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, v)"""
    precision = "fp16" if schedule else "bf16"
    check(network(body, inputs, factor=factor), inputs, target, precision, schedule=schedule)
