"""Names and patterns of tensors, and what a user is told about wrong ones."""

import numpy as np
import onnx
import pytest

import trt
from graphs import parse, randn
from support import tool

NAMES = [f"past{i}" for i in range(20)]


def summing():
    inputs = ", ".join(f"float[N, 2] {name}" for name in NAMES)
    body = f"present0 = Sum({', '.join(NAMES)})  present1 = Neg(past0)"
    return parse(f"({inputs}) => (float[N, 2] present0, float[N, 2] present1) {{ {body} }}")


def test_a_missing_or_unknown_input_is_named():
    model, inputs = trt.compile(summing(), "host"), dict.fromkeys(NAMES, randn(3, 2))
    with pytest.raises(trt.Error, match=r"^expected a value for the input 'past7'$"):
        model.run({name: x for name, x in inputs.items() if name != "past7"})
    with pytest.raises(trt.Error, match=r"^the model has no input 'ids', only .* and 14 more$"):
        model.run(inputs | {"ids": randn(1)})


def test_patterns_in_shapes_and_keep():
    model = trt.compile(summing(), "host", shapes={"past*": [(1, 2), (2, 2), (3, 2)]})
    x = randn(3, 2)
    outputs = model.run(dict.fromkeys(NAMES, x), keep="present*")
    np.testing.assert_array_equal(outputs["present1"].numpy(), -x)
    with pytest.raises(trt.Error, match="past0"):
        model.run(dict.fromkeys(NAMES, randn(4, 2)))
    with pytest.raises(trt.Error, match="there are 'present0', 'present1'"):
        model.run(dict.fromkeys(NAMES, x), keep="future*")
    with pytest.raises(trt.Error, match=r"names 'future\*'"):
        trt.compile(summing(), "host", shapes={"future*": 3 * [(1, 2)]})
    with pytest.raises(trt.Error, match="input name"):
        trt.compile(summing(), "host", shapes=3 * [(1, 2)])


def test_a_layer_that_fails_gives_the_shapes_of_the_inputs():
    model = parse("(float[N] x) => (float[M, 2] y) { y = Reshape(x, pairs) }", pairs=[-1, 2])
    with pytest.raises(trt.Error, match=r"In this run, 'x' is \[3\]"):
        trt.compile(model, "host").run({"x": randn(3)})


def test_a_folder_for_a_model(tmp_path):
    onnx.save(summing(), tmp_path / "decoder.onnx")
    with pytest.raises(trt.Error, match=r"is a directory.*decoder\.onnx"):
        trt.compile(tmp_path, "host")


def test_inputs_without_shapes_give_one_warning(tmp_path):
    onnx.save(summing(), tmp_path / "m.onnx")
    log = tool("trt-exec", f"--onnx={tmp_path / 'm.onnx'}", "--target=host", "--duration=0")
    (warning,) = [line for line in log.splitlines() if "warning" in line]
    assert "20 inputs" in warning
    assert "--shapes=past0:?x2,past1:?x2," in warning


def test_a_null_byte_in_a_name_does_not_end_a_message():
    model = parse("(float[N] x) => (float[M, 2] y) { y = Reshape(x, pairs) }", pairs=[-1, 2])
    model.graph.node[0].name = "a\0b"
    with pytest.raises(trt.Error, match="expected a shape"):
        trt.compile(model, "host").run({"x": randn(3)})
