"""Plugins as layers and as ONNX nodes, in Python and from a C++ library."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphs
import python_plugins
import support
import trt
from building import Build
from defining import STRONGLY_TYPED, Definition
from graphs import randn
from python_plugins import WrapV2, WrapV3

REGISTRY = trt.get_plugin_registry()
RAISES = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def _registered():
    python_plugins.register()
    yield
    for creator in python_plugins.CREATORS:
        REGISTRY.deregister_creator(creator)


def wrap(x, before, after):
    return np.pad(x, ((0, 0), (before, after)), "wrap")


def node_model(operator, attributes):
    return graphs.parse(
        f"""(float[n, m] x) => (float[n, k] y, float[n] sums) {{
              h = Neg(x)  p, sums = mine.{operator}<{attributes}>(h)  y = Relu(p) }}"""
    )


@pytest.mark.parametrize("operator", ["Wrap", "OldWrap"])
def test_node_survives_a_new_process(target, operator, tmp_path):
    model = node_model(operator, f"pads=[1, 2], on_gpu={int(target != 'host')}")
    support.build(model, target).save(tmp_path / "plan")
    script = f"""
import numpy as np, pytest, python_plugins, trt
with pytest.raises(trt.Error, match="plugin '{operator}'.* is not registered"):
    trt.load({str(tmp_path / "plan")!r}).run({{"x": np.ones((1, 2), np.float32)}})
python_plugins.register()
model = trt.load({str(tmp_path / "plan")!r})
for x in [[-1, 2, -3]], [[-1, -2], [-3, -4]]:
    print(*(y.tolist() for y in model.run({{"x": np.float32(x)}}).values()))
