"""FP16 keeps a network's range: it scales or widens what would not fit, or else reports it."""

import numpy as np
import pytest

import trt
from engines import Log, build_engine, build_plan, run
from graphs import network, parse, randint, randn, weights
from support import BOUNDS, assert_close, build, check, reference, skip_unless_runnable

EYE = np.eye(32, dtype=np.float32)
ONES = np.ones(32, np.float32)
# Few rows take the GEMV schedule, which narrows its left operand itself.
ROWS = pytest.mark.parametrize("rows", [2, 80])


def dense(gain=1.0, inputs=32, outputs=32):
    return weights(inputs, outputs, fan_in=inputs) * np.float32(gain)


@pytest.fixture(params=["fixed", "refittable"])
def check_fp16(request, target):
    """The flag that allows a refit must change no value."""

    def compare(body, inputs, bound=BOUNDS["fp16"], **constants):
        model = network(body, inputs, **constants)
        flags = [trt.BuilderFlag.REFIT] * (request.param == "refittable")
        plan = build_plan(model, target, trt.BuilderFlag.FP16, *flags)
        skip_unless_runnable(target)
        actual = trt.Model(plan, target).run(inputs)
        for name, expected in reference(model, inputs).items():
            assert_close(actual[name], expected, bound, name)
        return actual

    return compare


# --- Scales ---


@ROWS
@pytest.mark.parametrize("gain", [1e-12, 1e-7, 1e-4, 1e4, 1e7, 1e12])
def test_weights_beyond_fp16_and_what_they_make(check_fp16, rows, gain):
    body = "a = MatMul(x, w)  b = Add(a, bias)  r = Relu(b)  y = MatMul(r, v)"
    bias = randn(32) * np.float32(gain)
    check_fp16(body, {"x": randn(rows, 32)}, w=dense(gain), bias=bias, v=dense(1 / gain))


