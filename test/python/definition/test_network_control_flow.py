"""ILoop and IIfConditional."""

import numpy as np
import pytest

import trt
from defining import Definition, ort
from graphs import randn

COUNT, WHILE = trt.TripLimit.COUNT, trt.TripLimit.WHILE
LAST, ALL, REVERSED = trt.LoopOutput.LAST_VALUE, trt.LoopOutput.CONCATENATE, trt.LoopOutput.REVERSE


def out(layer):
    return layer.get_output(0)


def test_lstm_cell(target):
    d = Definition(target)
    x, w, r, first = randn(7, 3, 5), randn(1, 32, 5) / 2, randn(1, 32, 8) / 2, randn(3, 8)
    sequence, start = d.input(x, (-1, 3, 5)), d.input(first)
    steps = out(d.add("gather", out(d.add("shape", sequence)), d.constant(0), 0))
    loop = d.network.add_loop()
    loop.add_trip_limit(steps, COUNT)
    h, c = loop.add_recurrence(start), loop.add_recurrence(start)

    def project(tensor, matrix):
        how = trt.MatrixOperation
        return out(d.add("matrix_multiply", tensor, how.NONE, d.constant(matrix), how.TRANSPOSE))

    def apply(name, tensor):
        return out(d.add("activation", tensor, trt.ActivationType[name]))

    sums = d.op("SUM", project(out(loop.add_iterator(sequence)), w[0]), project(out(h), r[0]))
    assert sums.shape == (3, 32)
    i, o, f, g = (
        apply(
            "TANH" if n == 3 else "SIGMOID", out(d.add("slice", sums, (0, 8 * n), (3, 8), (1, 1)))
        )
        for n in range(4)
    )
    cell = d.op("SUM", d.op("PROD", f, out(c)), d.op("PROD", i, g))
    hidden = d.op("PROD", o, apply("TANH", cell))
    c.set_input(1, cell)
    h.set_input(1, hidden)
    every = loop.add_loop_output(hidden, ALL)
    every.set_input(1, steps)

    y, last_h, last_c = ort(
        "y, h, c = LSTM<hidden_size=8>(x,w,r,,,s,s)", x=x, w=w, r=r, s=first[None]
    )
    d.expect(every, y[:, 0])
    d.expect(loop.add_loop_output(out(h), LAST), last_h[0])
    d.expect(loop.add_loop_output(out(c), LAST), last_c[0])
    assert every.loop is loop
    d.check()


@pytest.mark.parametrize("start", [1.0, 500.0])
def test_while_loop_pads_its_outputs(target, start):
    d = Definition(target)
    loop = d.network.add_loop()
    value = loop.add_recurrence(d.input(np.array(start, np.float32)))
    value.set_input(1, d.op("PROD", out(value), d.constant(3, np.float32)))
    loop.add_trip_limit(d.op("LESS", out(value), d.constant(100, np.float32)), WHILE)
    seen = loop.add_loop_output(out(value), REVERSED)
    seen.set_input(1, d.constant(7, np.int32))
    d.expect(
        loop.add_loop_output(out(value), LAST), np.array(243 if start == 1 else 500, np.float32)
    )
    d.expect(seen, np.float32([81, 27, 9, 3, 1, 0, 0] if start == 1 else [0] * 7))
    d.check()


def test_nested_constructs(target):
    """Running sums of the rows, backwards, in which a negative element counts double."""
    d = Definition(target)
    x = randn(3, 4)
    rows, columns, sign = d.network.add_loop(), d.network.add_loop(), d.network.add_if_conditional()
    rows.add_trip_limit(d.constant(3), COUNT)
    columns.add_trip_limit(d.constant(4), COUNT)
    zero = d.constant(0, np.float32)
    row = out(rows.add_iterator(d.input(x), 0, True))
    element = out(columns.add_iterator(row))
    total, partial = rows.add_recurrence(zero), columns.add_recurrence(zero)
    sign.set_condition(d.op("LESS", element, zero))
    inside = out(sign.add_input(element))
    counted = out(sign.add_output(d.op("SUM", inside, inside), inside))
    partial.set_input(1, d.op("SUM", out(partial), counted))
    grown = d.op("SUM", out(total), out(columns.add_loop_output(out(partial), LAST)))
    total.set_input(1, grown)
    d.expect(rows.add_loop_output(grown, ALL), np.where(x < 0, 2 * x, x)[::-1].sum(1).cumsum())
    d.check()


@pytest.mark.parametrize("condition", [False, True])
def test_conditional(target, condition):
    d = Definition(target)
    x = randn(4, 3)
    conditional = d.network.add_if_conditional()
    conditional.set_condition(d.input(np.array(condition)))
    inside = out(conditional.add_input(d.input(x)))
    doubled = out(d.add("concatenation", [inside, inside]))
    chosen = conditional.add_output(doubled, out(d.add("unary", inside, trt.UnaryOperation.EXP)))
    assert out(chosen).shape == (-1, 3)
    d.expect(chosen, np.concatenate([x, x]) if condition else np.exp(x))
    d.check()


def test_shapes_follow_a_change_inside_a_loop():
    d = Definition()
    loop = d.network.add_loop()
    loop.add_trip_limit(d.constant(2), COUNT)
    part = d.add("slice", out(loop.add_iterator(d.input(randn(2, 4)))), (0,), (3,), (1,))
    y = out(loop.add_loop_output(out(part), ALL))
    assert y.shape == (2, 3)
    part.shape = (1,)
    assert y.shape == (2, 1)


def test_mistakes_name_the_loop():
    d = Definition()
    loop = d.network.add_loop()
    loop.name = "ö" * 2048
    value = loop.add_recurrence(d.input(randn(2)))
    twice = d.op("SUM", out(value), out(value))
    d.network.mark_output(out(loop.add_loop_output(out(value), LAST)))
    assert d.failure() == f"loop '{loop.name}': expected a trip limit, got none"
    loop.add_trip_limit(d.constant(2), COUNT)
    assert "its next value as input 1" in d.failure()
    value.set_input(1, twice)
    d.plan()
    d.network.mark_output(twice)
    assert f"is used outside of loop '{loop.name}'" in d.failure()
    d.network.unmark_output(twice)
    value.set_input(1, d.network.get_output(0))
    assert "its output is its own input" in d.failure()
