"""Single quantized layers against ONNX Runtime's unfused result."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import trt
from graphs import network, parse, randint, randn
from quantized import FP8, assert_within_a_step, check_layer, codes, layer, scales
from support import build, check, reference

# The types and the zero points of activations and weights.
FORMATS = {
    "int8": ((np.int8, np.int8), (0, 0)),
    "shifted": ((np.int8, np.int8), (-37, 0)),
    "uint8": ((np.uint8, np.int8), (101, 0)),
    "uint8_weights": ((np.uint8, np.uint8), (140, "each")),
    "fp8": ((FP8, FP8), (0, 0)),
}

# The image, the filter, the attributes, the result, and the steps after the bias.
CONVOLUTIONS = {
    "pointwise": ((2, 64, 9, 9), (96, 64, 1, 1), "group = 1", (2, 96, 9, 9), ["Gelu"]),
    "padded": (
        (2, 128, 9, 11),
        (64, 128, 3, 3),
        "pads = [1, 1, 1, 1]",
        (2, 64, 9, 11),
        ["residual", "Relu"],
    ),
    "strided": ((3, 32, 12, 9), (48, 32, 3, 3), "pads = [0, 1, 2, 0], strides = [2, 2]", None, []),
    "stem": (
        (2, 3, 30, 30),
        (64, 3, 7, 7),
        "pads = [3, 3, 3, 3], strides = [2, 2]",
        None,
        ["Relu"],
    ),
    "odd": ((1, 19, 7, 5), (21, 19, 3, 2), "pads = [2, 1, 2, 1], dilations = [2, 1]", None, []),
    "groups": ((2, 64, 8, 8), (64, 16, 3, 3), "pads = [1, 1, 1, 1], group = 4", None, ["Relu"]),
    "depthwise": ((2, 32, 8, 8), (32, 1, 3, 3), "pads = [1, 1, 1, 1], group = 32", None, []),
    "sequence": ((2, 32, 50), (40, 32, 5), "pads = [2, 2]", None, []),
}

# The input, the columns, and the steps after the bias.
MATMULS = {
    "tiles": ((2, 150, 384), 272, ["Gelu"]),
    "residual": ((200, 128), 128, ["residual", "Relu"]),
    "row": ((1, 512), 1000, []),
    "odd": ((67, 45), 35, []),
}


def cases(names, every_format):
    """INT8 for each of `names`, and all formats for those in `every_format`."""
    return [(n, f) for n in names for f in FORMATS if f == "int8" or n in every_format]


@pytest.mark.parametrize(("name", "form"), cases(CONVOLUTIONS, ["padded", "stem", "odd"]))
@pytest.mark.tensor_cores
def test_convolution(target, name, form):
    x, w, attributes, y, after = CONVOLUTIONS[name]
    types, zeros = FORMATS[form]
    options = {"axis": 0, "y_shape": y, "types": types, "zeros": zeros, "after": after}
    check_layer(*layer(f"Conv<{attributes}>", x, w, **options), target)


@pytest.mark.parametrize(("name", "form"), cases(MATMULS, ["tiles", "odd"]))
@pytest.mark.tensor_cores
def test_matmul(target, name, form):
    x, columns, after = MATMULS[name]
    types, zeros = FORMATS[form]
    options = {"axis": 1, "y_shape": (*x[:-1], columns), "types": types, "zeros": zeros}
    check_layer(*layer("MatMul", x, (x[-1], columns), after=after, **options), target)


def test_dynamic_rows(target):
    types, zeros = FORMATS["uint8"]
    options = {"axis": 1, "y_shape": None, "types": types, "zeros": zeros, "after": ["Relu"]}
    model, inputs = layer("MatMul", (77, 96), (96, 80), **options)
    for value in [*model.graph.input, *model.graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    check_layer(model, inputs, target, precision="fp16")


@pytest.mark.parametrize(
    ("node", "x_shape", "w_shape"),
    [
        ("ConvInteger<pads = [1, 1, 1, 1]>", (2, 160, 7, 6), (24, 160, 3, 3)),
        ("MatMulInteger", (3, 33, 1100), (1100, 40)),
    ],
)
@pytest.mark.tensor_cores
def test_integer_sums_are_exact(target, node, x_shape, w_shape):
    """Most sums are beyond FP32's 24 bits."""
    inputs = {"x": randint(200, 256, *x_shape).astype(np.uint8)}
    constants = {"w": randint(100, 256, *w_shape).astype(np.uint8), "z": np.uint8(3)}
    check(network(f"y = {node}(x, w, z, z)", inputs, **constants), inputs, target)