@pytest.mark.parametrize("gain", [1e-8, 1e8])
@pytest.mark.parametrize("groups", [1, 16])
def test_filters_beyond_fp16(check_fp16, gain, groups):
    body = f"""a = Conv<pads = [1, 1, 1, 1], group = {groups}>(x, w)  r = Relu(a)
               p = MaxPool<kernel_shape = [2, 2]>(r)  c = Concat<axis = 1>(p, p)  y = Conv(c, v)"""
    w = weights(16, 16 // groups, 3, 3, fan_in=9) * np.float32(gain)
    v = weights(8, 32, 1, 1, fan_in=32) / np.float32(gain)
    check_fp16(body, {"x": randn(2, 16, 9, 9)}, w=w, v=v)


def test_weights_on_the_left(check_fp16):
    check_fp16("y = MatMul(w, x)", {"x": randn(32, 40)}, w=dense(1e-9))


def test_small_gains_add_up(check_fp16):
    body = "a0 = Identity(x) " + " ".join(f"a{i + 1} = MatMul(a{i}, w)" for i in range(8))
    check_fp16(body, {"x": randn(20, 32)}, bound=2 * BOUNDS["fp16"], w=dense(0.1))


@pytest.mark.parametrize("odd", [1e-9, 1e9])
def test_one_channel_of_another_magnitude(check_fp16, odd):
    gains = np.float32([odd] + [1] * 31)
    inputs, w = {"x": randn(20, 32)}, dense()
    y = check_fp16("y = MatMul(x, w)", inputs, w=w * gains)["y"]
    assert_close(y / gains, inputs["x"] @ w, BOUNDS["fp16"])
    body = "a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, v)"
    check_fp16(body, inputs, w=w * gains, v=dense() / gains[:, None])


@pytest.mark.parametrize("gain", [1e-8, 1e8])
def test_table_of_embeddings_beyond_fp16(check_fp16, gain):
    inputs = {"i": randint(0, 32, 20)}
    check_fp16("e = Gather(t, i)  y = MatMul(e, w)", inputs, t=dense(gain), w=dense())


@ROWS
def test_gated_layer_overflows_a_residual_stream(check_fp16, rows):
    """As in T5, the hidden layer and the stream pass 65504, and a normalization follows."""
    body = """n = LayerNormalization(x, g)  a = MatMul(n, w)  b = MatMul(n, u)  e = Gelu(a)
              h = Mul(e, b)  o = MatMul(h, v)  r = Add(x, o)  m = LayerNormalization(r, g)
              p = MatMul(m, u)  s = Add(r, p)  y = LayerNormalization(s, g)"""
    constants = {"g": ONES, "w": dense(300), "u": dense(300), "v": dense(20)}
    check_fp16(body, {"x": randn(rows, 32)}, **constants)


@ROWS
def test_sum_of_unknown_terms_overflows_before_a_normalization(check_fp16, rows):
    body = """p = MatMul(x, e)  q = MatMul(x, f)  r = Add(p, q)  n = LayerNormalization(r, g)
              m = MatMul(n, e)  s = Add(r, m)  y = LayerNormalization(s, g)"""
    check_fp16(body, {"x": 50000 * np.sign(randn(rows, 32))}, e=EYE, f=EYE * 0.75, g=ONES)


@pytest.mark.parametrize("centred", ["d = Identity(r)", "m = ReduceMean(r, last)  d = Sub(r, m)"])
def test_sum_overflows_before_a_normalization_that_is_spelled_out(check_fp16, centred):
    body = f"""p = MatMul(x, e)  q = MatMul(x, f)  r = Add(p, q)  {centred}  s = Mul(d, d)
               t = ReduceSum(s, last)  l = Sqrt(t)  y = Div(d, l)"""
    check_fp16(body, {"x": 50000 * np.sign(randn(20, 32))}, e=EYE, f=EYE * 0.75, last=[-1])


def test_a_normalized_value_cancels_its_shift(check_fp16):
    inputs = {"x": np.float32([[288, -288] * 16])}
    body = "p = MatMul(x, w)  y = LayerNormalization(p, g, g)"
    assert check_fp16(body, inputs, w=256 * EYE, g=ONES)["y"].tolist() == [[2, 0] * 16]


def test_epsilon_counts_where_a_normalization_reads_a_scaled_tensor(check_fp16):
    body = "p = MatMul(x, w)  y = LayerNormalization<epsilon = 2.0>(p, g)"
    check_fp16(body, {"x": randn(20, 32)}, w=dense(), g=ONES)


@pytest.mark.parametrize("gain", [1, 1e-8])
def test_sum_of_two_scaled_convolutions(check_fp16, gain):
    inputs = {"x": randn(2, 32, 6, 6), "z": randn(2, 32, 6, 6) * np.float32(1000)}
    body = "a = Conv(x, w)  b = Conv(z, u)  s = Add(a, b)  y = Conv(s, v)"
    w, u, v = (dense(each).reshape(32, 32, 1, 1) for each in (gain, gain / 1000, 1 / gain))
    check_fp16(body, inputs, w=w, u=u, v=v)


def test_bounded_activation_carries_its_bound(check_fp16):
    """Every term has one sign, so the sums reach their bounds and not their typical size."""
    body = "s = Sigmoid(x)  a = MatMul(s, w)  b = MatMul(a, w)  c = MatMul(b, w)  y = MatMul(c, w)"
    check_fp16(body, {"x": randn(20, 256)}, w=np.full((256, 256), 0.5, np.float32))


@pytest.mark.parametrize(
    "masked",
    ["m = Where(keep, a, low)", "k = Cast<to = 1>(drop)  b = Mul(k, low)  m = Add(a, b)"],
    ids=["select", "add"],
)
def test_a_mask_does_not_swamp_what_it_leaves(check_fp16, masked):
    keep = np.arange(6)[:, None] < np.full((20, 1, 1), 4)
    inputs = {"x": randn(20, 6, 32), "keep": keep}
    body = f"""a = MatMul(x, w)  drop = Not(keep)  {masked}
               p = ReduceMax<keepdims = 0>(m, axes)  y = MatMul(p, w)"""
    check_fp16(body, inputs, outputs=["y"], w=dense(), low=-1e9, axes=[1])


def test_scores_beyond_fp16(check_fp16):
    """A head of 20 channels is not fused. The scores are a million, and one of each row wins."""
    inputs = {"q": 1000 * np.eye(20, dtype=np.float32), "v": randn(20, 20)}
    check_fp16("s = MatMul(q, q)  p = Softmax(s)  y = MatMul(p, v)", inputs)


# --- Refits ---


@pytest.mark.parametrize("gain", [1e-9, 1e9])
def test_refit_with_weights_beyond_fp16(target, gain):
    inputs, w = {"x": randn(20, 32)}, dense()
    model = network("a = MatMul(x, w)  y = Add(a, b)", inputs, w=w, b=randn(32))
    engine = build_engine(model, target, trt.BuilderFlag.FP16, trt.BuilderFlag.REFIT)
    new = {"w": w * np.float32(gain), "b": randn(32) * np.float32(gain)}
    refitter = trt.Refitter(engine, Log())
    assert all(refitter.set_named_weights(*item) for item in new.items())
    assert refitter.refit_cuda_engine()
    y = run(engine.create_execution_context(), inputs)["y"]
    assert_close(y, inputs["x"] @ new["w"] + new["b"], BOUNDS["fp16"])


def test_refit_turns_a_bias_into_a_mask(target):
    inputs, body = {"x": randn(2, 32)}, "a = MatMul(x, w)  s = Add(a, mask)  y = Softmax(s)"
    mask = np.float32(np.arange(32) >= [[20], [0]]) * np.float32(-1e9)
    model = network(body, inputs, w=EYE, mask=0 * mask)
    engine = build_engine(model, target, trt.BuilderFlag.FP16, trt.BuilderFlag.REFIT)
    refitter = trt.Refitter(engine, Log())
    assert refitter.set_named_weights("mask", mask)
    assert refitter.refit_cuda_engine()
    expected = reference(network(body, inputs, w=EYE, mask=mask), inputs)["y"]
    assert_close(run(engine.create_execution_context(), inputs)["y"], expected, BOUNDS["fp16"])


def test_refit_refuses_an_inner_bias_that_fp16_cannot_hold(target):
    body = "a = MatMul(x, w)  s = Add(a, b)  y = MatMul(s, w)"
    model = network(body, {"x": randn(20, 32)}, w=dense(), b=randn(32))
    engine = build_engine(model, target, trt.BuilderFlag.FP16, trt.BuilderFlag.REFIT)
    refitter = trt.Refitter(engine, log := Log())
    assert refitter.set_named_weights("b", 1e6 * ONES)
    assert not refitter.refit_cuda_engine()
    assert "node_s" in log.errors
    assert "FP16" in log.errors


# --- Values that must not be rounded ---


@pytest.mark.parametrize("precision", ["fp16", "bf16", "tf32"])
@pytest.mark.parametrize("positions", [np.int64, np.float32])
def test_rotary_angles_by_matmul(target, precision, positions):
    inputs = {"at": np.arange(7000, 7040).astype(positions)[None]}
    rates = np.float32(10000 ** -(np.arange(32) / 32))[:, None]
    body = "p = Cast<to = 1>(at)  a = MatMul(rates, p)  t = Transpose(a)  y = Cos(t)  z = Sin(t)"
    check(network(body, inputs, rates=rates), inputs, target, precision, bound=1e-5)


@pytest.mark.parametrize("precision", ["fp16", "tf32"])
def test_integers_stay_exact_through_a_product(target, precision):
    inputs = {"i": randint(100000, 200000, 20, 32)}
    model = network("f = Cast<to = 1>(i)  y = MatMul(f, w)", inputs, w=EYE - np.roll(EYE, 1, 0))
    check(model, inputs, target, precision, bound=1e-7)


@pytest.mark.parametrize("precision", ["fp16", "tf32"])
@pytest.mark.parametrize(
    "use",
    [
        "y = Floor(a)",
        "y = Greater(a, limit)",
        "y = Mod<fmod = 1>(a, four)",
        "i = Cast<to = 7>(a)  y = Gather(table, i)",
        "y = ArgMax<axis = 1>(a)",
    ],
)
def test_steps_see_unrounded_values(target, precision, use):
    """FP16 and TF32 have only multiples of 4 here."""
    inputs = {"x": np.float32(4096.25 + randint(0, 8, 20, 32) / 2)}
    constants = {"w": EYE, "limit": 4097.0, "four": 4.0, "table": np.arange(5000)}
    check(network(f"a = MatMul(x, w)  {use}", inputs, **constants), inputs, target, precision)


@pytest.mark.parametrize("precision", ["fp16", "tf32"])
@pytest.mark.parametrize("summed", ["by an operator", "in a loop"])
def test_pitch_stays_exact_for_the_wave_that_is_made_from_it(target, precision, summed):
    total = {
        "by an operator": "phase = CumSum(pitch, zero)",
        "in a loop": """last, phase = Scan<num_scan_inputs = 1, body = b (float[1] s, float[1] p)
            => (float[1] t, float[1] u) { t = Add(s, p)  u = Identity(t) }>(start, pitch)""",
    }[summed]
    model = parse(
        f"""(float[400, 32] x) => (float[400, 1] y, float[400, 1] pitch)
        {{ a = MatMul(x, w)  r = Relu(a)  b = MatMul(r, w)  s = Relu(b)  pitch = MatMul(s, v)
           {total}  y = Sin(phase) }}""",
        w=dense(),
        v=np.abs(dense(outputs=1)),
        zero=0,
        start=np.zeros(1, np.float32),
    )
    check(model, {"x": randn(400, 32)}, target, precision, bound=2e-4)


def test_logarithm_of_tiny_probabilities(target):
    inputs = {"x": 10 * randn(20, 32)}
    body = "a = MatMul(x, w)  p = Softmax(a)  y = Log(p)  s = Sigmoid(a)  z = Log(s)"
    model = network(body, inputs, w=EYE)
    actual = build(model, target, precision="fp16").run(inputs)
    x = np.float64(inputs["x"])
    assert_close(actual["y"], np.float32(x - np.log(np.exp(x).sum(1, keepdims=True))), 3e-3)
    assert_close(actual["z"], np.float32(-np.log1p(np.exp(-x))), 3e-3)


def test_a_last_step_leaves_the_network_on_tensor_cores():
    body = "a = MatMul(x, w)  r = Relu(a)  b = MatMul(r, w)  y = ArgMax<axis = 1>(b)"
    model = network(body, {"x": randn(80, 32)}, w=dense())
    layers = trt.compile(model, target="sm_90", precision="fp16").layers
    assert sum(schedule.startswith("wgmma") for _, schedule in layers) == 2


# --- What cannot be proved ---

UNPROVED = {
    "input": ("y = MatMul(x, w)", 1e5, "node_y"),
    "product": ("a = MatMul(x, four)  y = MatMul(a, w)", 3e4, "node_a"),
    "sum": ("a = MatMul(x, w)  s = Add(a, a)  y = MatMul(s, w)", 4e4, "node_s"),
    "square": ("s = Mul(x, x)  y = MatMul(s, w)", 300, "node_y"),
    "attention": ("s = MatMul(x, k)  p = Softmax(s)  t = MatMul(p, w)  y = Neg(t)", 1e5, "node_s"),
}


@pytest.mark.tensor_cores
@ROWS
@pytest.mark.parametrize("case", UNPROVED)
def test_overflow_names_its_layer(target, rows, case):
    body, large, layer = UNPROVED[case]
    inputs = {"x": randn(rows, 32)}
    model = network(body, inputs, w=EYE, four=4 * EYE, k=dense())
    compiled = build(model, target, precision="fp16")
    wild = inputs["x"].copy()
    wild[-1, 13] = -large
    with pytest.raises(trt.Error, match=f"{layer}.*FP16.*FP32"):
        compiled.run({"x": wild})
    assert_close(compiled.run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["fp16"])


def test_overflow_in_a_recurrence(target):
    model = parse(
        """(float[20, 32] x, int64 n) => (float[20, 32] y) <bool yes = {1}>
        { y = Loop(n, yes, x) <body = b (int64 i, bool c, float[20, 32] s)
              => (bool d, float[20, 32] t) { d = Identity(c)  t = MatMul(s, w) }> }""",
        w=4 * EYE,
    )
    compiled, x = build(model, target, precision="fp16"), np.ones((20, 32), np.float32)
    with pytest.raises(trt.Error, match="FP16"):
        compiled.run({"x": x, "n": np.array(12)})
    assert_close(compiled.run({"x": x, "n": np.array(3)})["y"], 64 * x)


def test_the_remedy_for_an_overflow_works(target):
    inputs = {"x": 1e5 * randn(20, 32)}
    model = network("y = MatMul(x, w)", inputs, w=dense())
    pinned = build(model, target, precision="fp16", layer_precisions={"node_y": "fp32"})
    assert_close(pinned.run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["tf32"])


@ROWS
def test_infinities_are_no_overflow_and_hide_none(target, rows):
    inputs = {"x": randn(rows, 32)}
    inputs["x"][0, :2] = np.inf, np.nan
    inputs["x"][1, 0] = -np.inf
    model = network("a = MatMul(x, w)  y = MatMul(a, w)", inputs, w=np.abs(dense()) + 0.01)
    compiled = check(model, inputs, target, "fp16")
    inputs["x"][1, 1] = 65520
    with pytest.raises(trt.Error, match="FP16"):
        compiled.run(inputs)


def test_a_network_of_halves_overflows_as_it_is_written(target):
    inputs = {"x": np.full((20, 32), 300, np.float16), "f": randn(20, 32)}
    body = "y = MatMul(x, h)  z = MatMul(f, w)"
    model = network(body, inputs, h=np.float16(300 * EYE), w=dense())
    assert np.isposinf(build(model, target, precision="fp16").run(inputs)["y"]).all()
