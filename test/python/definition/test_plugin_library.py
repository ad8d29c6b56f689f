"""Plugins in C++, in a library that a new process loads before the plan."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import graphs
import trt
from defining import Definition
from graphs import randn
from support import ROOT, assert_close, skip_unless_runnable, tool

NETWORK = """
!x = tensor<?x3xf32, #trt.shape<n, 3>>
!r = tensor<?x3xf32, #trt.shape<2 * n, 3>>
!s = tensor<?x3xf32, #trt.shape<4 * n, 3>>
func.func @main(%x: !x {trt.name = "x"}) -> (!r {trt.name = "y"}, !s {trt.name = "z"}) {
  %0 = trt.activation tanh %x : (!x) -> !x
  %1 = trt.plugin {PLUGIN} (%0) to [f32] ranks [2] sizes <2 * n, 3> : (!x) -> !r loc("first")
  %2 = trt.activation relu %1 : (!r) -> !r
  %3 = trt.plugin {PLUGIN} (%2) to [f32] ranks [2] sizes <4 * n, 3> : (!r) -> !s
  return %2, %3 : !r, !s
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "librepeat.so"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", ROOT / "examples/repeat_plugin.cpp"]
    command += ["-I", ROOT / "include", "-L", Path(trt.__file__).parent / "lib", "-ltrt_runtime"]
    subprocess.run([*command, "-o", path], check=True)
    return f"--plugins={path}"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(target, version, count=2):
    values = {"count": count, "on_gpu": int(target != "host")}
    data = {name: rf"\{value:02x}\00\00\00" for name, value in values.items()}
    fields = [f'{{name = "{name}", type = 5, length = 1, data = "{data[name]}"}}' for name in data]
    plugin = {
        2: f'name = "RepeatV2", version = "1", state = "{"".join(data.values())}"',
        3: f'name = "Repeat", version = "1", fields = [{", ".join(fields)}]',
    }[version]
    Path("m.mlir").write_text(NETWORK.replace("PLUGIN", plugin))
    tool("trt-translate", "--mlir-to-plan", "m.mlir", f"--target={target}", "-o", "m.plan")
    skip_unless_runnable(target)


def run(*options, fails=False):
    briefly = ["--iterations=3", "--duration=0", "--warmUp=0"]
    return tool("trt-exec", "--loadEngine=m.plan", *briefly, *options, fails=fails)


@pytest.mark.parametrize("version", [2, 3])
def test_plugins_between_kernels(target, library, version):
    build(target, version)
    x = randn(5, 3)
    np.save("x.npy", x)
    files = ["--loadInputs=x:x.npy", "--saveOutputs=y:y.npy,z:z.npy", "--exportProfile=p.json"]
    run(library, "--streams=2", *files)
    y = np.maximum(np.tanh(x), 0)
    assert_close(np.load("y.npy"), np.tile(y, (2, 1)))
    assert_close(np.load("z.npy"), np.tile(y, (4, 1)))
    layers = json.loads(Path("p.json").read_text())[1:]
    assert [layer["schedule"].startswith("plugin<Repeat") for layer in layers] == [False, True] * 2
    assert layers[1]["name"] == "first"


def test_what_goes_wrong(library):
    build("host", 3, count=0)
    assert "the plugin 'Repeat' of version '1' is not registered" in run(fails=True)
    assert "missing.so" in run("--plugins=missing.so", fails=True)
    assert "first: the plugin's enqueue failed with status 1" in run(library, fails=True)


def test_library_finds_a_logger(capfd):
    Path("talk.cpp").write_text("""
        #include "NvInferRuntime.h"
        extern "C" void setLoggerFinder(nvinfer1::ILoggerFinder *finder) {
          finder->findLogger()->log(nvinfer1::ILogger::Severity::kWARNING, "hello");
        }""")
    command = ["c++", "-std=c++17", "-shared", "-fPIC", "talk.cpp", "-I", ROOT / "include"]
    subprocess.run([*command, "-o", "libtalk.so"], check=True)
    trt.get_plugin_registry().load_library("libtalk.so")
    assert capfd.readouterr().err == "warning: hello\n"


def test_networks_take_the_library_s_plugins(target, library):
    registry, on_gpu = trt.get_plugin_registry(), int(target != "host")
    with pytest.raises(OSError, match=r"missing\.so"):
        registry.load_library("missing.so")
    path = library.removeprefix("--plugins=")
    registry.deregister_library(registry.load_library(path))
    assert registry.get_creator("Repeat", "1") is None
    registry.load_library(path)
    d, x = Definition(target), randn(2, 3)
    model = graphs.parse(
        f"""(float[n, 3] x) => (float[m, 3] y) {{
              h = Repeat<count=2, on_gpu={on_gpu}>(x)
              y = RepeatV2<count=3, on_gpu={on_gpu}>(h) }}"""
    )
    assert trt.OnnxParser(d.network, d.log).parse(model.SerializeToString())
    d.inputs, source = {"x": x}, [d.network.get_input(0)]
    d.expect(d.network.get_output(0), np.tile(x, (6, 1)))

    new, old = registry.get_creator("Repeat", "1"), registry.get_plugin_creator("RepeatV2", "1")
    fields = new.field_names
    fields[0].data, fields[1].data = 4, on_gpu
    d.expect(d.add("plugin_v3", source, [], new.create_plugin("a", fields)), np.tile(x, (4, 1)))
    d.expect(d.add("plugin_v2", source, old.create_plugin("b", fields)), np.tile(x, (4, 1)))
    d.check()
