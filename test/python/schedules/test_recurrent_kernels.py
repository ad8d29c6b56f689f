"""Loops around one GEMM, which run as one launch with their weights on chip."""

import numpy as np
import pytest

from graphs import network, parse, randint, randn, weights
from support import check

pytestmark = pytest.mark.kernel

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def make_layer(kind, length, batch, hidden, directions=1, has_lengths=False, dims=None):
    """Gives the model, and a function from a length and a batch size to its inputs."""
    states = ["h", "c"] if kind == "LSTM" else ["h"]

    def make_inputs(length, batch):
        inputs = {"x": randn(length, batch, 24)}
        inputs |= {name: randn(directions, batch, hidden) / 2 for name in states}
        if has_lengths:
            inputs["lengths"] = randint(1, length + 1, batch).astype(np.int32)
        return inputs

    attributes = f"hidden_size = {hidden}" + ", linear_before_reset = 1" * (kind == "GRU")
    attributes += ', direction = "bidirectional"' * (directions == 2)
    lengths = "lengths" if has_lengths else ""
    body = f"""y, {", ".join(f"last_{name}" for name in states)} =
               {kind}<{attributes}>(x, w, r, b, {lengths}, {", ".join(states)})"""
    width = GATES[kind] * hidden
    constants = {
        "w": weights(directions, width, 24, fan_in=24),
        "r": weights(directions, width, hidden, fan_in=2 * hidden),
        "b": randn(directions, 2 * width) / 4,
    }
    return network(body, make_inputs(length, batch), dims, **constants), make_inputs


def on_hopper(target):
    return "recurrent" if target == "sm_90" else None


@pytest.mark.parametrize(
    ("kind", "length", "batch", "hidden", "directions", "has_lengths", "precision"),
    [
        ("LSTM", 20, 16, 512, 1, False, "fp16"),
        ("LSTM", 2, 1, 8, 1, False, "fp16"),
        ("LSTM", 9, 33, 256, 2, False, "fp16"),
        ("LSTM", 7, 5, 200, 2, True, "fp16"),
        ("LSTM", 6, 150, 72, 1, False, "bf16"),
        ("GRU", 11, 3, 320, 1, True, "fp16"),
        ("GRU", 5, 40, 128, 2, False, "bf16"),
        ("RNN", 13, 9, 1024, 1, False, "fp16"),
        ("RNN", 4, 70, 40, 2, False, "fp16"),
    ],
)
def test_layers(target, kind, length, batch, hidden, directions, has_lengths, precision):
    model, make_inputs = make_layer(kind, length, batch, hidden, directions, has_lengths)
    check(model, make_inputs(length, batch), target, precision, schedule=on_hopper(target))


def test_any_length_and_batch(target):
    """One iteration, and more rows than the clusters are good for, take a launch for each step."""
    dims = {"x": ("T", "N", 24), "h": (1, "N", 128), "c": (1, "N", 128)}
    model, make_inputs = make_layer("LSTM", 2, 2, 128, dims=dims)
    runs = [make_inputs(*sizes) for sizes in [(5, 4), (1, 3), (30, 17), (2, 3000), (3, 1)]]
    check(model, runs, target, "fp16", schedule=on_hopper(target))


def test_weights_that_do_not_fit_on_chip(target):
    model, make_inputs = make_layer("LSTM", 3, 2, 1024)
    compiled = check(model, make_inputs(3, 2), target, "fp16")
    assert not any(schedule.startswith("recurrent") for _, schedule in compiled.layers)


SCAN = """(float[6, 96] first, float[6, 96] zero, float[12, 6, 96] xs {more}) =>
          (float[6, 96] last, float[6, 96] total, float[12, 6, 96] ys) {{
    last, total, ys = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = step (
        float[6, 96] h, float[6, 96] sum, float[6, 96] x) =>
        (float[6, 96] next, float[6, 96] more, float[6, 96] y) {{
      p = MatMul(h, w)  q = Add(p, x)  next = Tanh(q)  {summed}  y = Relu(q)
    }}>(first, zero, xs) }}"""


@pytest.mark.parametrize("are_weights_input", [False, True])
def test_any_loop_of_that_form(target, are_weights_input):
    inputs = {"first": randn(6, 96), "zero": randn(6, 96), "xs": randn(12, 6, 96)}
    constants = {}
    (inputs if are_weights_input else constants)["w"] = weights(96, 96, fan_in=200)
    more = ", float[96, 96] w" * are_weights_input
    model = parse(SCAN.format(more=more, summed="more = Add(sum, next)"), **constants)
    check(model, inputs, target, "fp16", schedule=on_hopper(target))


def test_a_state_whose_elements_move(target):
    inputs = {"first": randn(6, 96), "zero": randn(6, 96), "xs": randn(12, 6, 96)}
    text = SCAN.format(more="", summed="moved = Gather<axis = 1>(sum, order)  more = Add(moved, q)")
    model = parse(text, w=weights(96, 96, fan_in=200), order=np.roll(np.arange(96), 5))
    check(model, inputs, target, "fp16")


def test_weights_of_each_iteration(target):
    inputs = {"first": randn(6, 96), "all": weights(12, 96, 96, fan_in=96)}
    model = parse(
        """(float16[6, 96] first, float16[12, 96, 96] all) => (float16[6, 96] last) {
            last = Scan<num_scan_inputs = 1, body = step (float16[6, 96] h, float16[96, 96] w)
                => (float16[6, 96] next) { p = MatMul(h, w)  next = Tanh(p) }>(first, all) }"""
    )
    check(model, {name: x.astype(np.float16) for name, x in inputs.items()}, target, "fp16")
