"""Attention whose masked tiles are skipped, or whose bias is computed in the kernel."""

import re

import numpy as np
import onnx
import pytest

import trt
from graphs import network, randn
from support import check, tool

pytestmark = [pytest.mark.kernel, pytest.mark.tensor_cores]

SCORES = "t = Transpose<perm = [0, 1, 3, 2]>(k)  r = MatMul(q, t)  s = Mul(r, scale)\n"
POSITIONS = """n = Shape<start = 2, end = 3>(k)  keys = Squeeze(n)  key = Range(zero, keys, one)
               o = Shape<start = 2, end = 3>(q)  queries = Squeeze(o)  past = Sub(keys, queries)
               own = Range(past, keys, one)  query = Unsqueeze(own, last)
               behind = Sub(query, key)  causal = GreaterOrEqual(behind, zero)\n"""
CONSTANTS = {"zero": 0, "one": 1, "last": [1], "scale": 0.125, "nothing": 0.0, "width": 300}
CONSTANTS |= {"lowest": np.finfo(np.float32).min, "minus_infinity": -np.inf}

# How the scores `s` become the masked ones `m`.
MASKS = {
    "causal": "b = Where(causal, nothing, minus_infinity)  m = Add(s, b)",
    "selected": "m = Where(causal, s, lowest)",
    "window": """near = Less(behind, width)  seen = And(causal, near)
                 b = Where(seen, nothing, lowest)  m = Add(s, b)""",
    "padded": "seen = And(causal, kept)  b = Where(seen, nothing, lowest)  m = Add(s, b)",
    "holed": """odd = Mod(behind, width)  open = Greater(odd, one)  seen = And(causal, open)
                b = Where(seen, nothing, lowest)  m = Add(s, b)""",
    "padding": "b = Where(kept, nothing, lowest)  m = Add(s, b)",
    "stored": "m = Add(s, bias)",
}


def make_inputs(mask, batch, heads, queries, keys):
    lengths = {"q": queries, "k": keys, "v": keys}
    inputs = {name: randn(batch, heads, length, 64) for name, length in lengths.items()}
    if mask in ("padded", "padding"):
        # Padding on the left leaves the first queries of a causal mask no key at all.
        kept = np.arange(keys) >= np.linspace(keys // 3, 0, batch)[:, None]
        inputs["kept"] = kept.reshape(batch, 1, 1, keys)
    if mask == "stored":
        blocks = np.arange(queries)[:, None] // 400 == np.arange(keys) // 400
        inputs["bias"] = np.where(blocks, randn(1, 1, queries, keys), -np.inf).astype(np.float32)
    return inputs


def masked(mask, inputs, dims=None):
    body = f"{SCORES} {POSITIONS} {MASKS[mask]}  p = Softmax(m)  y = MatMul(p, v)"
    return network(body, inputs, dims=dims, **CONSTANTS)


@pytest.mark.parametrize("mask", MASKS)
def test_masks(target, mask):
    inputs = make_inputs(mask, 2, 2, 1100, 1100)
    check(masked(mask, inputs), inputs, target, "fp16", schedule="attention")


@pytest.mark.parametrize(
    ("heads", "queries", "keys"), [(3, 300, 300), (1, 200, 1333), (24, 1024, 1024), (45, 700, 700)]
)
def test_causal_sizes(target, heads, queries, keys):
    """The last two have more tiles than an H100 has SMs, in pairs and not."""
    inputs = make_inputs("causal", 1, heads, queries, keys)
    check(masked("causal", inputs), inputs, target, "fp16", schedule="attention")


def test_dynamic_length(target):
    runs = [make_inputs("padded", *size) for size in [(1, 2, 1, 1), (2, 2, 1025, 1025)]]
    runs.append(make_inputs("padded", 2, 2, 1300, 1300))
    dims = dict.fromkeys("qkv", ("B", 2, "S", 64)) | {"kept": ("B", 1, 1, "S")}
    shapes = {name: tuple(run[name].shape for run in runs) for name in dims}
    check(masked("padded", runs[0], dims), runs, target, "fp16", shapes, schedule="attention")


def test_causal_mask_is_not_stored(tmp_path):
    length = 8192
    inputs = {name: np.zeros((1, 2, length, 64), np.float16) for name in "qkv"}
    model = network("y = Attention<is_causal = 1>(q, k, v)", inputs, opset=23)
    compiled = trt.compile(model, target="sm_90")
    compiled.save(tmp_path / "causal.plan")
    assert (tmp_path / "causal.plan").stat().st_size < length**2 / 100
    assert len(compiled.layers) == 1


@pytest.mark.parametrize(("images", "side"), [(1, 32), (30, 14)])
def test_bias_of_rows_and_columns(target, images, side):
    """As in SAM, each query has a bias for the row of a key and one for its column."""
    length = side * side
    inputs = make_inputs(None, images, 2, length, length)
    inputs |= {
        "rows": randn(images, 2, length, side, 1),
        "columns": randn(images, 2, length, 1, side),
    }
    body = f"""{SCORES} both = Add(rows, columns)  b = Reshape(both, flat)  m = Add(s, b)
               p = Softmax(m)  y = MatMul(p, v)"""
    model = network(body, inputs, scale=0.125, flat=[images, 2, length, length])
    check(model, inputs, target, "fp16", schedule="attention")


def test_mask_between_reshapes(target):
    """As in DETR, the heads have an axis of their own only while the mask is added."""
    inputs = {"q": randn(6, 90, 32) / 4, "k": randn(6, 32, 70), "v": randn(6, 70, 32)}
    inputs["mask"] = randn(2, 1, 90, 70)
    body = """s = MatMul(q, k)  four = Reshape(s, heads)  m = Add(four, mask)
              three = Reshape(m, joined)  p = Softmax(three)  y = MatMul(p, v)"""
    model = network(body, inputs, heads=[2, 3, 90, 70], joined=[6, 90, 70])
    check(model, inputs, target, "fp16", schedule="attention")


def causal_model(length, dtype="float16"):
    tensor = f"{dtype}[1, 2, {length}, 128]"
    signature = f"({tensor} q, {tensor} k, {tensor} v) => ({tensor} y)"
    body = "y = Attention<is_causal = 1>(q, k, v)"
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 23]> causal {signature} {{ {body} }}'
    )


def test_a_long_causal_mask_is_not_stored(tmp_path):
    trt.compile(causal_model(1 << 17), "sm_90", "fp16").save(tmp_path / "long.plan")
    assert (tmp_path / "long.plan").stat().st_size < 5e6


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_scale_is_not_rounded_to_16_bits(dtype, tmp_path):
    onnx.save(causal_model(64, dtype), tmp_path / "m.onnx")
    tool("trt-translate", "--import-onnx", tmp_path / "m.onnx", "-o", tmp_path / "m.mlir")
    fused = tool("trt-opt", tmp_path / "m.mlir", "--trt-simplify", "--trt-fuse=target=sm_90")
    (scale,) = re.findall(r"kernel.attention .*scale = (\S+)", fused)
    assert float(scale) == pytest.approx(128**-0.5, rel=1e-6)
