"""What ONNX's node tests leave out: dynamic sizes, extreme values, and layers that ONNX lacks."""

import numpy as np
import pytest

import trt
from graphs import network, parse, randint, randn
from support import assert_close, build, check, skip_unless_runnable, tool


def run_layer(op, inputs, result, target, folder):
    """Runs one op of the dialect, whose operands are named as in `inputs`."""

    def spell(x):
        element = f"{x.dtype.kind}{8 * x.itemsize}"
        return f"tensor<{'x'.join([*map(str, x.shape), element])}>"

    arguments = ", ".join(f'%{n}: {spell(x)} {{trt.name = "{n}"}}' for n, x in inputs.items())
    (folder / "m.mlir").write_text(f"""
        func.func @main({arguments}) -> ({spell(result)} {{trt.name = "y"}}) {{
          %y = {op} : ({", ".join(map(spell, inputs.values()))}) -> {spell(result)}
          return %y : {spell(result)}
        }}""")
    plan = folder / "m.plan"
    tool("trt-translate", "--mlir-to-plan", folder / "m.mlir", f"--target={target}", "-o", plan)
    skip_unless_runnable(target)
    assert_close(trt.load(plan).run(inputs)["y"], result)


def test_ragged_softmax(target, tmp_path):
    x, bounds = randn(4, 9), np.int32([[9], [0], [1], [5]])
    powers = np.where(np.arange(9) < bounds, np.exp(x), 0)
    expected = powers / np.maximum(powers.sum(1, keepdims=True), 1e-30)
    run_layer(
        "trt.ragged_softmax %x, %n {axis = 1}", {"x": x, "n": bounds}, expected, target, tmp_path
    )


def test_floor_division(target, tmp_path):
    a, b = np.int32([7, -7, 7, -7, 6, -6]), np.int32([2, 2, -2, -2, -3, 3])
    run_layer("trt.elementwise floor_div %a, %b", {"a": a, "b": b}, a // b, target, tmp_path)


def test_scaled_softplus(target, tmp_path):
    x = np.float32([-200, -3, 0, 0.5, 200])
    op = "trt.activation softplus %x {alpha = 2.0 : f32, beta = 0.5 : f32}"
    run_layer(op, {"x": x}, 2 * np.logaddexp(0, x / 2), target, tmp_path)


def test_integer_powers_are_exact(target):
    pairs = [(3, 39), (-7, 21), (3, 100), (0, 0), (2, -1), (-1, -3), (1, -8), (-1, 2**62 + 1)]
    expected = [3**39, -(7**21), (3**100 + 2**63) % 2**64 - 2**63, 1, 0, -1, 1, -1]
    inputs = dict(zip("ab", np.int64(pairs).T, strict=True))
    actual = build(network("y = Pow(a, b)", inputs), target).run(inputs)["y"]
    assert actual.tolist() == expected


def test_remainder_of_a_huge_quotient_is_exact(target):
    inputs = {"a": np.float32([1e20, -3e12, 5.5]), "b": np.float32([3, 0.7, -2])}
    actual = build(network("y = Mod<fmod = 1>(a, b)", inputs), target).run(inputs)["y"]
    np.testing.assert_array_equal(actual, np.fmod(*inputs.values()))


@pytest.mark.parametrize(
    "equation",
    ["bhqd,bhkd->bhqk", "bij,jk,bkl->lbi", "...ij,...j->...i", "iij,jk->ki", "ab,cd->da", "kBa,ak"],
)
def test_einsum(target, equation):
    terms = equation.partition("->")[0].replace("...", "xy").split(",")
    dims = {f"x{i}": tuple(term) for i, term in enumerate(terms)}

    def make(limit):
        return {n: randn(*(ord(c) % limit + 1 for c in term)) for n, term in dims.items()}

    runs = [make(7), make(3)]
    body = f'y = Einsum<equation = "{equation}">({", ".join(dims)})'
    model = build(network(body, runs[0], dims), target, tf32=False)
    for run in runs:
        assert_close(model.run(run)["y"], np.einsum(equation, *run.values()))


@pytest.mark.parametrize(
    "body",
    [
        "y, i = MaxPool<kernel_shape = [3, 2], pads = [1, 1, 1, 0], ceil_mode = 1>(x)",
        "y, i = MaxPool<kernel_shape = [2, 2], dilations = [1, 2], storage_order = 1>(x)",
        "y = LpPool<p = 3, kernel_shape = [2, 3], strides = [1, 2], pads = [1, 0, 0, 1]>(x)",
        "y = ArgMax<axis = 2, select_last_index = 1>(x)",
        "y = Hardmax<axis = 1>(x)",
        "y = LRN<size = 3>(x)",
    ],
)
def test_windows_and_extremes_with_ties(target, body):
    runs = [
        {"x": randint(-4, 0, *shape).astype(np.float32)} for shape in [(2, 3, 7, 8), (1, 3, 4, 5)]
    ]
    check(network(body, runs[0], {"x": ("N", 3, "H", "W")}), runs, target)


@pytest.mark.parametrize("last", [(1,), ()], ids=["as ONNX says", "as TorchScript exports"])
def test_short_time_fourier_transform(target, last):
    runs = [{"x": randn(2, length, *last)} for length in (100, 24)]
    window = np.hanning(24).astype(np.float32)
    signal = "float[2, T, 1]" if last else "float[2, T]"
    text = f"({signal} x) => (float[2, F, 13, 2] y) {{ y = STFT(x, hop, w) }}"
    model = build(parse(text, hop=10, w=window), target)
    for run in runs:
        frames = np.lib.stride_tricks.sliding_window_view(run["x"].reshape(2, -1), 24, axis=1)[
            :, ::10
        ]
        spectrum = np.fft.rfft(frames * window)
        assert_close(model.run(run)["y"], np.stack([spectrum.real, spectrum.imag], -1))


def test_attention_with_a_cache_is_one_kernel(target):
    def make(new, past):
        shapes = {"q": (2, new, 256), "k": (2, new, 128), "v": (2, new, 128)}
        shapes |= dict.fromkeys(["pk", "pv"], (2, 2, past, 64))
        return {name: randn(*shape) for name, shape in shapes.items()}

    runs = [make(9, 0), make(1, 70)]
    dims = {n: (2, "S", x.shape[2]) if x.ndim == 3 else (2, 2, "P", 64) for n, x in runs[0].items()}
    body = """y, nk, nv = Attention<is_causal = 1, q_num_heads = 4, kv_num_heads = 2>
                                   (q, k, v, "", pk, pv)"""
    model = network(body, runs[0], dims, opset=23)
    layers = trt.compile(model, "sm_90", "fp16").layers
    assert len({name for name, schedule in layers if "attention" in schedule}) == 1
    check(model, runs, target, "fp16")
