"""The plans that torch.compile keeps on disk."""

import copy

import pytest
import torch
from torch import nn

from eager import assert_same, compiled, perceptron
from trt._dynamo import cache, plans


def test_cache_on_disk(builds, tmp_path):
    model, x = perceptron("cpu"), torch.randn(4, 16)

    def run_afresh():
        torch.compiler.reset()
        plans._models.clear()
        fast = compiled(copy.deepcopy(model), freeze=True, cache_weights=True)
        assert_same(fast(x), model(x))

    run_afresh()
    run_afresh()
    assert len(builds) == 1
    model[0].bias.add_(1)
    run_afresh()
    assert len(builds) == 2

    for entry in (tmp_path / "trt/torch").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    run_afresh()
    assert len(builds) == 3


def test_cache_drops_what_has_gone_unused(monkeypatch, tmp_path):
    monkeypatch.setenv("TRT_CACHE_MIB", "1")
    for age, name in enumerate("ab"):
        cache.write(name, bytes(400_000))
        cache.os.utime(tmp_path / "trt/torch" / name, (age, age))
    cache.read("a")
    cache.write("c", bytes(400_000))
    cache.write("d", bytes(2_000_000))
    assert [name for name in "abcd" if cache.read(name)] == ["a", "c"]


@pytest.mark.parametrize("cache_weights", [False, True])
def test_cache_is_private_and_holds_weights_only_if_asked(tmp_path, cache_weights):
    folder = tmp_path / "trt/torch"
    folder.mkdir(parents=True)
    (folder / "old").write_text("a plan that release 0.1 has left")
    for path in folder.parent, folder, folder / "old":
        path.chmod(0o755)
    model, x = nn.LayerNorm(256), torch.randn(4, 256)
    model.weight.normal_()
    assert_same(compiled(model, freeze=True, cache_weights=cache_weights)(x), model(x))
    assert_same(compiled(model)(x), model(x))

    entries = list(folder.iterdir())
    assert not any(path.stat().st_mode & 0o77 for path in [folder.parent, folder, *entries])
    secret = model.weight.numpy().tobytes()
    assert any(secret in entry.read_bytes() for entry in entries) == cache_weights


@pytest.mark.parametrize("switch", ["option", "environment", "pytorch"])
def test_cache_can_be_switched_off(monkeypatch, tmp_path, switch):
    monkeypatch.setenv("TRT_CACHE_MIB", "0" if switch == "environment" else "")
    model, x = perceptron("cpu"), torch.randn(4, 16)
    with torch.compiler.config.patch(force_disable_caches=switch == "pytorch"):
        assert_same(compiled(model, cache=switch != "option", cache_weights=True)(x), model(x))
    assert not (tmp_path / "trt").exists()


def test_cache_tells_plans_without_tf32_apart(builds, monkeypatch):
    x = torch.randn(8, 8)
    for value, count in ("", 1), ("0", 2), ("1", 2):
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", value)
        torch.compiler.reset()
        assert_same(compiled(lambda x: x @ x, tf32=True)(x), x @ x)
        assert len(builds) == count
