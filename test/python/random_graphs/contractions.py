"""Steps that combine many elements into each result."""

import math

import ml_dtypes
import numpy as np

from .draft import FP8, MOST_ELEMENTS, SIZES, Draft, derive, is_static, need
from .graph import Value


class Contractions(Draft):
    def narrow_weights(self, shape, axis, name, in_blocks):
        """The node that dequantizes random weights, by output channel or in blocks."""
        need(math.prod(shape) <= 2 * MOST_ELEMENTS)
        dtype, attributes, scales = (
            FP8 if self.takes_fp8() else np.int8,
            f"axis = {axis}",
            shape[axis],
        )
        if in_blocks:
            dtype = self.pick([ml_dtypes.int4, ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
            block = self.pick([16, 32, 64, 128])
            attributes, scales = (
                f"axis = 0, block_size = {block}",
                (-(-shape[0] // block), shape[1]),
            )
        limits = ml_dtypes.finfo(FP8) if dtype is FP8 else ml_dtypes.iinfo(dtype)
        least, most = int(limits.min), int(limits.max)

        def codes(sizes):
            return self.constant(
                self.data.integers(least, most + 1, sizes).astype("f").astype(dtype)
            )

        fan_in = math.prod(shape) // shape[axis]
        scale = self.constant(np.float32(self.data.uniform(1, 2, scales) / most / fan_in**0.5))
        zero = f", {codes(scales)}" if least == 0 else ""
        return f"{name} = DequantizeLinear<{attributes}>({codes(shape)}, {scale}{zero})  "

    def operands(self, x, shape, axis):
        """Nodes, an input and weights, of which both, the weights or neither are quantized."""
        if self.chance(0.6):
            return "", x, self.weights(*shape, fan_in=math.prod(shape) // shape[axis])
        t, in_blocks = self.name("t"), len(shape) == 2 and shape[0] > 32 and self.chance(0.5)
        nodes = self.narrow_weights(shape, axis, f"{t}w", in_blocks)
        if self.chance(0.9 if in_blocks else 0.15):
            return nodes, x, f"{t}w"
        return f"{nodes}{self.rounded(x, t)[0]}  ", t, f"{t}w"

    def dense(self, x, columns=None):
        need(x.rank > 0 and is_static(x.shape[-1]) and x.shape[-1] > 0)
        columns = columns or self.pick(SIZES)
        nodes, a, w = self.operands(x, (x.shape[-1], columns), axis=1)
        return f"{nodes}$ = MatMul({a}, {w})", (*x.shape[:-1], columns)

    def hidden(self, x):
        """Of a width that normalizations fold into, and that chains pass on."""
        return self.dense(x, self.pick([32, 32, 64, 96, 256]))

    def depthwise(self, x):
        need(x.rank == 4)
        return self.convolution(x, groups=x.shape[1])

    def gemm(self, x):
        need(x.rank == 2 and is_static(x.shape[0]) and x.shape[0] > 0)
        columns, alpha = self.pick(SIZES), self.pick([1.0, -0.5])
        w, bias = self.weights(columns, x.shape[0], fan_in=x.shape[0]), self.weights(columns)
        attributes = f"transA = 1, transB = 1, alpha = {alpha}, beta = 2.0"
        return f"$ = Gemm<{attributes}>({x}, {w}, {bias})", (x.shape[1], columns)

    def recurrent(self, x):
        need(x.rank == 3 and is_static(x.shape[2]) and self.is_filled(x.shape))
        need(all(self.sizes(x.shape, binding)[0] < 20 for binding in self.bindings))
        (kind, gates), hidden = self.pick([("LSTM", 4), ("GRU", 3), ("RNN", 1)]), self.pick(SIZES)
        ways, direction = self.pick([(1, "forward"), (1, "reverse"), (2, "bidirectional")])
        w, r = (self.weights(ways, gates * hidden, n, fan_in=n) for n in (x.shape[2], hidden))
        operands = f"{x}, {w}, {r}, {self.weights(ways, 2 * gates * hidden)}"
        nodes = f'$ = {kind}<hidden_size = {hidden}, direction = "{direction}">({operands})'
        return nodes, (x.shape[0], ways, x.shape[1], hidden)

    def gated(self, x):
        """Equal slices of one product's columns, or two products, that pointwise ops combine."""
        count, columns, t = self.pick([2, 2, 3, 4]), self.pick(SIZES), self.name("t")
        gates = [f"{t}g{i}" for i in range(count)]
        if self.chance(0.3):
            nodes = [self.dense(x, columns)[0].replace("$", gate) for gate in gates]
        else:
            nodes = [self.dense(x, count * columns)[0].replace("$", t)]
            if self.chance(0.5):
                nodes.append(f"{t}b = Add({t}, {self.weights(count * columns)})")
            source = nodes[-1].split()[0] if len(nodes) > 1 else t
            nodes.append(f"{', '.join(gates)} = Split<axis = -1, num_outputs = {count}>({source})")
        shape, total = (*x.shape[:-1], columns), gates[0]
        for gate in gates[1:]:
            nodes.append(self.unary(Value(total, shape))[0].replace("$", f"{gate}u"))
            total = "$" if gate == gates[-1] else f"{gate}s"
            nodes.append(f"{total} = {self.pick(['Mul', 'Add'])}({gate}u, {gate})")
        return "  ".join(nodes), shape

    def transposed(self, x):
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return f"Transpose<perm = {order}>({x})"

    def product(self, x):
        """Of two tensors that are not constant, and perhaps a whole attention."""
        need(x.rank > 1 and self.is_filled(x.shape))
        alike = [y for y in self.pool if y.shape == x.shape]
        keys, t = self.pick(alike), self.name("t")
        if self.chance(0.5):
            count = self.pick([300, 513, 1024, 2100] if x.shape[-2] == 1 else SIZES)
            keys = self.input([*x.shape[:-2], count, x.shape[-1]])
        scores = (*x.shape[:-1], keys.shape[-2])
        need(self.fits(scores))
        scale = self.constant(np.float32(self.sizes(x.shape, self.bindings[0])[-1] ** -0.5))
        nodes = f"{t} = {self.transposed(keys)}  {t}p = MatMul({x}, {t})  "
        if self.chance(0.4):
            return nodes + f"$ = Mul({t}p, {scale})", scores
        mask = self.partner(Value(t, scores))
        nodes += f"{t}s = Mul({t}p, {scale})  {t}m = Add({t}s, {mask})  {t}e = Softmax({t}m)  "
        return nodes + f"$ = MatMul({t}e, {keys})", x.shape

    def masked_attention(self, x):
        """Each query sees a band of keys, which are `x` itself or an earlier, longer value."""
        need(2 <= x.rank <= 4 and self.is_filled(x.shape))
        others = self.replaced(x, x.rank - 2)
        alike = [
            y for y in self.pool if y.rank == x.rank and self.replaced(y, x.rank - 2) == others
        ]
        keys, t = self.pick(alike), self.name("t")
        need(self.fits((*x.shape[:-1], keys.shape[-2])) and self.is_filled(keys.shape))
        scale = self.constant(np.float32(self.sizes(x.shape, self.bindings[0])[-1] ** -0.5))
        zero, one, hidden = (
            self.constant(np.float32(n)) for n in (0, 1, self.pick([-np.inf, -6e4]))
        )
        after, before = (self.constant(np.int64(n)) for n in (self.pick(SIZES) - 1, -300))
        # One number for each matrix, where their count is fixed.
        sizes = [size if is_static(size) else 1 for size in x.shape[:-2]]
        each = self.weights(*sizes, 1, 1)
        function = self.pick(
            [f"Identity({t}r)", f"Identity({t}r)", f"Tanh({t}r)", f"Mul({t}r, {each})"]
        )
        softmax = f"{t}e = Softmax({t}m)"
        if self.chance(0.25):
            first, last = self.integers(0), self.integers(-1)
            softmax = f"""{t}g = ReduceMean({x}, {last})  {t}h = Add({t}g, {each})
                {t}j = Concat<axis = -1>({t}m, {t}h)  {t}w = Softmax({t}j)
                {t}e = Slice({t}w, {first}, {last}, {last})"""
        nodes = f"""{t} = {self.transposed(keys)}  {t}p = MatMul({x}, {t})
            {t}r = Mul({t}p, {scale})  {t}s = {function}
            {t}n = Shape<start = -2>({t}p)  {t}o = Expand({one}, {t}n)
            {t}l = Trilu<upper = 0>({t}o, {after})  {t}b = Trilu({t}l, {before})
            {t}c = Greater({t}b, {zero})  {t}k = Where({t}c, {zero}, {hidden})
            {t}m = Add({t}s, {t}k)  {softmax}  $ = MatMul({t}e, {keys})"""
        return " ".join(nodes.split()), x.shape

    def window(self, x, dilates=False):
        """Taps, attributes, and the sizes of the image that results."""
        need(x.rank in (3, 4, 5) and self.is_filled(x.shape))
        taps = [self.pick([1, 1, 2, 3, 3, 5]) for _ in x.shape[2:]]
        strides = [self.pick([1, 1, 1, 2, 2, 3]) for _ in taps]
        dilations = [self.pick([1, 1, 1, 1, 2]) if dilates else 1 for _ in taps]
        pads = [self.random.randint(0, size // 2) for size in taps + taps]
        sizes = []
        for i, size in enumerate(x.shape[2:]):
            more = pads[i] + pads[i + len(taps)] - (taps[i] - 1) * dilations[i] - 1
            sizes.append(derive("({} + {}) // {} + 1", size, more, strides[i]))
        need(self.fits(sizes) and self.is_filled(sizes))
        attributes = f"kernel_shape = {taps}, strides = {strides}, dilations = {dilations}"
        return taps, f"{attributes}, pads = {pads}", sizes

    def convolution(self, x, groups=None):
        taps, attributes, sizes = self.window(x, dilates=True)
        channels = x.shape[1]
        need(is_static(channels))
        groups = groups or self.pick([g for g in (1, 1, 1, 2, 4, channels) if channels % g == 0])
        filters = groups * self.pick([1, 2] if groups > 4 else SIZES[:-3])
        nodes, a, w = self.operands(x, (filters, channels // groups, *taps), axis=0)
        bias = f", {self.weights(filters)}" * self.chance(0.6)
        nodes += f"$ = Conv<{attributes}, group = {groups}>({a}, {w}{bias})"
        return nodes, (x.shape[0], filters, *sizes)

    def deconvolution(self, x):
        need(x.rank == 4 and is_static(x.shape[1]) and self.is_filled(x.shape))
        filters, taps = self.pick(SIZES[:-6]), self.pick([2, 3])
        w = self.weights(x.shape[1], filters, taps, taps, fan_in=x.shape[1])
        sizes = (derive("2 * {} + {}", size, taps - 2) for size in x.shape[2:])
        return f"$ = ConvTranspose<strides = [2, 2]>({x}, {w})", (x.shape[0], filters, *sizes)

    def shortcut(self, x):
        """The sum of two pointwise convolutions."""
        need(x.rank == 4 and self.is_filled(x.shape))
        y = self.pick([y for y in self.pool if self.replaced(y, 1) == self.replaced(x, 1)])
        need(is_static(x.shape[1]) and is_static(y.shape[1]) and y.shape[1] > 0)
        t, filters = self.name("t"), self.pick(SIZES)
        a, b = (self.weights(filters, z.shape[1], 1, 1, fan_in=z.shape[1]) for z in (x, y))
        nodes = f"{t}a = Conv({x}, {a})  {t}b = Conv({y}, {b})  $ = Add({t}a, {t}b)"
        return nodes, self.replaced(x, 1, filters)

    def excitation(self, x):
        """Scales each channel by a function of all means, and then mixes them."""
        need(x.rank == 4 and is_static(x.shape[1]) and self.is_filled(x.shape))
        t, channels, filters = self.name("t"), x.shape[1], self.pick(SIZES)
        a, b = (self.weights(n, channels, 1, 1, fan_in=channels) for n in (channels, filters))
        nodes = f"{t} = GlobalAveragePool({x})  {t}a = Conv({t}, {a})  {t}g = Sigmoid({t}a)  "
        return nodes + f"{t}x = Mul({x}, {t}g)  $ = Conv({t}x, {b})", self.replaced(x, 1, filters)

    def greatest(self, x):
        axis = self.axis(x)
        need(self.is_filled(x.shape))
        count = self.random.randint(1, x.shape[axis]) if is_static(x.shape[axis]) else 1
        attributes = f"axis = {axis}, largest = {self.pick([0, 1])}"
        nodes = f"$, {self.name('t')} = TopK<{attributes}>({x}, {self.integers(count)})"
        return nodes, self.replaced(x, axis, count)

    def pooling(self, x):
        _, attributes, sizes = self.window(x)
        kind = self.pick(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, "])
        return f"$ = {kind}{attributes}>({x})", (*x.shape[:2], *sizes)

    def reduce(self, x):
        axes, keeps = sorted({self.axis(x), self.axis(x)}), self.chance(0.6)
        kind = self.pick(["Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp"])
        need(self.is_filled(x.shape))
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keeps or i not in axes]
        return f"$ = Reduce{kind}<keepdims = {int(keeps)}>({x}, {self.integers(*axes)})", shape
