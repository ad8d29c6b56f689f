"""Files from other quantizers compile unedited, and give what ONNX Runtime makes of them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import trt
from graphs import network, randint, randn, weights
from support import build, check, download, precision_options, reference


def convolutional():
    """Has each operator that ONNX Runtime's quantizer replaces in an image network."""
    body = """a = Conv<pads = [1, 1, 1, 1]>(x, w0, b)  r = Relu(a)
              c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
              d = Conv<pads = [1, 1, 1, 1]>(c, w1, b)  e = Add(d, c)  f = LeakyRelu(e)
              g = Sigmoid(f)  h = Mul(f, g)  i = Concat<axis = 1>(h, c)
              j = AveragePool<kernel_shape = [2, 2]>(i)  k = GlobalAveragePool(j)
              l = Flatten(k)  m = Gemm<transB = 1>(l, w2, b)  y = Softmax(m)"""
    constants = {
        "w0": weights(32, 3, 3, 3, fan_in=27),
        "w1": weights(32, 32, 3, 3, fan_in=288),
        "w2": weights(32, 64, fan_in=64),
        "b": randn(32) / 4,
    }
    inputs = {"x": randn(4, 3, 16, 16)}
    return network(body, inputs, outputs=["m", "y"], **constants), inputs


def sequential():
    body = """a = Gather(table, ids)  b = MatMul(a, w0)  c = Add(b, bias)  d = Gelu(c)
              e = MatMul(d, w1)  f = Add(e, a)  y = LayerNormalization(f, gain)"""
    constants = {
        "table": randn(50, 64),
        "w0": weights(64, 128, fan_in=64),
        "w1": weights(128, 64, fan_in=128),
        "bias": randn(128),
        "gain": 1 + randn(64) / 8,
    }
    inputs = {"ids": randint(0, 50, 2, 24)}
    return network(body, inputs, opset=21, **constants), inputs


def recurrent():
    inputs = {"x": randn(5, 2, 16)}
    constants = {"w": weights(1, 96, 16, fan_in=16), "r": weights(1, 96, 24, fan_in=24)}
    return network("y = LSTM<hidden_size = 24>(x, w, r)", inputs, **constants), inputs


class Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def check_file(path, original, inputs, target, share=0.5):
    """A value next to a tie may round the other way, and later layers pass that on. So trt must be
    much closer to ONNX Runtime on the file than the file is to the float network."""
    exact, expected = reference(original, inputs), reference(path, inputs)
    actual = build(path, target, tf32=False).run(inputs)
    for name in expected:
        loss = distance(expected[name], exact[name])
        assert 0 < loss < 0.2, name
        assert distance(actual[name], expected[name]) <= share * loss, name


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


STATIC = {
    "signed": {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    "shifted": {},
    "unsigned": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "operators": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "weight_type": QuantType.QUInt8,
        "per_channel": True,
    },
}


@pytest.mark.parametrize("form", STATIC)
@pytest.mark.parametrize("make", [convolutional, sequential])
def test_onnx_runtime_static(target, make, form, tmp_path):
    model, inputs = make()
    path = tmp_path / "quantized.onnx"
    onnx.save(model, tmp_path / "float.onnx")
    quantization.quantize_static(tmp_path / "float.onnx", path, Reader(inputs), **STATIC[form])
    assert ("QLinearAdd" in operators(path)) == (form == "operators")
    check_file(path, model, inputs, target)


@pytest.mark.parametrize("make", [convolutional, sequential, recurrent])
def test_onnx_runtime_dynamic(target, make, tmp_path):
    model, inputs = make()
    path = tmp_path / "quantized.onnx"
    onnx.save(model, tmp_path / "float.onnx")
    quantization.quantize_dynamic(tmp_path / "float.onnx", path, weight_type=QuantType.QUInt8)
    assert operators(path) & {"DynamicQuantizeLinear", "DynamicQuantizeLSTM"}
    # An LSTM's activations stay unrounded, so only its weights' share of the loss is the same.
    check_file(path, model, inputs, target, share=1 if make is recurrent else 0.5)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ])
def test_onnx_runtime_int4(target, form, symmetric, tmp_path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model, inputs = sequential()
    kinds = ("MatMul", "Gather") if form == QuantFormat.QOperator else ("MatMul",)
    quantizer = MatMulNBitsQuantizer(
        onnx.load_from_string(model.SerializeToString()),
        block_size=32,
        is_symmetric=symmetric,
        quant_format=form,
        op_types_to_quantize=kinds,
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(tmp_path / "quantized.onnx"))
    check_file(tmp_path / "quantized.onnx", model, inputs, target, share=1e-3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_pytorch_fake_quantization(target, tmp_path):
    import torch
    from torch import nn
    from torch.ao import quantization as ao

    import networks

    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 16, 3, 8), nn.Flatten()]
    model, inputs = nn.Sequential(ao.QuantStub(), *layers, nn.Linear(1024, 40)), networks.images(2)
    original = networks.export(model.eval(), inputs, tmp_path / "float.onnx", "torchscript")
    model.qconfig = ao.QConfig(
        activation=ao.FakeQuantize.with_args(quant_min=0, quant_max=255),
        weight=ao.default_per_channel_weight_fake_quant,
    )
    model = ao.prepare_qat(model.train())
    model(inputs["x"])
    model.apply(ao.disable_observer)
    path = networks.export(model.eval(), inputs, tmp_path / "quantized.onnx", "torchscript")
    assert "QuantizeLinear" in operators(path)
    check_file(path, original, networks.to_numpy(inputs), target)