@pytest.mark.parametrize(
    ("node", "x_shape", "w_shape"),
    [
        (
            "QLinearConv<pads = [1, 1, 1, 1]>(x, s, z, w, ws, wz, s, z, b)",
            (2, 32, 7, 6),
            (24, 32, 3, 3),
        ),
        ("QLinearMatMul(x, s, z, w, ws, wz, s, z)", (70, 288), (288, 24)),
    ],
)
def test_qlinear(target, node, x_shape, w_shape):
    inputs = {"x": codes(np.uint8, *x_shape)}
    constants = {"s": 0.02, "z": np.uint8(117), "b": randint(-9999, 9999, 24).astype(np.int32)}
    # Without VNNI, ONNX Runtime's sums of unsigned by signed bytes saturate.
    constants |= {"w": codes(np.uint8, *w_shape), "ws": scales(4e-4, 24)}
    model = network(f"y = {node}", inputs, wz=np.full(24, 128, np.uint8), **constants)
    assert_within_a_step(build(model, target).run(inputs)["y"], reference(model, inputs)["y"])


def test_rounds_to_even_and_saturates(target):
    x = np.array([-1e9, -64.25, -1.25, -0.25, 0.25, 0.75, 1.25, 63.75, np.inf], np.float32)
    model = network("y = QuantizeLinear(x, s, z)", {"x": x}, s=0.5, z=np.int8(0))
    assert build(model, target).run({"x": x})["y"].tolist() == [
        -128,
        -128,
        -2,
        0,
        0,
        2,
        2,
        127,
        127,
    ]


