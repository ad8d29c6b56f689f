"""Each test of the backend starts with nothing compiled, and records no gradients."""

import pytest
import torch

import trt
from trt._dynamo import cache, plans


@pytest.fixture(autouse=True)
def _fresh(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "_root", lambda: tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.compiler.reset()
    plans._models.clear()
    with torch.no_grad():
        yield


@pytest.fixture
def builds(monkeypatch):
    """Grows by one for each plan that is built."""
    calls, build = [], trt.compile

    def count(*args, **options):
        calls.append(args)
        return build(*args, **options)

    monkeypatch.setattr(trt._compile, "compile", count)
    return calls
