"""Two builds give the same bytes, and large graphs cost their share."""

import os
import sys

import onnx
import pytest

from graphs import randn
from random_graphs import generate
from support import ROOT, check, tool

sys.path.append(str(ROOT / "bench"))
import scale
import trt


@pytest.mark.parametrize("seed", range(4))
def test_builds_in_other_processes_are_identical(seed, tmp_path, monkeypatch):
    """The builds differ in addresses, threads, folders and whether the kernel cache is warm."""
    flags = ["--onnx-to-plan", "--target=sm_90,sm_80,host", "--fp16"]
    everywhere, plans = os.sched_getaffinity(0), set()
    for name, cache, cores in (
        ("a", "x", everywhere),
        ("b", "y", [*everywhere][:1]),
        ("c", "x", everywhere),
    ):
        (tmp_path / name).mkdir()
        onnx.save(generate(seed).model(), tmp_path / name / "m.onnx")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        os.sched_setaffinity(0, cores)
        try:
            tool("trt-translate", *flags, tmp_path / name / "m.onnx", "-o", tmp_path / "m.plan")
        finally:
            os.sched_setaffinity(0, everywhere)
        plans.add((tmp_path / "m.plan").read_bytes())
    assert len(plans) == 1


@pytest.mark.parametrize("shape", ["fan", "tree", "heads", "convolutions"])
def test_cost_grows_linearly(shape, tmp_path):
    """Four times the nodes would cost sixteen times as much if it grew with their square."""
    costs = []
    for count in 600, 2400:
        scale.write_graph(shape, count, tmp_path / "m.onnx")
        costs.append(scale.measure(tmp_path / "m.onnx", "sm_90"))
    assert all(large < 7 * small for small, large in zip(*costs, strict=True))


@pytest.mark.parametrize(("shape", "count"), [("fan", 2200), ("tree", 600), ("heads", 40)])
def test_graphs_that_are_cut_into_kernels(target, shape, count, tmp_path):
    scale.write_graph(shape, count, tmp_path / "m.onnx")
    check(tmp_path / "m.onnx", {"x0": randn(64 if shape == "heads" else 8, scale.WIDTH)}, target)


def test_long_maps_of_small_inputs_are_not_joined(tmp_path, monkeypatch):
    """A kernel with thousands of parameters takes seconds to compile."""
    monkeypatch.setenv("TRT_DUMP_DIR", str(tmp_path / "new/folder"))
    scale.write_graph("chain", 2000, tmp_path / "m.onnx")
    trt.compile(tmp_path / "m.onnx", "sm_90")
    assert max(ptx.read_text().count("ld.param") for ptx in tmp_path.rglob("*.ptx")) < 200


def test_weights_are_in_memory_once(tmp_path):
    size = scale.write_heavy_model(200_000_000, tmp_path / "m.onnx")
    assert scale.measure(tmp_path / "m.onnx", "sm_90")[1] < 1.5 * size