@pytest.mark.parametrize(
    ("dtype", "rows", "depth", "columns", "block", "shifted"),
    [
        (ml_dtypes.int4, 1, 1024, 264, 128, False),
        (ml_dtypes.uint4, 5, 256, 96, 32, True),
        (ml_dtypes.int4, 130, 256, 64, 64, False),
        (ml_dtypes.int4, 3, 100, 37, 32, False),
        (np.int8, 2, 512, 72, 512, False),
    ],
)
@pytest.mark.tensor_cores
def test_weights_in_blocks(target, dtype, rows, depth, columns, block, shifted):
    inputs, blocks = {"x": randn(rows, depth)}, -(-depth // block)
    body = f"""wf = DequantizeLinear<axis = 0, block_size = {block}>(w, s{", z" * shifted})
               y = MatMul(x, wf)"""
    constants = {"w": codes(dtype, depth, columns), "z": codes(dtype, blocks, columns)}
    model = network(body, inputs, opset=21, s=scales(0.01, blocks, columns), **constants)
    check(model, inputs, target, "fp16")


def contrib(text, **constants):
    model = parse(text, opset=21, **constants)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


@pytest.mark.parametrize(
    ("bits", "rows", "depth", "columns", "block", "zero"),
    [
        (4, 1, 1024, 200, 128, None),
        (4, 7, 96, 40, 32, "packed"),
        (4, 2, 70, 9, 16, "float"),
        (8, 3, 256, 48, 64, None),
        (8, 70, 128, 24, 32, "packed"),
    ],
)
def test_matmul_nbits(target, bits, rows, depth, columns, block, zero):
    blocks = -(-depth // block)
    constants = {
        "w": codes(np.uint8, columns, blocks, block * bits // 8),
        # ONNX Runtime's quantizer gives blocks negative scales too.
        "s": randn(columns, blocks) / 100,
        "b": randn(columns),
    }
    if zero:
        packed = codes(np.uint8, columns, -(-blocks * bits // 8))
        constants["z"] = packed if zero == "packed" else 8 + randn(columns, blocks)
    attributes = f"K = {depth}, N = {columns}, bits = {bits}, block_size = {block}"
    operands = 'x, w, s, z, "", b' if zero else 'x, w, s, "", "", b'
    model = contrib(
        f"""(float[1, {rows}, {depth}] x) => (float[1, {rows}, {columns}] y)
            {{ y = com.microsoft.MatMulNBits<{attributes}>({operands}) }}""",
        **constants,
    )
    check(model, {"x": randn(1, rows, depth)}, target, "fp16")


@pytest.mark.parametrize(
    ("dtype", "shifted", "axis"),
    [
        (np.uint8, False, 1),
        (np.uint8, True, 1),
        (ml_dtypes.int4, False, 1),
        (ml_dtypes.uint4, True, 0),
    ],
)
def test_gather_block_quantized(target, dtype, shifted, axis):
    per_block, is_packed = [(2, 48), (32, 3)][axis], dtype is np.uint8
    constants = {"w": codes(dtype, 32, 24 if is_packed else 48), "s": scales(0.1, *per_block)}
    if shifted:
        constants["z"] = codes(dtype, 32, 2) if is_packed else codes(dtype, *per_block)
    node = (
        f"GatherBlockQuantized<block_size = 16, quantize_axis = {axis}>(w, i, s{', z' * shifted})"
    )
    model = contrib(
        f"(int64[2, 5] i) => (float[2, 5, 48] y) {{ y = com.microsoft.{node} }}", **constants
    )
    check(model, {"i": randint(-32, 32, 2, 5)}, target)


def run_model_optimizers(body, x, target, **constants):
    kind = f"float{list(x.shape)}"
    model = parse(f"({kind} x) => ({kind} y) {{ {body} }}", opset=23, **constants)
    model.opset_import.append(helper.make_opsetid("trt", 1))
    return build(model, target).run({"x": x})["y"]


def test_model_optimizers_mx_operators(target):
    x = randn(3, 64) * np.float32([[1e-3], [1], [1e4]])
    blocks = x.reshape(3, 2, 32)
    powers = np.ceil(np.log2(abs(blocks).max(2, keepdims=True) / 448))
    codes = (blocks / 2**powers).astype(FP8)
    expected = (np.float32(codes) * 2**powers).reshape(x.shape)
    dequantize = (
        "y = trt.TRT_MXFP8DequantizeLinear<axis = -1, block_size = 32, output_dtype = 1>(q, s)"
    )
    quantize = (
        "q, s = trt.TRT_MXFP8DynamicQuantize<axis = -1, block_size = 32, output_dtype = 17>(x)"
    )
    np.testing.assert_array_equal(
        run_model_optimizers(f"{quantize} {dequantize}", x, target), expected
    )
    stored = {"q": codes.reshape(x.shape), "s": np.uint8(powers[..., 0] + 127)}
    np.testing.assert_array_equal(run_model_optimizers(dequantize, x, target, **stored), expected)


def test_model_optimizers_fp4_operators(target):
    body = """q, s = trt.TRT_FP4DynamicQuantize<axis = -1, block_size = 16>(x, outer)
              t = DequantizeLinear(s, outer)
              y = DequantizeLinear<axis = -1, block_size = 16>(q, t)"""
    x, outer = randn(3, 64), np.float32(1 / 512)
    blocks = x.reshape(3, 4, 16)
    steps = np.float32((abs(blocks).max(2, keepdims=True) / 6 / outer).astype(FP8)) * outer
    expected = np.float32((blocks / steps).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)) * steps
    np.testing.assert_array_equal(
        run_model_optimizers(body, x, target, outer=outer), expected.reshape(x.shape)
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_blocks_follow_from_the_shape_of_the_scales(axis, target):
    body = "q = trt.TRT_INT4QuantizeLinear(x, s)  y = trt.TRT_INT4DequantizeLinear(q, s)"
    x, s = randn(6, 64), 0.1 + abs(randn(*[(2, 64), (6, 4)][axis]))
    steps = s.repeat(x.shape[axis] // s.shape[axis], axis)
    expected = np.rint(x / steps).clip(-8, 7) * steps
    np.testing.assert_array_equal(run_model_optimizers(body, x, target, s=s), expected)


def test_blocks_along_two_axes(target):
    dequantize = "y = trt.TRT_BlockDequantize<block_shape = [4, 32]>(q, s)"
    x = randn(8, 64)
    s = abs(x.reshape(2, 4, 2, 32)).max((1, 3)) / np.float32(448)
    steps = s.repeat(4, 0).repeat(32, 1)
    expected = np.float32((x / steps).clip(-448, 448).astype(FP8)) * steps
    body = "q, s = trt.TRT_DynamicQuantize<block_shape = [4, 32], output_type = 17>(x)"
    np.testing.assert_array_equal(run_model_optimizers(f"{body} {dequantize}", x, target), expected)
    # The last block of rows is short.
    body = "q = trt.TRT_BlockQuantize<block_shape = [4, 32]>(x, s)"
    y = run_model_optimizers(f"{body} {dequantize}", x[:6], target, s=s)
    np.testing.assert_array_equal(y, expected[:6])


def test_model_optimizers_fp8_operators(target):
    text = """(float[3, 50] x) => (float[3, 50] y)
              { q = trt.TRT_FP8QuantizeLinear(x, s)  y = trt.TRT_FP8DequantizeLinear(q, s) }"""
    model, x = parse(text, opset=17, s=1 / 256), randn(3, 50)
    model.opset_import.append(helper.make_opsetid("trt", 1))
    expected = np.clip(x * 256, -448, 448).astype(FP8).astype(np.float32) / 256
    np.testing.assert_array_equal(build(model, target).run({"x": x})["y"], expected)


@pytest.mark.parametrize(
    ("attributes", "scale", "message"),
    [
        ("axis = 1", np.float32([1, 1, -np.inf, 1]), "finite scale, got -Inf at index 2"),
        ("axis = 1", np.float32(np.nan), "finite scale, got NaN"),
        ("axis = 0, block_size = 3", np.full((2, 4), np.inf, np.float32), "finite scale, got .Inf"),
        ("axis = 2", scales(1, 4), "axis"),
        ("axis = 0", scales(1, 4), "a scale for each of the 6 elements along axis 0, got 4"),
        ("axis = 0, block_size = 2", scales(1, 2, 4), "scale of shape .3, 4. for blocks of .2, 1."),
        ("axis = 0, block_size = -3", scales(1, 2, 4), "positive block size, got -3"),
    ],
)
def test_bad_parameters(attributes, scale, message):
    text = f"(int8[6, 4] x) => (float[6, 4] y) {{ y = DequantizeLinear<{attributes}>(x, s) }}"
    with pytest.raises(trt.Error, match=f"DequantizeLinear.*{message}"):
        trt.compile(parse(text, opset=21, s=scale), target="host")
