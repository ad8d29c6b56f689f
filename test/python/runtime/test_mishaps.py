"""What goes wrong around a run or a build ends cleanly, and what was there before still works."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import trt
from defining import Definition
from engines import Log, bind, build_engine, device_of, load_engine, run
from graphs import network, parse, randn, weights
from support import assert_close, build, needs_h100, reference, skip_unless_runnable, tool
from trt import _tools

GUARD = 1 << 14
POISON = 0x7F


def run_between_guards(engine, inputs, misalignment=0, fails=False):
    """Puts poison around each tensor. Reading it spoils the result, and writing it is noticed."""
    context = engine.create_execution_context()
    arrays = {name: tensor.cpu().numpy() for name, tensor in bind(context, inputs).items()}
    start, memory = GUARD + misalignment, {}
    for name, array in arrays.items():
        padded = np.pad(array.reshape(-1).view(np.uint8), (start, GUARD), constant_values=POISON)
        memory[name] = torch.tensor(padded, device=device_of(engine))
        context.set_tensor_address(name, memory[name].data_ptr() + start)
    assert context.execute_v2([context.get_tensor_address(name) for name in engine]) != fails
    for name, array in arrays.items():
        padded = memory[name].cpu().numpy()
        assert (np.delete(padded, slice(start, -GUARD)) == POISON).all(), name
        arrays[name] = padded[start:-GUARD].copy().view(array.dtype).reshape(array.shape)
    return arrays


def wild_indices(dtype, size):
    """Two that are in range, and then some that are so only if they wrap around or are cut."""
    limits = np.iinfo(dtype)
    wild = [size, -size - 1, 1000, -1000, limits.max, limits.min, limits.max // 2 + 1]
    return np.array([1, -1, *wild, 2**32 + 1 if dtype == np.int64 else 2**16 + 1], dtype)


def lay_out(mode, indices):
    """Makes each index select one row of 4."""
    if mode == "ELEMENT":
        return np.repeat(indices[:, None], 4, axis=1)
    return indices[:, None] if mode == "ND" else indices


@pytest.mark.parametrize(
    ("mode", "dtype"),
    [("DEFAULT", np.int64), ("DEFAULT", np.int32), ("ELEMENT", np.int64), ("ND", np.int64)],
)
@pytest.mark.parametrize("rows", [5, 0])
def test_a_gather_layer_out_of_range_gives_zeros(target, mode, dtype, rows):
    d, x = Definition(target), randn(rows, 4)
    indices = d.input(lay_out(mode, wild_indices(dtype, rows)))
    expected = np.zeros((10, 4), np.float32)
    if rows:
        expected[:2] = x[[1, -1]]
    d.expect(d.add("gather_v2", d.input(x, (-1, 4)), indices, trt.GatherMode[mode]), expected)
    (name,) = d.expected
    engine = load_engine(d.plan(), target)
    np.testing.assert_array_equal(run_between_guards(engine, d.inputs)[name], expected)


@pytest.mark.parametrize("mode", ["ELEMENT", "ND"])
def test_a_scatter_layer_out_of_range_writes_nothing(target, mode):
    d, x, updates = Definition(target), randn(5, 4), randn(10, 4)
    inputs = map(d.input, [x, lay_out(mode, wild_indices(np.int64, 5)), updates])
    expected = x.copy()
    expected[[1, -1]] = updates[:2]
    d.expect(d.add("scatter", *inputs, trt.ScatterMode[mode]), expected)
    (name,) = d.expected
    engine = load_engine(d.plan(), target)
    np.testing.assert_array_equal(run_between_guards(engine, d.inputs)[name], expected)


@pytest.mark.parametrize(
    "body",
    ["y = GatherND(x, i)", "y = ScatterND(x, i, u)", 'y = ScatterND<reduction = "add">(x, i, u)'],
)
def test_a_run_that_an_index_fails_stays_inside(target, body):
    inputs = {"x": randn(5, 4), "i": lay_out("ND", wild_indices(np.int64, 5)), "u": randn(10, 4)}
    engine = build_engine(network(body, inputs), target, log=(log := Log()))
    run_between_guards(engine, inputs, fails=True)
    assert "node_y: an index is out of range" in log.errors


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_sampling_at_wild_coordinates_stays_inside(target, mode, padding):
    wild = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**31), 2**63])
    inputs = {"x": np.ones((1, 1, 3, 3), np.float32), "g": np.resize(wild, (1, 3, 4, 2))}
    model = network(f'y = GridSample<mode = "{mode}", padding_mode = "{padding}">(x, g)', inputs)
    y = run_between_guards(build_engine(model, target), inputs)["y"]
    assert not (np.abs(y) > 2).any()


@pytest.mark.parametrize("misalignment", [1, 4, 8])
def test_addresses_need_no_alignment(target, misalignment):
    inputs = {"x": randn(33, 32)}
    model = network("p = MatMul(x, w)  y = Softmax(p)", inputs, w=weights(32, 24, fan_in=32))
    y = run_between_guards(build_engine(model, target), inputs, misalignment)["y"]
    assert_close(y, reference(model, inputs)["y"])


@pytest.mark.parametrize("shift", [0, 64])
@pytest.mark.parametrize(
    "body", ["y = MatMul(x, x)", "y = Transpose(x)", "y = Neg(x)  p = MatMul(y, y)  z = Add(p, x)"]
)
def test_an_output_may_overlap_an_input(target, body, shift):
    inputs = {"x": randn(64, 64)}
    names = ["y", "z"] if "z" in body else ["y"]
    model = network(body, inputs, outputs=names)
    context = build_engine(model, target).create_execution_context()
    tensors = bind(context, inputs)
    memory = torch.zeros(64 + shift, 64, device=tensors["x"].device)
    tensors["y"] = memory[shift // 2 :][:64]
    context.set_tensor_address("x", memory.data_ptr())
    context.set_tensor_address("y", tensors["y"].data_ptr())
    # The later runs replay a graph.
    for _ in range(3):
        memory[:64] = tensors["x"]
        assert context.execute_async_v3(0)
        for name, expected in reference(model, inputs).items():
            assert_close(tensors[name].cpu().numpy(), expected, name=name)


@pytest.mark.parametrize("shift", [0, 1, 60])
def test_outputs_that_overlap_are_refused(target, shift):
    inputs, log = {"x": randn(16)}, Log()
    model = network("y = Neg(x)  z = Exp(y)", inputs, outputs=["y", "z"])
    context = build_engine(model, target, log=log).create_execution_context()
    tensors = bind(context, inputs)
    memory = torch.zeros(2, 16, device=tensors["x"].device)
    context.set_tensor_address("y", memory.data_ptr())
    context.set_tensor_address("z", memory.data_ptr() + shift)
    assert not context.execute_async_v3(0)
    assert "are bound to memory that overlaps" in log.errors
    assert not memory.any()
    context.set_tensor_address("z", memory[1].data_ptr())
    assert context.execute_async_v3(0)
    assert_close(memory.cpu().numpy(), np.stack([-inputs["x"], np.exp(-inputs["x"])]))


@pytest.mark.parametrize("name", ["x", "y"])
def test_an_unbound_address_is_named(target, name):
    inputs, log = {"x": randn(4)}, Log()
    context = build_engine(
        network("y = Neg(x)", inputs), target, log=log
    ).create_execution_context()
    tensors = bind(context, inputs)
    context.set_tensor_address(name, 0)
    assert not context.execute_async_v3(0)
    assert f"the address of '{name}' has not been set" in log.errors
    context.set_tensor_address(name, tensors[name].data_ptr())
    assert context.execute_async_v3(0)
    np.testing.assert_array_equal(tensors["y"].cpu(), -inputs["x"])


HUGE = 2**31 + 64


@pytest.mark.parametrize("is_bounded", [True, False])
def test_elements_past_two_to_the_31(target, is_bounded):
    model = parse(
        """(uint8[N] x, int64[2] i) => (uint8[2] picked, uint8[3] last) {
            picked = Gather(x, i)  last = Slice(x, start, end) }""",
        start=[-3],
        end=[2**62],
    )
    profiles, log = [{"x": ((3,), (3,), (HUGE,))}] if is_bounded else [], Log()
    context = build_engine(model, target, profiles=profiles, log=log).create_execution_context()
    # The host's pages stay untouched, and so cost nothing.
    x = torch.from_numpy(np.zeros(HUGE, np.uint8)).to(device_of(context.engine))
    x[-3:] = torch.tensor([7, 8, 9])
    tensors = bind(context, {"x": np.zeros(3, np.uint8), "i": np.array([HUGE - 2, -1])})
    context.set_input_shape("x", x.shape)
    context.set_tensor_address("x", x.data_ptr())
    if target != "host" and not is_bounded:
        assert not context.execute_async_v3(0)
        assert "needs a profile that bounds its size" in log.errors
        return
    assert context.execute_async_v3(0)
    assert (tensors["picked"].tolist(), tensors["last"].tolist()) == ([8, 9], [7, 8, 9])


@needs_h100
def test_maps_and_reductions_past_two_to_the_31():
    model = parse(
        f"""(int8[{HUGE // 64}, 64] x) => (int8[N, 64] y, int8[N, 1] rows, int8[1, 1] top) {{
            y = Abs(x)  rows = ReduceMin(x, second)  top = ReduceMin(x) }}""",
        second=[1],
    )
    x = torch.full((HUGE // 64, 64), -1, dtype=torch.int8, device="cuda")
    x[-1, -1] = -5
    y, rows, top = build(model, "sm_90")(x)
    assert torch.equal(y, -x)
    assert (rows[-2:].tolist(), top.item()) == ([[-1], [-5]], -5)


def test_a_run_that_is_out_of_memory_spoils_no_other(target):
    model = parse(
        """(float[N] x) => (float[1, 1] y) {
            column = Unsqueeze(x, second)  outer = Mul(column, x)
            sums = CumSum(outer, zero)  y = ReduceMax(sums) }""",
        second=[1],
        zero=0,
    )
    compiled = build(model, target)
    small = {"x": randn(5)}
    before = compiled.run(small)["y"]
    with pytest.raises(trt.Error, match=r"cannot allocate|2\^31"):
        compiled.run({"x": np.zeros(1 << 21, np.float32)})
    np.testing.assert_array_equal(compiled.run(small)["y"], before)


def test_a_failed_assertion_on_data_spoils_no_other_run(target):
    d, log = Definition(target), Log()
    x = d.input(np.float32([1]))
    d.add("assertion", d.op("LESS", x, d.constant([4], np.float32)), "too large", name="limit")
    y = d.op("SUM", x, x)
    y.name = "y"
    d.network.mark_output(y)
    context = load_engine(d.plan(), target, log).create_execution_context()
    assert run(context, {"x0": np.float32([5])}) is None
    assert "limit: too large" in log.errors
    assert run(context, {"x0": np.float32([3])})["y"] == 6


def test_a_size_from_data_must_keep_to_its_bounds(target, tmp_path):
    (tmp_path / "head.mlir").write_text(
        """!head = tensor<?xf32, #trt.shape<k[0:2]>>
        func.func @main(%x: tensor<4xf32> {trt.name = "x"}, %k: tensor<i64> {trt.name = "k"})
            -> (!head {trt.name = "y"}) {
          trt.read_dims %k as <k[0:2]> : tensor<i64>
          %y = trt.slice %x start <0> size <k[0:2]> stride <1> : (tensor<4xf32>) -> !head
          return %y : !head
        }"""
    )
    plan = tmp_path / "head.plan"
    tool(
        "trt-translate", "--mlir-to-plan", tmp_path / "head.mlir", f"--target={target}", "-o", plan
    )
    skip_unless_runnable(target)
    model, x = trt.load(plan), randn(4)
    for k in (-1, 3):
        with pytest.raises(
            trt.Error, match=f"k the value {k}, which is outside its range of 0 to 2"
        ):
            model.run({"x": x, "k": np.array(k)})
    np.testing.assert_array_equal(model.run({"x": x, "k": np.array(2)})["y"], x[:2])


class TestBuilds:
    @pytest.fixture(autouse=True)
    def _in_own_folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        Path("out").mkdir()
        Path("out/model.plan").write_text("old")
        w = weights(64, 512, fan_in=64)
        onnx.save(network("p = MatMul(x, w)  y = Softmax(p)", {"x": randn(8, 64)}, w=w), "m.onnx")

    def translate(self, target, prepare=None, **environment):
        command = [_tools.path("trt-translate"), "--onnx-to-plan", "m.onnx", f"--target={target}"]
        return subprocess.run(
            [*command, "-o", "out/model.plan"],
            env=os.environ | environment,
            preexec_fn=prepare,
            capture_output=True,
            text=True,
        )

    def assert_nothing_is_spoiled(self, target):
        assert {path.name: path.read_text() for path in Path("out").iterdir()} == {
            "model.plan": "old"
        }
        assert self.translate(target).returncode == 0
        after_mishap = Path("out/model.plan").read_bytes()
        shutil.rmtree("cache")
        assert self.translate(target).returncode == 0
        assert Path("out/model.plan").read_bytes() == after_mishap

    @staticmethod
    def limit_files(size):
        """A write then fails partway, as it does on a full disk."""
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    def wrap_ptxas(self, commands):
        """A ptxas that runs `commands` before it assembles."""
        real = (
            shutil.which("ptxas")
            or Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin/ptxas"
        )
        Path("ptxas").write_text(f"""#!/bin/sh
            if [ "$1" != --version ]; then {commands}; fi
            exec "{real}" "$@"
        """)
        Path("ptxas").chmod(0o755)
        return str(Path("ptxas").resolve())

    @pytest.mark.parametrize("size", [500, 100_000])
    @pytest.mark.parametrize("chip", ["host", "sm_90"])
    def test_a_full_disk(self, chip, size):
        result = self.translate(chip, lambda: self.limit_files(size))
        assert result.returncode == 1
        assert "File too large" in result.stderr
        assert "This is a bug" not in result.stderr
        self.assert_nothing_is_spoiled(chip)

    def test_a_disk_that_fills_under_ptxas(self):
        result = self.translate("sm_90", TRT_PTXAS=self.wrap_ptxas("trap '' XFSZ; ulimit -f 2"))
        assert result.returncode == 1
        assert "is that disk full?" in result.stderr
        self.assert_nothing_is_spoiled("sm_90")

    def test_a_build_that_is_killed(self):
        result = self.translate(
            "host,sm_90", TRT_PTXAS=self.wrap_ptxas("kill -9 $PPID; exit 1"), TMPDIR="."
        )
        assert result.returncode == -signal.SIGKILL
        self.assert_nothing_is_spoiled("host,sm_90")
