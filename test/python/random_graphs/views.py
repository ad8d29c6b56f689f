"""Steps that only move elements."""

import numpy as np

from .draft import SIZES, Draft, derive, is_static, need


class Views(Draft):
    def transpose(self, x):
        need(x.rank > 1)
        order = self.random.sample(range(x.rank), x.rank)
        return f"$ = Transpose<perm = {order}>({x})", [x.shape[i] for i in order]

    def reshape(self, x):
        """Splits an axis or joins two, by a shape that is computed as exporters do."""
        axis, t = self.axis(x), self.name("t")
        size, count = x.shape[axis], 1
        if is_static(size) and size > 0 and self.chance(0.5):
            part = self.pick([n for n in range(1, size + 1) if size % n == 0])
            sizes, middle = (part, size // part), f"Identity({self.integers(part, size // part)})"
        else:
            need(axis + 1 < x.rank)
            sizes, count = [derive("{} * {}", *x.shape[axis : axis + 2])], 2
            middle = f"Mul({t}p, {t}q)"
        spans = {"a": (0, axis), "b": (axis + count, 8), "p": (axis, axis + 1)}
        spans["q"] = (axis + 1, axis + 2)
        nodes = [f"{t}{k} = Shape<start = {a}, end = {b}>({x})" for k, (a, b) in spans.items()]
        nodes += [f"{t}m = {middle}", f"{t} = Concat<axis = 0>({t}a, {t}m, {t}b)"]
        nodes.append(f"$ = Reshape<allowzero = 1>({x}, {t})")
        return "  ".join(nodes), self.replaced(x, axis, *sizes, count=count)

    def expand(self, x):
        axis, size, t = self.random.randint(0, x.rank), self.pick(SIZES[:8]), self.name("t")
        shape = self.integers(size, *[1] * (x.rank - axis))
        nodes = f"{t} = Unsqueeze({x}, {self.integers(axis)})  $ = Expand({t}, {shape})"
        return nodes, self.replaced(x, axis, size, count=0)

    def slice(self, x):
        axis, step = self.axis(x), self.pick([1, 1, 1, 2, 3, -1])
        size = x.shape[axis]
        most = size if is_static(size) else 4
        start = self.random.randint(0, most // 2)
        end = self.pick([self.random.randint(start, most), 1 << 30, -1])
        if step < 0:
            start, end = -1, -(1 << 30)
            need(self.is_filled(x.shape))
        bounds = ", ".join(map(self.integers, (start, end, axis, step)))
        size = derive(f"len(range({{}})[{start}:{end}:{step}])", size)
        return f"$ = Slice({x}, {bounds})", self.replaced(x, axis, size)

    def cache(self, x):
        """Appends `x` to an input whose length, P, is nothing else's."""
        axis = self.axis(x)
        need(all(is_static(size) or size in ("N", "M") for size in self.replaced(x, axis)))
        shape = self.replaced(x, axis, derive("{} + {}", "P", x.shape[axis]))
        need(self.fits(self.replaced(x, axis, derive("{} + 4 * {}", "P", x.shape[axis]))))
        past = self.add_input(self.replaced(x, axis, "P"))
        return f"$ = Concat<axis = {axis}>({past}, {x})", shape

    def concat(self, x):
        axis = self.axis(x)
        others = self.replaced(x, axis)
        alike = [y for y in self.pool if y.rank == x.rank and self.replaced(y, axis) == others]
        y = self.pick(alike)
        if self.chance(0.3):
            y = self.input(self.replaced(x, axis, self.pick([0, *SIZES])))
        each = self.pick([1] * 9 + [35])
        size = derive("({} + {}) * {}", x.shape[axis], y.shape[axis], each)
        parts = ", ".join(map(str, self.random.sample([x, y] * each, 2 * each)))
        return f"$ = Concat<axis = {axis}>({parts})", self.replaced(x, axis, size)

    def pad(self, x):
        axis, before, after = self.axis(x), self.pick([0, 1, 2]), self.pick([0, 1, 3])
        need(self.is_filled(x.shape))
        fill, mode = self.constant(np.float32(self.pick([0, 1.5]))), self.pick(["constant", "edge"])
        operands = f"{x}, {self.integers(before, after)}, {fill}, {self.integers(axis)}"
        size = derive("{} + {}", x.shape[axis], before + after)
        return f'$ = Pad<mode = "{mode}">({operands})', self.replaced(x, axis, size)

    def gather(self, x):
        axis = self.axis(x)
        need(self.is_filled(x.shape))
        size = x.shape[axis] if is_static(x.shape[axis]) else 1
        indices = self.data.integers(-size, size, self.pick([(), (1,), (5,), (16,), (2, 3)]))
        nodes = f"$ = Gather<axis = {axis}>({x}, {self.constant(np.asarray(indices))})"
        return nodes, self.replaced(x, axis, *indices.shape)

    def tile(self, x):
        axis, count = self.axis(x), self.pick([2, 3])
        repeats = self.integers(*(count if i == axis else 1 for i in range(x.rank)))
        size = derive("{} * {}", x.shape[axis], count)
        return f"$ = Tile({x}, {repeats})", self.replaced(x, axis, size)

    def resize(self, x):
        need(x.rank == 4 and self.is_filled(x.shape))
        scales, mode = self.constant(np.float32([1, 1, 2, 2])), self.pick(["nearest", "linear"])
        sizes = (derive("2 * {}", size) for size in x.shape[2:])
        return f'$ = Resize<mode = "{mode}">({x}, "", {scales})', (*x.shape[:2], *sizes)

    def depth_to_space(self, x):
        need(x.rank == 4 and is_static(x.shape[1]) and x.shape[1] % 4 == 0)
        sizes = (derive("2 * {}", size) for size in x.shape[2:])
        nodes = f'$ = DepthToSpace<blocksize = 2, mode = "{self.pick(["DCR", "CRD"])}">({x})'
        return nodes, (x.shape[0], x.shape[1] // 4, *sizes)
