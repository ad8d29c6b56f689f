"""Random nests of loops and branches that swap, pass on and update tensors in place.

The host decides some of them and moves references; the device decides others and copies.
"""

import itertools
import random

import numpy as np
import pytest

from engines import bind, build_engine
from graphs import parse, randint, randn
from support import reference

MAX_DEPTH = 3


def declare(names):
    return ", ".join(f"float[4] {name}" for name in names)


class Block:
    """The text of a graph, and the vectors of 4 small integers that it can see."""

    def __init__(self, rng, names, values, depth):
        self.rng, self.names, self.values, self.depth = rng, names, list(values), depth
        self.text = ""

    def new(self, count):
        return list(itertools.islice(self.names, count))

    def pick(self):
        return self.rng.choice(self.values[-5:])

    def emit(self, expression):
        name = next(self.names)
        self.text += f" {name} = {expression}"
        return name

    def nest(self, arguments, steps):
        return Block(self.rng, self.names, self.values + arguments, self.depth + 1).fill(steps)

    def results(self, count):
        return [self.emit(f"Identity({self.pick()})") for _ in range(count)]

    def fill(self, steps):
        kinds = [self.scatter, self.compute] + [self.loop, self.branch] * (self.depth < MAX_DEPTH)
        for _ in range(steps):
            self.values += self.rng.choice(kinds)()
        return self

    def scatter(self):
        update = self.emit(f"Gather({self.pick()}, first)")
        return [self.emit(f"ScatterElements({self.pick()}, at, {update})")]

    def compute(self):
        a, b = self.pick(), self.pick()
        return [
            self.emit(self.rng.choice([f"Max({a}, {b})", f"Add({a}, one)", f"Gather({a}, turn)"]))
        ]

    def loop(self):
        count = self.rng.randint(1, 3)
        states, (index, goes_on), results = self.new(count), self.new(2), self.new(count)
        body = self.nest(states, self.rng.randint(1, 3))
        nexts, condition = body.results(count), body.emit(f"Identity({goes_on})")
        limit = self.rng.choice(["trips", "size"])
        firsts = ", ".join(self.pick() for _ in states)
        self.text += f""" {", ".join(results)} = Loop({limit}, yes, {firsts})
            <body = g (int64 {index}, bool {goes_on}, {declare(states)})
                => (bool {condition}, {declare(nexts)}) {{ {body.text} }}>"""
        return results

    def branch(self):
        results, graphs = self.new(self.rng.randint(1, 2)), []
        for _ in range(2):
            body = self.nest([], self.rng.randint(0, 2))
            outputs = body.results(len(results))
            graphs.append(f"g () => ({declare(outputs)}) {{ {body.text} }}")
        total = self.emit(f"ReduceSum<keepdims = 0>({self.pick()})")
        condition = self.emit(self.rng.choice(["Less(size, three)", f"Less({total}, one)"]))
        self.text += f""" {", ".join(results)} =
            If({condition}) <then_branch = {graphs[0]}, else_branch = {graphs[1]}>"""
        return results


@pytest.mark.parametrize("seed", range(12))
def test_outputs_may_replace_the_inputs(target, seed):
    names = (f"v{i}" for i in itertools.count())
    main = Block(random.Random(seed), names, ["x", "z"], 0).fill(4)
    outputs = main.results(3)
    model = parse(
        f"""(float[4] x, float[4] z, float[N] sized, int64 trips, int64[1] at)
            => ({declare(outputs)}) {{ size = Size(sized) {main.text} }}""",
        three=3,
        yes=True,
        one=1.0,
        first=[0],
        turn=[1, 2, 3, 0],
    )
    context = build_engine(model, target).create_execution_context()
    for size, trips in ((2, 3), (2, 0), (4, 2)):
        inputs = {name: randint(-9, 9, 4).astype(np.float32) for name in "xz"}
        inputs |= {"sized": randn(size), "trips": np.array(trips), "at": np.array([2])}
        tensors = bind(context, inputs)
        for output, replaced in zip(outputs, "xz", strict=False):
            tensors[output] = tensors[replaced]
            context.set_tensor_address(output, tensors[output].data_ptr())
        assert context.execute_async_v3(0)
        for name, expected in reference(model, inputs).items():
            np.testing.assert_array_equal(tensors[name].cpu(), expected)
