"""A graph while it is being generated."""

import math
import random

import ml_dtypes
import numpy as np

from .graph import Value

# 1, primes, whole vectors and tiles, and one past them.
SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 24, 31, 32, 33, 64, 65, 96, 128, 129, 257]
MOST_ELEMENTS = 150_000
FP8 = ml_dtypes.float8_e4m3fn


def is_static(size):
    return isinstance(size, int)


def derive(formula, *sizes):
    text = formula.format(*(size if is_static(size) else f"({size})" for size in sizes))
    return eval(text) if all(map(is_static, sizes)) else text


class Unsuitable(Exception):
    """The chosen kind of step does not apply to the chosen value."""


def need(condition):
    if not condition:
        raise Unsuitable


class Draft:
    """A step is a method from a value to nodes, whose result is `$`, and that result's shape."""

    def __init__(self, seed):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.bindings = [
            {name: self.pick(sizes) for name in "NMP"}
            for sizes in (SIZES[2:17], [0, 1, 1, 2, 3, 8, 9])
        ]
        self.is_dynamic, self.prefers_fp8 = self.chance(0.4), self.chance(0.25)
        self.inputs, self.constants, self.pool, self.count = {}, {}, [], 0

    def chance(self, probability):
        return self.random.random() < probability

    def takes_fp8(self):
        return self.prefers_fp8 != self.chance(0.05)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def sizes(self, shape, binding):
        return [eval(str(size), dict(binding)) for size in shape]

    def fits(self, shape):
        actual = [self.sizes(shape, binding) for binding in self.bindings]
        return len(shape) <= 5 and all(
            min(sizes, default=0) >= 0 and math.prod(max(n, 1) for n in sizes) <= MOST_ELEMENTS
            for sizes in actual
        )

    def is_filled(self, shape):
        return all(0 not in self.sizes(shape, binding) for binding in self.bindings)

    def constant(self, array):
        name = self.name("c")
        self.constants[name] = array
        return name

    def integers(self, *values):
        return self.constant(np.array(values, np.int64))

    def weights(self, *shape, fan_in=1):
        need(math.prod(shape) <= 2 * MOST_ELEMENTS)
        values = self.data.standard_normal(shape) / max(fan_in, 1) ** 0.5
        return self.constant(np.asarray(values, np.float32))

    def input(self, shape):
        need(self.fits(shape) and all(is_static(size) or size in ("N", "M") for size in shape))
        return self.add_input(shape)

    def add_input(self, shape):
        value = Value(self.name("x"), tuple(shape))
        self.inputs[value.name] = value
        return value

    def axis(self, x):
        need(x.rank > 0)
        return self.random.randrange(x.rank)

    def partner(self, x):
        """An earlier value, a constant or a new input that broadcasts to `x`."""
        earlier = [
            y
            for y in self.pool
            if y.rank <= x.rank
            and all(b in (a, 1) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
        ]
        if earlier and self.chance(0.5):
            return self.pick(earlier)
        shape = [size if self.chance(0.6) else 1 for size in x.shape]
        shape = shape[self.pick([0, 0, self.random.randint(0, x.rank)]) :]
        if self.chance(0.6):
            return self.weights(*(size if is_static(size) else 1 for size in shape))
        return self.input([size if is_static(size) or size in ("N", "M") else 1 for size in shape])

    def replaced(self, x, axis, *sizes, count=1):
        return (*x.shape[:axis], *sizes, *x.shape[axis + count :])
