"""A seeded generator of valid ONNX graphs that mix what fuses."""

import re

import numpy as np

from .contractions import Contractions
from .draft import SIZES, Unsuitable, need
from .graph import Graph, Value
from .layers import Layers
from .views import Views


class Generator(Layers, Contractions, Views):
    def opening(self):
        """The first input's shape, and the steps that take it to a schedule of its own."""
        pick, symbols = self.pick, ["N", "M"] * (4 * self.is_dynamic)
        few, sizes = [1, 1, 2, 3, 8, 16, *symbols[:2]], SIZES + symbols
        if self.chance(0.6):
            return [pick(sizes) for _ in range(pick([1, 2, 2, 3, 3, 4, 4, 4]))], []
        return pick(
            [
                ([pick(few), pick([96, 128, 256, 520, 1024])], [self.dense, self.gated]),
                ([pick(few), 3, pick(sizes), pick(sizes)], [self.convolution]),
                ([pick(few[:4]), pick(few[:4]), 1, pick([16, 32, 64, 128])], [self.product]),
                ([pick(few), pick([4099, 20_000, 70_001])], [self.reduce, self.along_axis]),
                ([pick(few), pick(SIZES), pick(sizes), pick(sizes)], [self.concat]),
                ([pick([2200, 3001, 4600]), pick([8, 13, 32])], [self.hidden]),
                ([pick(few), pick([8, 24, 65]), pick(sizes), pick(sizes)], [self.depthwise]),
            ]
        )

    def graph(self):
        kinds = [self.unary, self.binary, self.dense, self.convolution] * 4
        kinds += [self.transpose, self.reshape, self.product, self.along_axis, self.reduce] * 2
        kinds += [self.where, self.rounded, self.branch, self.loop, self.deconvolution]
        kinds += [self.pooling, self.expand, self.slice, self.concat, self.pad, self.gather]
        kinds += [self.gated, self.normalization, self.spelled_out] * 2
        kinds += [self.triangle, self.scatter, self.gemm, self.recurrent, self.shortcut]
        kinds += [self.excitation, self.greatest, self.tile, self.resize, self.depth_to_space]
        kinds += [self.masked_attention, *[self.cache] * 3 * self.is_dynamic]
        kinds += [self.hidden, self.depthwise]
        # What shares a kernel with each kind.
        followers = {
            self.concat: [self.dense, self.convolution],
            self.hidden: [self.layer_norm, self.dense],
            self.layer_norm: [self.hidden, self.dense, self.gated],
            self.depthwise: [self.excitation],
        }
        while not self.pool:
            shape, suited = self.opening()
            self.pool = [self.input(shape)] if self.fits(shape) else []

        steps, caches, nodes_left = [], [], self.random.randint(3, 30)
        while nodes_left > 0:
            x = self.pool[-1] if self.chance(0.7) else self.pick(self.pool)
            kind = self.pick(suited if suited and self.chance(0.6) else kinds)
            try:
                nodes, shape = kind(x)
                need(self.fits(shape))
            except Unsuitable:
                continue
            self.pool.append(Value(self.name("v"), tuple(shape)))
            suited = followers.get(kind, [])
            steps.append((self.pool[-1], nodes))
            caches += self.pool[-1:] * (kind == self.cache)
            nodes_left -= len(re.findall(r"= [A-Z]", nodes))

        read = set(re.findall(r"\w+", " ".join(nodes for _, nodes in steps)))
        read -= {value.name for value in caches}
        outputs = [value for value, _ in steps if value.name not in read or self.chance(0.1)]
        runs = [
            {
                name: np.asarray(self.data.standard_normal(self.sizes(x.shape, binding)), "f")
                for name, x in self.inputs.items()
            }
            for binding in self.bindings
        ]
        precision = self.pick(["fp32", "tf32", "fp16", "fp16", "bf16"])
        options = (precision, self.chance(0.5))
        return Graph(self.inputs, self.constants, steps, outputs, runs, *options).pruned()


def generate(seed):
    return Generator(seed).graph()
