"""Every stage is a file: what a pipeline prints builds a plan, also after an edit."""

import re

import numpy as np
import onnx
import pytest

import trt
from graphs import network, parse, randint, randn, weights
from support import BOUNDS, assert_close, reference, skip_unless_runnable, tool

STAGES = ["simplify", "fuse", "lower", "schedule"]


def make_encoder():
    """Has a dynamic size, checked indices, a GEMM, attention, a reduction and a sort."""
    body = """e = Gather(table, ids)  n = LayerNormalization(e, g)  q = MatMul(n, w)
              k = Transpose<perm = [0, 2, 1]>(n)  s = MatMul(q, k)  c = Tanh(s)  p = Softmax(c)
              a = MatMul(p, n)  y = Add(a, e)  sorted, order = TopK(key, three)"""
    inputs = {"ids": randint(0, 50, 2, 40), "key": randn(9)}
    constants = {"table": randn(50, 32), "g": randn(32) / 2, "w": weights(32, 32, fan_in=256)}
    return network(body, inputs, dims={"ids": (2, "S")}, three=[3], **constants), inputs


def make_loop():
    model = parse(
        """(float[1, 8, 6, 6] x, int64 n) => (float[1, 8, 6, 6] y) <bool yes = {1}>
        { y = Loop(n, yes, x) <body = b (int64 i, bool c, float[1, 8, 6, 6] s)
              => (bool d, float[1, 8, 6, 6] t)
              { d = Identity(c)  u = Conv<pads = [1, 1, 1, 1]>(s, w)  t = Tanh(u) }> }""",
        w=weights(8, 8, 3, 3, fan_in=72),
    )
    return model, {"x": randn(1, 8, 6, 6), "n": np.array(3)}


@pytest.fixture
def print_stage(target, tmp_path):
    def run(model, stage):
        onnx.save(model, tmp_path / "m.onnx")
        path, names = tmp_path / "stage.mlir", "--mlir-print-debuginfo"
        tool(
            "trt-translate", "--import-onnx", tmp_path / "m.onnx", names, "-o", tmp_path / "m.mlir"
        )
        options = {"simplify": "=precision=fp16", "fuse": f"=target={target}"}
        flags = [
            f"--trt-{name}{options.get(name, '')}" for name in STAGES[: STAGES.index(stage) + 1]
        ]
        tool("trt-opt", tmp_path / "m.mlir", *flags, names, "-o", path)
        return path

    return run


def finish(path, target, *flags):
    plan = path.with_suffix(".plan")
    tool("trt-translate", "--mlir-to-plan", path, f"--target={target}", *flags, "-o", plan)
    return trt.load(plan)


@pytest.mark.tensor_cores
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("make", [make_encoder, make_loop])
def test_a_printed_stage_builds_the_same_plan(target, print_stage, make, stage):
    model, inputs = make()
    resumed = finish(print_stage(model, stage), target)
    direct = trt.compile(model, target, precision="fp16")
    assert [schedule for _, schedule in resumed.layers] == [s for _, s in direct.layers]
    skip_unless_runnable(target)
    actual = resumed.run(inputs)
    for name, expected in reference(model, inputs).items():
        assert_close(actual[name], expected, BOUNDS["fp16"], name)
        np.testing.assert_array_equal(actual[name], direct.run(inputs)[name])


@pytest.mark.parametrize(
    ("stage", "flags"), [("simplify", ["--fp16"]), *((stage, []) for stage in STAGES)]
)
def test_a_printed_stage_still_reports_an_overflow(target, print_stage, stage, flags):
    inputs = {"x": np.full((20, 32), 3e4, np.float32), "z": randn(20, 32)}
    body = "a = MatMul(x, w)  y = MatMul(a, w)  b = Exp(z)  c = MatMul(b, w)"
    model = network(body, inputs, w=4 * np.eye(32, dtype=np.float32))
    resumed = finish(print_stage(model, stage), target, *flags)
    skip_unless_runnable(target)
    with pytest.raises(trt.Fault, match=r"node_a.*FP16"):
        resumed.run(inputs)


def test_an_edited_schedule_is_followed(target, print_stage):
    inputs = {"x": randn(64, 64)}
    path = print_stage(network("y = Neg(x)", inputs), "fuse")
    path.write_text(re.sub(r"map<vector = \d+>", "map<vector = 2>", path.read_text()))
    edited = finish(path, target)
    assert edited.layers == [("node_y", "map<vector = 2>")]
    skip_unless_runnable(target)
    assert_close(edited.run(inputs)["y"], -inputs["x"])


@pytest.mark.parametrize(
    ("stage", "old", "new", "message"),
    [
        ("fuse", r"map<vector = \d+>", "map<vector = 3>", "a power of two"),
        ("fuse", r"kernel.weight 0", "kernel.weight 9", "names no result of @weights"),
        ("lower", r'"0x[0-9A-F]{64,}"', '"0x1000000000"', "were the weights left out"),
    ],
)
def test_a_wrong_edit_is_refused(print_stage, stage, old, new, message):
    inputs = {"x": randn(20, 32)}
    path = print_stage(network("y = MatMul(x, w)", inputs, w=randn(32, 32)), stage)
    path.write_text(re.sub(old, new, path.read_text()))
    plan = path.with_suffix(".plan")
    assert message in tool("trt-translate", "--mlir-to-plan", path, "-o", plan, fails=True)
    assert not plan.exists()


def test_flags_cannot_change_a_fused_module(target, print_stage):
    path = print_stage(network("y = Neg(x)", {"x": randn(4)}), "fuse")
    command = ["trt-translate", "--mlir-to-plan", path, "-o", path.with_suffix(".plan")]
    assert "no effect" in tool(*command, "--bf16")
    assert f"the module is for {target}" in tool(*command, "--target=sm_80", fails=True)