@pytest.mark.skipif(
    "TRT_TEST_MODELOPT" not in os.environ,
    reason="set TRT_TEST_MODELOPT to the Python of an environment with nvidia-modelopt[onnx]",
)
@pytest.mark.parametrize("mode", ["int8", "fp8"])
@pytest.mark.parametrize(("make", "wide"), [(convolutional, "fp16"), (sequential, "fp32")])
def test_model_optimizer(target, make, wide, mode, tmp_path):
    model, inputs = make()
    onnx.save(model, tmp_path / "float.onnx")
    np.savez(tmp_path / "data.npz", **inputs)
    command = [os.environ["TRT_TEST_MODELOPT"], "-m", "modelopt.onnx.quantization"]
    command += ["--onnx_path=float.onnx", "--output_path=quantized.onnx", f"--quantize_mode={mode}"]
    command += ["--calibration_data=data.npz", "--calibration_eps=cpu"]
    command += [f"--high_precision_dtype={wide}"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "QuantizeLinear" in operators(tmp_path / "quantized.onnx")
    # ONNX Runtime computes an FP16 file in FP32, so after a few layers the two round independently.
    share = 2**0.5 if wide == "fp16" else 0.5
    check_file(tmp_path / "quantized.onnx", model, inputs, target, share)


def test_published_quantized_minilm(target):
    """TRT_TEST_MINILM_QUANTIZED may name a local copy of the file."""
    path = os.environ.get("TRT_TEST_MINILM_QUANTIZED")
    path = Path(path) if path else download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    # "The quick brown fox jumps over the lazy dog." and "What do pandas eat?"
    fox = [101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]
    ids = np.int64([fox, [101, 2054, 2079, 25462, 2015, 4521, 1029, 102, 0, 0, 0, 0]])
    mask = np.int64(ids > 0)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}

    def embed(outputs):
        sums = (outputs["last_hidden_state"] * mask[..., None]).sum(1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    actual = embed(build(path, target).run(inputs))
    assert (actual * embed(reference(path, inputs))).sum(1).min() > 0.99


def test_published_quantized_minilm_takes_few_launches():
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    shapes = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], 3 * [(8, 128)])
    assert len(trt.compile(path, "sm_90", "fp16", shapes=shapes).layers) <= 100


@pytest.mark.kernel
def test_the_range_of_a_tensor_from_few_pieces(target):
    runs = [{"x": randn(rows, 384)} for rows in (1, 7, 1000, 1000, 3001)]
    runs[2]["x"][0, 0], runs[2]["x"][-1, -1] = -30, 20
    runs[3]["x"] = abs(runs[3]["x"]) + 1
    body = """q, scale, zero = DynamicQuantizeLinear(x)
              least = ReduceMin(x)  y = Sub(x, least)"""
    model = network(body, runs[0], {"x": ("N", 384)}, ["scale", "zero", "q", "y"])
    check(model, runs, target, shapes={"x": [(1, 384), (1000, 384), (3001, 384)]})


@pytest.mark.parametrize(("rows", "launches"), [(1024, 3), (8192, 4)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_dynamic_quantization_computes_its_scales_inside_other_kernels(precision, rows, launches):
    """One or two launches find the range, one quantizes, and the GEMM does the rest."""
    body = """q, scale, zero = DynamicQuantizeLinear(x)  both = Mul(scale, scales)
              sums = MatMulInteger(q, w, zero)  real = Cast<to = 1>(sums)  y = Mul(real, both)"""
    constants = {"w": np.ones((384, 384), np.int8), "scales": np.float32(range(1, 385)) / 1e5}
    model = network(body, {"x": randn(rows, 384)}, **constants)
    assert len(trt.compile(model, "sm_90", **precision_options(precision)).layers) == launches


@pytest.mark.kernel
@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_siblings_are_one_gemm(target, per_channel, tmp_path):
    layers = "".join(f"p{x} = MatMul(x, w{x})  {x} = Add(b{x}, p{x})  " for x in "qkv")
    body = f"{layers} t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)  e = Softmax(s)"
    constants = {f"w{x}": weights(64, 64, fan_in=64 * 4**i) for i, x in enumerate("vqk")}
    constants |= {f"b{x}": randn(64) / 4 for x in "qkv"}
    # On a grid of 255 steps, the input is quantized without ties.
    inputs = {"x": randint(-100, 156, 2, 40, 64).astype(np.float32) / 64}
    onnx.save(network(f"{body}  y = MatMul(e, v)", inputs, **constants), tmp_path / "float.onnx")
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", path, per_channel=per_channel, reduce_range=True
    )
    # The range, the quantize, the GEMM, attention and the cast of its result.
    assert target == "host" or len(trt.compile(path, target, "fp16").layers) == 5
    check(path, inputs, target, "fp16", schedule="attention")