"""
    script = f"import sys; sys.path.append({str(Path(__file__).parent)!r})" + script
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == [
        "[[3.0, 1.0, 0.0, 3.0, 1.0, 0.0]] [2.0]",
        "[[2.0, 1.0, 2.0, 1.0, 2.0], [4.0, 3.0, 4.0, 3.0, 4.0]] [3.0, 7.0]",
    ]


def test_layers(target):
    d, x, on_gpu = Definition(target), randn(3, 4), target != "host"
    tensor = d.input(x, (-1, 4))
    d.expect(d.add("plugin_v3", [tensor], [], WrapV3((2, 0), on_gpu)), wrap(x, 2, 0), x.sum(1))
    d.expect(d.add("plugin_v2", [d.constant(x)], WrapV2((0, 1), on_gpu)), wrap(x, 0, 1))
    rows = d.add("shape", tensor).get_output(0)
    d.expect(d.add("plugin_v3", [tensor], [rows], WrapV3((1, 0), on_gpu)), wrap(x, 1, 2))
    half = x.astype(np.float16)
    d.expect(d.add("plugin_v3", [d.input(half)], [], WrapV3((1, 1), on_gpu)), wrap(half, 1, 1))
    d.check()


def test_plugin_in_a_loop(target):
    d, x = Definition(target), randn(1, 2)
    loop = d.network.add_loop()
    loop.add_trip_limit(d.constant(3), trt.TripLimit.COUNT)
    value = loop.add_recurrence(d.input(x))
    grown = d.add("plugin_v3", [value.get_output(0)], [], WrapV3((1, 0), target != "host"))
    value.set_input(1, grown.get_output(0))
    last = loop.add_loop_output(value.get_output(0), trt.LoopOutput.LAST_VALUE)
    d.expect(last, wrap(wrap(wrap(x, 1, 0), 1, 0), 1, 0))
    d.check()


def test_plugin_with_dynamic_shapes_is_configured(monkeypatch):
    """A plugin may learn its types and sizes nowhere else."""
    seen = []
    monkeypatch.setattr(WrapV3, "configure_plugin", lambda _, x, y: seen.append(x[0].max))
    model = trt.compile(node_model("Wrap", "pads=[0, 0], on_gpu=0"), target="host")
    model.run({"x": randn(1, 2)})
    model.run({"x": randn(3, 4)})
    assert seen == [(1, 2), (3, 4)]


def test_parser_explains_what_does_not_fit():
    d = Definition()
    parser = trt.OnnxParser(d.network, d.log)
    for operator, attributes, message in [
        ("Warp", "pads=[1, 1]", "unsupported operators:\n  mine.Warp"),
        ("Wrap", 'plugin_version="2"', "not with version '2'"),
        ("Wrap", "pads=[1, 1], on_gpu=300", "expected 'on_gpu' to fit"),
    ]:
        assert not parser.parse(node_model(operator, attributes).SerializeToString())
        assert message in parser.get_error(0).desc()
    assert parser.parse(node_model("Wrap", "pads=[1, 1], on_gpu=0, more=1").SerializeToString())
    assert "no field 'more'" in d.log.warnings[0]
    assert REGISTRY.get_creator("Wrap", "1") is python_plugins.CREATORS[0]
    assert REGISTRY.deregister_creator(python_plugins.CREATORS[0])
    assert "no longer registered" in d.failure()


def test_strong_typing_converts_nothing():
    d = Definition(flags=STRONGLY_TYPED)
    layer = d.add("plugin_v3", [d.input(randn(2, 2).astype(np.float16))], [], WrapV3((1, 1), False))
    assert layer.get_output(0).shape is None
    assert "supports for linear inputs of f16" in d.log.errors[0]
    with pytest.raises(TypeError, match="expected an IPluginV3"):
        d.network.add_plugin_v3([], [], WrapV2((1, 1), False))


@RAISES
@pytest.mark.parametrize(
    ("base", "method"),
    [
        (WrapV3, name)
        for name in ("get_output_shapes", "configure_plugin", "get_fields_to_serialize")
    ]
    + [(WrapV2, name) for name in ("get_output_datatype", "configure_plugin", "serialize")],
)
def test_exception_fails_the_build(base, method):
    d, plugin = Definition(), type("Broken", (base,), {method: lambda *_: 1 / 0})((1, 1), False)
    x = [d.input(randn(2, 2))]
    layer = d.add("plugin_v2", x, plugin) if base is WrapV2 else d.add("plugin_v3", x, [], plugin)
    layer.name = "broken"
    d.network.mark_output(layer.get_output(0))
    assert d.failure().startswith("layer 'broken'")


@RAISES
@pytest.mark.parametrize("operator", ["Wrap", "OldWrap"])
def test_exception_fails_one_run(operator, monkeypatch):
    model = trt.compile(node_model(operator, "pads=[0, 0], on_gpu=0"), target="host")
    with monkeypatch.context() as patch:
        patch.setattr(python_plugins.Wrap, "enqueue", lambda *_: 1 / 0)
        with pytest.raises(trt.Error, match="enqueue failed"):
            model.run({"x": randn(1, 2)})
    assert model.run({"x": np.float32([[-1, 2]])})["y"].tolist() == [[1, 0]]


@pytest.mark.parametrize("operator", ["Wrap", "OldWrap"])
def test_a_plugin_keeps_to_the_limit_on_workspace(monkeypatch, operator):
    monkeypatch.setattr(python_plugins.Wrap, "get_workspace_size", lambda *_: 4096, raising=False)
    build, x = Build(node_model(operator, "pads=[1, 2], on_gpu=0")), randn(2, 3)
    build.config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 4095)
    with pytest.raises(trt.Error, match="needs a workspace of 4096 bytes"):
        trt.Model(build.plan()).run({"x": x})
    build.network.get_input(0).shape = x.shape
    assert operator == "OldWrap" or "needs a workspace of 4096 bytes" in build.failure()
    build.config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 4096)
    support.assert_close(trt.Model(build.plan()).run({"x": x})["y"], wrap(-x, 1, 2).clip(0))
