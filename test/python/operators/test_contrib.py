"""ONNX Runtime's contrib operators. PyTorch stands in where its CPU provider lacks one."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import trt
from graphs import randint, randn, untyped, weights
from support import assert_close, build, check


def node(call, inputs, outputs="y", **options):
    names = ", ".join(name if name != "_" else '""' for name in outputs.split())
    kept = outputs.replace("_ ", "")
    return untyped(f"{names} = com.microsoft.{call}", inputs, kept, **options)


def agree(call, inputs, target, outputs="y", **constants):
    check(node(call, inputs, outputs, **constants), inputs, target)


def run(call, inputs, target, outputs="y"):
    return build(node(call, inputs, outputs), target, tf32=False).run(inputs)


def tensors(inputs):
    return map(torch.from_numpy, inputs.values())


@pytest.mark.parametrize(
    "call",
    ["Gelu(x)", "BiasGelu(x, b)", "FastGelu(x)", "FastGelu(x, b)", "QuickGelu<alpha = 1.2>(x)"],
)
def test_activation(call, target):
    agree(call, {"x": randn(2, 3, 8), "b": randn(8)}, target)


@pytest.mark.parametrize(
    "call",
    [
        'CDist<metric = "sqeuclidean">(x, w)',
        'CDist<metric = "euclidean">(x, w)',
        "ExpandDims(x, axis)",
        "UnfoldTensor<dim = 0, size = 3, step = 2>(x)",
        "UnfoldTensor<size = 4>(x)",
        "Pad(x, pads, value)",
        'Pad<mode = "reflect">(x, pads)',
    ],
)
def test_operators_of_other_converters(call, target):
    constants = {"axis": np.int32(-2), "pads": [1, 0, 2, 3], "value": np.float32([7])}
    agree(call, {"x": randn(8, 6)}, target, w=randn(5, 6), **constants)


def test_range_without_a_step(target):
    agree("Range(a, b)", {"a": np.array(2, np.int32), "b": np.array(9, np.int32)}, target)


def test_integers_of_16_bits_and_8(target):
    inputs = {"a": np.int16(randint(-9999, 9999, 3, 7)), "b": np.int16(randint(-9999, 9999, 7, 4))}
    agree("MatMulInteger16(a, b)", inputs, target)
    inputs = {"x": np.uint8(randint(0, 256, 2, 7, 6, 3))}
    agree(
        "NhwcMaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1]>(x)",
        inputs,
        target,
    )


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(3, 5), (1, 2)])
def test_crop_and_resize(mode, size, target):
    boxes = np.float32([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.55], [0.9, -0.3, 0.2, 1.2]])
    inputs = {"x": randn(2, 3, 7, 9), "r": boxes, "i": np.int32([1, 0, 1])}
    call = f'CropAndResize<mode = "{mode}", extrapolation_value = 5.0>(x, r, i, size)'
    agree(call, inputs, target, size=np.int32(size))


@pytest.mark.parametrize(("is_inner", "shape"), [(1, (2, 1, 1, 5)), (0, (3, 4, 5))])
def test_bias_softmax(is_inner, shape, target):
    inputs = {"x": randn(2, 3, 4, 5), "b": randn(*shape)}
    y = run(f"BiasSoftmax<axis = -1, is_inner_broadcast = {is_inner}>(x, b)", inputs, target)["y"]
    assert_close(y, sum(tensors(inputs)).softmax(-1).numpy())


def test_complex_products(target):
    inputs = {"a": randn(3, 4, 2), "b": randn(4, 2)}
    a, b = map(torch.view_as_complex, tensors(inputs))
    for call, expected in ("ComplexMul(a, b)", a * b), ("ComplexMulConj(a, b)", a * b.conj()):
        assert_close(run(call, inputs, target)["y"], torch.view_as_real(expected).numpy())


@pytest.mark.parametrize(
    ("call", "shapes", "message"),
    [
        ("CDist(a, b)", [(3, 4), (5, 1)], "rows of one length"),
        ("ComplexMul(a, b)", [(3, 2), (3, 1)], "last axis has size 2"),
        ("CropAndResize(a, b, three, size)", [(1, 1, 4, 4), (3, 5)], "four coordinates"),
        ("CropAndResize(a, b, one, size)", [(1, 1, 4, 4), (3, 4)], "a batch index for each box"),
    ],
)
def test_shapes_that_only_happen_to_broadcast(call, shapes, message):
    inputs = {"a": randn(*shapes[0]), "b": randn(*shapes[1])}
    constants = {"one": np.int32([0]), "three": np.int32([0, 0, 0]), "size": np.int32([2, 2])}
    with pytest.raises(trt.Error, match=message):
        trt.compile(node(call, inputs, **constants), "host")


def test_fused_convolution_with_channels_last(target):
    inputs = {"x": randn(2, 5, 6, 3), "w": randn(4, 1, 1, 3), "b": randn(4), "z": randn(2, 5, 6, 4)}
    x, w, b, z = tensors(inputs)
    y = run('NhwcFusedConv<activation = "Relu">(x, w, b, z)', inputs, target)["y"]
    assert_close(y, (functional.linear(x, w.flatten(1), b) + z).relu().numpy())


@pytest.mark.parametrize("both_ways", [0, 1])
def test_relative_position_bias(both_ways, target):
    from transformers.models.t5.modeling_t5 import T5Attention

    inputs = {"t": randn(32, 3), "q": np.array(200), "k": np.array(170)}
    call = f"RelativePositionBias<max_distance = 128, is_bidirectional = {both_ways}>(t, q, k)"
    distances = torch.arange(170) - torch.arange(200)[:, None]
    buckets = T5Attention._relative_position_bucket(distances, both_ways, 32, 128)
    np.testing.assert_array_equal(run(call, inputs, target)["y"], inputs["t"].T[None, :, buckets])


def test_bias_split_gelu_and_bias_add(target):
    inputs = {"x": randn(2, 3, 8), "b": randn(8)}
    x, b = tensors(inputs)
    left, right = (x + b).chunk(2, -1)
    expected = left * functional.gelu(right)
    assert_close(run("BiasSplitGelu(x, b)", inputs, target)["y"], expected.numpy())
    assert_close(run("BiasAdd(x, b, x)", inputs, target)["y"], (2 * x + b).numpy())


@pytest.mark.parametrize(
    ("attributes", "a", "b"),
    [
        ("alpha = 0.5", (2, 3, 4), (4, 5)),
        ("transA = 1, transB = 1", (2, 4, 3), (2, 5, 4)),
        ("transBatchA = 1, transBatchB = 1, transB = 1", (3, 2, 6, 4), (5, 2, 6, 4)),
        ("transA = 1", (4,), (4, 5)),
    ],
)
def test_fused_matmul(attributes, a, b, target):
    agree(f"FusedMatMul<{attributes}>(a, b)", {"a": randn(*a), "b": randn(*b)}, target)


@pytest.mark.parametrize(
    "activation",
    [
        '"Relu"',
        '"Clip", activation_params = [-0.5, 0.25]',
        '"HardSigmoid", activation_params = [0.3, 0.4]',
    ],
)
def test_fused_convolution(activation, target):
    inputs = {"x": randn(2, 3, 5, 5), "z": randn(2, 4, 5, 5)}
    call = f"FusedConv<pads = [1, 1, 1, 1], activation = {activation}>(x, w, b, z)"
    agree(call, inputs, target, w=weights(4, 3, 3, 3, fan_in=27), b=randn(4))


def test_fused_gemm(target):
    call = 'FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.2>(x, w, b)'
    agree(call, {"x": randn(3, 4)}, target, w=randn(5, 4), b=randn(5))


def test_channels_last_convolution(target):
    inputs = {"x": randn(2, 5, 6, 3), "w": randn(4, 3, 2, 3), "b": randn(4)}
    x, w, b = tensors(inputs)
    expected = functional.conv2d(x.movedim(3, 1), w.movedim(3, 1), b, 2).movedim(1, 3)
    assert_close(run("NhwcConv<strides = [2, 2]>(x, w, b)", inputs, target)["y"], expected.numpy())


@pytest.mark.parametrize("skip", [(2, 3, 5, 8), (2, 8)])
def test_skip_group_norm(skip, target):
    inputs = {"x": randn(2, 3, 5, 8), "g": randn(8), "b": randn(8), "s": randn(*skip)}
    x, g, b, s = tensors(inputs)
    total = x + (s if s.dim() == 4 else s[:, None, None]) + b
    normalized = functional.group_norm(total.movedim(3, 1), 4, g, b).movedim(1, 3)
    call = "SkipGroupNorm<groups = 4, activation = 1>(x, g, b, s, b)"
    outputs = run(call, inputs, target, "y sum")
    assert_close(outputs["y"], functional.silu(normalized).numpy())
    assert_close(outputs["sum"], total.numpy())


def test_group_norm_with_channels_first(target):
    inputs = {"x": randn(2, 8, 3, 5), "g": randn(8), "b": randn(8)}
    x, g, b = tensors(inputs)
    call = "GroupNorm<groups = 2, activation = 0, channels_last = 0>(x, g, b)"
    assert_close(run(call, inputs, target)["y"], functional.group_norm(x, 2, g, b).numpy())


@pytest.mark.parametrize(
    "call",
    ["SkipLayerNormalization(x, s, g, b, g)", "SkipSimplifiedLayerNormalization(x, s, g, b)"],
)
def test_skip_norm(call, target):
    inputs = {"x": randn(2, 3, 8), "s": randn(2, 3, 8)}
    agree(call, inputs, target, "y _ _ sum", g=randn(8), b=randn(8))


def test_embed_layer_norm(target):
    inputs = {"i": randint(0, 9, 2, 4), "s": randint(0, 2, 2, 4), "m": np.tri(2, 4, 1)}
    inputs = {name: x.astype(np.int32) for name, x in inputs.items()}
    tables = {"w": randn(9, 8), "p": randn(6, 8), "t": randn(2, 8), "g": randn(8), "b": randn(8)}
    agree("EmbedLayerNormalization(i, s, w, p, t, g, b, m)", inputs, target, "y n sum", **tables)


MASKS = {
    "ends": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 1, 0]),
    "keys": np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]]),
    "pairs": np.tile(np.tri(3, 5, 1, dtype=np.int32), (2, 1, 1)),
}


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(mask, causal, target):
    inputs = {"x": randn(2, 3, 8), "m": MASKS[mask], "past": randn(2, 2, 2, 2, 4)}
    call = f"Attention<num_heads = 2, unidirectional = {causal}>(x, w, b, m, past)"
    agree(call, inputs, target, "y present", w=weights(8, 24, fan_in=8), b=randn(24))


def test_attention_with_wider_values_and_a_bias(target):
    inputs = {"x": randn(2, 3, 8), "a": randn(1, 2, 3, 3)}
    call = (
        'Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 12], scale = 0.3>(x, w, b, "", "", a)'
    )
    agree(call, inputs, target, w=weights(8, 28, fan_in=8), b=randn(28))


def test_quantized_attention(target):
    inputs = {"x": randint(0, 256, 2, 3, 8).astype(np.uint8), "m": np.int32([3, 2])}
    constants = {"w": randint(-60, 60, 8, 24).astype(np.int8), "b": randn(24), "s": 0.01}
    call = "QAttention<num_heads = 2>(x, w, b, s, s, m, z)"
    agree(call, inputs, target, z=np.uint8(120), **constants)


@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention_with_a_past(causal, target):
    inputs = {name: randn(2, 3, 8) for name in "qkv"} | {"m": MASKS["keys"]}
    inputs |= {"a": randn(2, 1, 3, 5), "pk": randn(2, 2, 2, 4), "pv": randn(2, 2, 2, 4)}
    call = f"MultiHeadAttention<num_heads = 2, unidirectional = {causal}>(q, k, v, b, m, a, pk, pv)"
    agree(call, inputs, target, "y keys values", b=randn(24))


def test_multi_head_attention_to_a_cache(target):
    inputs = {"q": randn(2, 1, 8), "k": randn(2, 2, 5, 4), "v": randn(2, 2, 5, 4)}
    agree("MultiHeadAttention<num_heads = 2>(q, k, v)", inputs, target)


def test_one_causal_query_sees_a_cache_that_the_graph_keeps(target):
    runs = [{"q": randn(2, n, 8), "k": randn(2, 4, 8), "v": randn(2, 4, 8)} for n in (1, 4)]
    call = "MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v)"
    check(node(call, runs[0], dims={"q": (2, "S", 8)}), runs, target)


def tables(columns):
    angles = randn(16, columns)
    return {"cos": np.cos(angles), "sin": np.sin(angles)}


@pytest.mark.parametrize(
    ("attributes", "shape", "columns"),
    [
        ("interleaved = 0", (2, 3, 16), 4),
        ("interleaved = 1", (2, 2, 3, 8), 4),
        ("num_heads = 2, rotary_embedding_dim = 4", (2, 3, 16), 2),
    ],
)
@pytest.mark.parametrize("positions", [np.int64([5]), np.int64([[1, 2, 3], [9, 0, 15]])])
def test_rotary_embedding(attributes, shape, columns, positions, target):
    inputs = {"x": randn(*shape), "p": positions}
    agree(f"RotaryEmbedding<{attributes}>(x, p, cos, sin)", inputs, target, **tables(columns))


@pytest.mark.parametrize(
    ("attributes", "extra"),
    [
        ('scale = 0.2, k_quant_type = "NONE", v_quant_type = "NONE", sliding_window_cache = 0', ""),
        ("do_rotary = 1", ", cos, sin"),
        ("do_rotary = 1, rotary_interleaved = 1, softcap = 2.0", ", cos, sin"),
        ("local_window_size = 2", ""),
        ("smooth_softmax = 1", ""),
        ("local_window_size = 3", ', "", "", "", "", sinks'),
    ],
)
def test_group_query_attention_prefills_and_decodes(attributes, extra, target):
    def step(queries, past, totals):
        batch = len(totals)
        return {
            "qkv": randn(batch, queries, 8 * 16),
            "pk": randn(batch, 2, past, 16),
            "pv": randn(batch, 2, past, 16),
            "last": np.int32(totals) - 1,
            "total": np.array(max(totals), np.int32),
        }

    runs = [step(5, 0, [5, 5]), step(1, 5, [6, 4]), step(3, 4, [7]), step(1, 9, [3, 6])]
    dims = {"qkv": ("B", "S", 128), "last": ("B",)} | dict.fromkeys(["pk", "pv"], ("B", 2, "P", 16))
    call = f"""GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>
               (qkv, "", "", pk, pv, last, total{extra})"""
    model = node(call, runs[0], "y keys values", dims=dims, sinks=randn(4), **tables(8))
    check(model, runs, target)


@pytest.mark.parametrize(
    ("attributes", "queries", "added", "past", "last", "extra"),
    [
        ("causal = 0", 4, 4, 0, [3, 1], ""),
        ("causal = 1", 4, 4, 0, [3, 1], ""),
        ("do_rotary = 1", 1, 0, 4, [3, 3], ", cos, sin"),
        ("do_rotary = 1", 4, 4, 0, [3, 3], ", cos, sin, ids"),
        ("do_rotary = 1", 1, 1, 4, [4, 4], ", cos, sin, ids"),
    ],
    ids=["padding", "causal padding", "shared cache", "first positions", "later positions"],
)
def test_group_query_attention_with_separate_inputs(
    attributes, queries, added, past, last, extra, target
):
    inputs = {"q": randn(2, queries, 32), "last": np.int32(last)}
    inputs |= {name: randn(2, added, 16) for name in "kv"}
    inputs |= {name: randn(2, 1, past, 16) for name in ("pk", "pv")}
    call = f"""GroupQueryAttention<num_heads = 2, kv_num_heads = 1, {attributes}>
               (q, k, v, pk, pv, last, total{extra})"""
    constants = tables(8) | {"total": np.int32(max(last) + 1), "ids": randint(0, 9, 2, queries)}
    agree(call, inputs, target, "y keys values", **constants)


@pytest.mark.parametrize("smooth", [0, 1])
def test_group_query_attention_needs_whole_groups_of_heads(smooth):
    inputs = {"qkv": randn(1, 2, 7 * 16), "last": np.int32([1])}
    call = f"""GroupQueryAttention<num_heads = 3, kv_num_heads = 2, smooth_softmax = {smooth}>
               (qkv, "", "", "", "", last, total)"""
    with pytest.raises(trt.Error, match="expected a multiple of 2 query heads, got 3"):
        trt.compile(node(call, inputs, "y keys values", total=np.int32(2)), "host")


def test_layers_of_group_query_attention_share_their_masks():
    def count_kernels(layers):
        inputs = {"x0": randn(1, 3, 64), "last": np.int32([7]), "mask": np.ones((1, 8))}
        dims, body = {"x0": (1, "S", 64), "mask": (1, "T")}, "n = Shape<start = 1>(mask)"
        body += "  total = Cast<to = 6>(n)"
        for i in range(layers):
            inputs |= {f"{name}{i}": randn(1, 1, 5, 64) for name in ("pk", "pv")}
            dims |= {f"{name}{i}": (1, 1, f"P{i}", "D") for name in ("pk", "pv")}
            body += f"""  a{i} = Abs(x{i})  b{i} = Neg(x{i})
                x{i + 1}, k{i}, v{i} = com.microsoft.GroupQueryAttention
                <num_heads = 1, kv_num_heads = 1>(x{i}, a{i}, b{i}, pk{i}, pv{i}, last, total)"""
        outputs = " ".join([f"x{layers}", *(f"k{i} v{i}" for i in range(layers))])
        inputs |= {name: x.astype(np.float16) for name, x in inputs.items() if x.ndim > 2}
        model = trt.compile(untyped(body, inputs, outputs, dims=dims), "sm_90")
        return sum("attention" not in schedule for _, schedule in model.layers)

    # The spans of a mask alone would take five.
    assert count_kernels(3) <= count_kernels(2) + 3


def test_a_length_beyond_the_cache_is_an_error(target):
    inputs = {"q": randn(1, 1, 24), "p": randn(1, 1, 2, 8), "last": np.int32([3])}
    call = 'GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(q, "", "", p, p, last, total)'
    with pytest.raises(trt.Error, match="outside of the cache"):
        build(node(call, inputs, total=np.int32(3)), target).run(inputs)


@pytest.mark.parametrize("kind", [0, 1])
def test_levels_of_bitsandbytes(kind, target):
    w, s = randint(0, 256, 53).astype(np.uint8), randn(7)
    call = f"MatMulBnb4<K = 21, N = 5, block_size = 16, quant_type = {kind}>(x, w, s)"
    agree(call, {"x": randn(2, 3, 21)}, target, w=w, s=s)


def test_swapped_scales_of_an_integer_matmul(target):
    inputs = {"a": randint(0, 99, 4, 3).astype(np.uint8), "s": randn(4), "t": randn(1)}
    weight = randint(-60, 60, 3, 4).astype(np.int8)
    agree("MatMulIntegerToFloat(a, b, s, t)", inputs, target, b=weight)


def test_experts_with_the_shapes_of_older_files(target):
    constants = {"up": randn(4, 8, 12), "down": randn(4, 12, 8)}
    inputs = {"x": randn(6, 8), "r": randn(6, 4)}
    agree('MoE<k = 2>(x, r, up, "", down)', inputs, target, **constants)


def test_rows_of_four_bit_weights_in_activation_order(target):
    """With packed zero points, ONNX Runtime's CPU provider departs from its own definition."""
    w, z = (randint(0, 256, *shape).astype(np.uint8) for shape in [(4, 3, 8), (4, 2)])
    x, s, order = randn(3, 48), randn(4, 3), np.argsort(randn(48)).astype(np.int32) // 16
    call = "MatMulNBits<K = 48, N = 4, bits = 4, block_size = 16>(x, w, s, z, order)"
    model = build(node(call, {"x": x}, w=w, s=s, z=z, order=order), target, tf32=False)
    w, z = (np.stack([q & 15, q >> 4], -1).reshape(4, -1).astype(np.float32) for q in (w, z))
    assert_close(model.run({"x": x})["y"], x @ ((w - z[:, order]) * s[:, order]).T)


@pytest.mark.parametrize(
    ("attributes", "width"),
    [
        ('activation_type = "relu"', 12),
        ('activation_type = "gelu", normalize_routing_weights = 1', 12),
        ('activation_type = "silu"', 12),
        (
            'activation_type = "swiglu", swiglu_fusion = 1, '
            "swiglu_limit = 1.5, activation_beta = 1.0",
            24,
        ),
    ],
)
def test_mixture_of_experts(attributes, width, target):
    inputs = {"x": randn(2, 3, 8), "r": randn(6, 4)}
    constants = {
        "up": randn(4, width, 8),
        "a": randn(4, width),
        "down": randn(4, 8, 12),
        "b": randn(4, 8),
    }
    agree(f"MoE<k = 2, {attributes}>(x, r, up, a, down, b)", inputs, target, **constants)
