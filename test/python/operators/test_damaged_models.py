"""Files that are no model, and small ones that ask for too much, are refused at little cost."""

import os
import resource
import subprocess

import numpy as np
import onnx
import pytest

import graphs
import support
import trt
from trt import _tools


def refusal(tmp_path, content, flag):
    """What trt-translate says, in 2 s of processor time and 3 GiB of address space."""

    def limit():
        # Each thread takes address space, so their number must not follow the machine's.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    (tmp_path / "model").write_bytes(content)
    command = [_tools.path("trt-translate"), flag, "--target=host", "model", "-o", "plan"]
    result = subprocess.run(command, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert not (tmp_path / "plan").exists()
    return result.stderr


@pytest.mark.parametrize("flag", ["--onnx-to-plan", "--mlir-to-plan"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"ftrt\0\0\0\0\xef\0\0\0", "an engine of NVIDIA's TensorRT"),
        (b'\x08\0\0\0{"a": 1}ftrt\0\0\0\0', "an engine of NVIDIA's TensorRT"),
        (b"TRT-PLAN\1\0\0\0", "a plan"),
        (b"PK\3\4\0\0", "a zip archive"),
        (b"<!DOCTYPE html><html>", "a web page"),
    ],
)
def test_other_files_are_named(tmp_path, flag, content, message):
    assert f"got {message}" in refusal(tmp_path, content, flag)


def chain(step, count):
    return " ".join(step.format(i, i + 1) for i in range(count))


def nested_loops(depth):
    body = f"o{depth} = Relu(v{depth})"
    for i in reversed(range(depth)):
        inputs = f"int64 i{i}, bool c{i}, float[] v{i + 1}"
        graph = f"g ({inputs}) => (bool c{i}, float[] o{i + 1}) {{ {body} }}"
        body = f"o{i} = Loop<body = {graph}>(n, , v{i})"
    return graphs.parse(f"(float[2] v0, int64 n) => (float[2] o0) {{ {body} }}")


def doubling_functions(depth):
    header = '<domain: "f", opset_import: ["" : 20, "f" : 1]>'
    return onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 20, "f" : 1]> g (float x) => (float y) { y = f.f0(x) }'
        + chain(header + " f{0} (a) => (c) {{ b = f.f{1}(a)  c = f.f{1}(b) }}", depth)
        + f"{header} f{depth} (a) => (b) {{ b = Relu(a) }}"
    )


def weights_without_data():
    model = graphs.parse("(int64[1] i) => (float[1] y) { y = Gather(w, i) }")
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2**40])
    return model


EXCESSES = {
    "rank of at most 8": graphs.parse(f"(float{[1] * 1000} x) => (float[] y) {{ y = Relu(x) }}"),
    "rank of at most 32": graphs.parse(
        f"(int64[1, 1] j0) => (int64[] j30) {{ {chain('j{1} = Gather(j{0}, j{0})', 30)} }}"
    ),
    "under 2^60 elements": graphs.parse(f"(float{[2**40] * 2} x) => (float[] y) {{ y = Relu(x) }}"),
    "4096 terms when multiplied": graphs.parse(
        f"(float[{', '.join('?' * 32)}] x) => (float[] y)"
        "{ s = Shape(x)  t = Add(s, one)  y = Reshape(x, t) }",
        one=1,
    ),
    "nest less deeply": nested_loops(25),
    "add at most 131072 nodes": doubling_functions(40),
    "expected 4398046511104 bytes": weights_without_data(),
    "a computed constant of at most 2 GiB": graphs.parse(
        "(float[1] x) => (float[1] y) { r = Range(a, b, a)  s = ReduceSum(r)  y = Add(s, x) }",
        a=1.0,
        b=2.0**40,
    ),
}


@pytest.mark.parametrize("message", EXCESSES)
def test_limits_of_onnx(tmp_path, message):
    assert message in refusal(tmp_path, EXCESSES[message].SerializeToString(), "--onnx-to-plan")


def test_long_formulas_go_to_the_device():
    steps = chain("m{0} = Min(p{0}, k)  d{0} = Div(p{0}, k)  p{1} = Add(m{0}, d{0})", 60)
    model = graphs.parse(f"(float[n] x) => (int64[1] p60) {{ p0 = Shape(x)  {steps} }}", k=3)
    size = 1000
    for _ in range(60):
        size = min(size, 3) + size // 3
    assert trt.compile(model, target="host").run({"x": np.zeros(1000, np.float32)})["p60"] == size


def returning(constant, resources=""):
    return f"""func.func @main() -> (tensor<200xf32> {{trt.name = "y"}}) {{
                 %0 = trt.constant {constant} : tensor<200xf32>
                 return %0 : tensor<200xf32>
               }} {{-# dialect_resources: {{ builtin: {{ {resources} }} }} #-}}"""


MODULES = {
    "nest more than 128 deep": "module {" * 100_000,
    "at most 4096 terms": "#a = #trt.dim<" + "*".join(f"(a{i} + b{i})" for i in range(40)) + ">",
    "in the resource 'w', got 0": returning("dense_resource<w>"),
    "in the resource 'w', got 4": returning("dense_resource<w>", 'w: "0x040000000000803F"'),
    "a dense or dense_resource constant": returning("sparse<[[0]], [1.0]>"),
    "the network's element types": returning("dense<1>").replace("f32", "i777"),
}


@pytest.mark.parametrize("message", MODULES)
def test_limits_of_mlir(tmp_path, message):
    assert message in refusal(tmp_path, MODULES[message].encode(), "--mlir-to-plan")


def test_mlir_as_windows_saves_it(tmp_path):
    text = "// " + "(" * 200 + "\n" + returning("dense<1.0>")
    for name, content in {"clean": text, "saved": "\ufeff" + text.replace("\n", "\r\n")}.items():
        (tmp_path / name).write_bytes(content.encode())
        flags = ["--mlir-to-plan", "--target=host", "-o", tmp_path / f"{name}.plan"]
        support.tool("trt-translate", tmp_path / name, *flags)
    assert (tmp_path / "clean.plan").read_bytes() == (tmp_path / "saved.plan").read_bytes()
    assert "UTF-16" in refusal(tmp_path, text.encode("utf-16"), "--mlir-to-plan")
