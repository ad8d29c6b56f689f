"""Models that PT2E and torchao have quantized, against PyTorch's results for them."""

import json
import math

import pytest
import torch
from torch import nn
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack

import trt
from support import assert_close, skip_unless_runnable


@pytest.fixture(autouse=True)
def _no_grad():
    with torch.no_grad():
        yield


def check(module, x, target, precision, bound, types, most_bytes=math.inf):
    """On a GPU, the GEMMs must multiply in `types`."""
    model = trt.compile(module, target, precision, example_inputs=x)
    layers = json.loads(model._inspector.get_engine_information(0))["Launches"]
    gemms = [layer for layer in layers if layer["Schedule"].startswith(("wgmma", "skinny"))]
    if target != "host":
        assert [layer["Precision"] for layer in gemms] == types
        assert len(bytes(model._plan)) < most_bytes
    skip_unless_runnable(target)
    (actual,) = model.run({next(iter(model.inputs)): x.numpy()}).values()
    assert_close(actual, module(x).numpy(), bound)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pt2e(target, is_dynamic):
    convolution = [] if is_dynamic else [nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()]
    module = nn.Sequential(*convolution, nn.Flatten(), nn.Linear(512, 64), nn.Linear(64, 32)).eval()
    x = torch.randn(40, 32, 4, 4)
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    observed = prepare_pt2e(torch.export.export(module, (x,)).module(), quantizer)
    observed(x)
    # A value on the edge between two steps may take either.
    check(convert_pt2e(observed), x, target, None, 2e-3, ["INT8"] * (2 if is_dynamic else 3))


@pytest.mark.parametrize(
    ("config", "multiplies_in"),
    [
        (quantization.Int8WeightOnlyConfig(), "FP16"),
        (quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)), "FP16"),
        (quantization.Int8DynamicActivationInt8WeightConfig(), "INT8"),
    ],
)
def test_torchao(target, config, multiplies_in):
    module, x = nn.Sequential(nn.Linear(1024, 1024)).eval(), torch.randn(20, 1024)
    quantization.quantize_(module, config)
    check(module, x, target, "fp16", 2e-3, [multiplies_in], most_bytes=1.4 * 1024**2)


class ScaledMatMul(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randn(64, 128).to(torch.float8_e4m3fn))
        self.register_buffer("scale", torch.tensor(0.25))

    def forward(self, x):
        scale = x.abs().amax() / 448
        codes = (x / scale).to(torch.float8_e4m3fn)
        return torch._scaled_mm(codes, self.weight.T, scale, self.scale, out_dtype=torch.float32)


def test_a_matmul_of_fp8(target):
    check(ScaledMatMul().eval(), torch.randn(48, 128), target, None, 1e-3, ["FP8"])
