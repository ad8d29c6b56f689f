"""Helpers that compare torch.compile(backend="trt") with eager mode."""

import torch
from torch import nn

from support import BOUNDS, assert_close


def compiled(function, dynamic=None, **options):
    options = {"fallback": False, "tf32": False} | options
    return torch.compile(function, backend="trt", dynamic=dynamic, options=options)


def assert_same(actual, expected, precision="fp32"):
    assert actual.dtype == expected.dtype
    assert actual.device == expected.device
    arrays = (tensor.detach().cpu().double().numpy() for tensor in (actual, expected))
    assert_close(*arrays, BOUNDS[precision])


def perceptron(device):
    return nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.ReLU()).to(device).eval()
