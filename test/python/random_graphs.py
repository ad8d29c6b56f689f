"""A seeded generator of valid ONNX graphs that mix what fuses."""

import dataclasses
import math
import random
import re

import ml_dtypes
import numpy as np

from graphs import parse

# 1, primes, whole vectors and tiles, and one past them.
SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 24, 31, 32, 33, 64, 65, 96, 128, 129, 257]
MOST_ELEMENTS = 150_000
FP8 = ml_dtypes.float8_e4m3fn


@dataclasses.dataclass(frozen=True)
class Value:
    """An FP32 tensor. A size is a number, or a Python expression in the symbols N and M."""

    name: str
    shape: tuple

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)


@dataclasses.dataclass
class Graph:
    """Each step is a result and the nodes that compute it. Each run has values for the inputs."""

    inputs: dict
    constants: dict
    steps: list
    outputs: list
    runs: list
    precision: str
    has_profile: bool

    def text(self, after_step=lambda value: ""):
        """`after_step` may give nodes that turn a step's result, `<name>_raw`, into the value."""
        inputs = (f"float{list(x.shape) or ''} {x}".replace("'", "") for x in self.inputs.values())
        outputs = (f"float[] {y}" for y in self.outputs)
        lines = []
        for value, nodes in self.steps:
            more = after_step(value)
            lines.append(nodes.replace("$", f"{value}_raw" if more else value.name) + more)
        body = "\n".join(f"  {line}" for line in lines)
        return f"({', '.join(inputs)}) => ({', '.join(outputs)}) {{\n{body}\n}}"

    def model(self, **options):
        model = parse(self.text(**options), opset=21, **self.constants)
        model.ir_version = 10
        return model

    def pruned(self):
        """Without what the outputs do not need."""
        needed, steps = {value.name for value in self.outputs}, []
        for value, nodes in reversed(self.steps):
            if value.name in needed and value.name not in self.inputs:
                steps.insert(0, (value, nodes))
                needed |= set(re.findall(r"\w+", nodes))

        def keep(named):
            return {name: x for name, x in named.items() if name in needed}

        inputs, constants = keep(self.inputs), keep(self.constants)
        runs = [{name: run[name] for name in inputs} for run in self.runs]
        return dataclasses.replace(self, inputs=inputs, constants=constants, steps=steps, runs=runs)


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


class Generator:
    """A step is a method from a value to nodes, whose result is `$`, and that result's shape."""

    def __init__(self, seed):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.bindings = [
            {name: self.pick(sizes) for name in "NM"}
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

    # Steps that keep the shape.

    def unary(self, x):
        t, one = self.name("t"), self.constant(np.float32(1))
        simple = "Relu Relu Sigmoid Tanh Neg Abs Erf Gelu Softplus LeakyRelu HardSwish Sin Softsign"
        choices = [f"$ = {op}({x})" for op in simple.split()] + [
            f'$ = Gelu<approximate = "tanh">({x})',
            f"$ = Clip({x}, {self.constant(np.float32(-0.5))}, {one})",
            f"{t} = Tanh({x})  $ = Exp({t})",
            f"{t} = Mul({x}, {x})  {t}a = Add({t}, {one})  $ = Sqrt({t}a)",
            f"{t} = Sigmoid({x})  $ = Mul({x}, {t})",
        ]
        return self.pick(choices), x.shape

    def binary(self, x):
        y, t = self.partner(x), self.name("t")
        if self.chance(0.1):
            one = self.constant(np.float32(1))
            return f"{t} = Abs({y})  {t}a = Add({t}, {one})  $ = Div({x}, {t}a)", x.shape
        a, b = (x, y) if self.chance(0.7) else (y, x)
        return f"$ = {self.pick(['Add', 'Add', 'Sub', 'Mul', 'Max', 'Min'])}({a}, {b})", x.shape

    def where(self, x):
        t, limit = self.name("t"), self.constant(np.float32(0.123))
        mask = self.pick([x, self.partner(x)])
        return f"{t} = Greater({mask}, {limit})  $ = Where({t}, {x}, {self.partner(x)})", x.shape

    def rounded(self, x, result="$"):
        forms = [np.int8(0), np.int8(0), np.int8(-20), np.uint8(120)]
        zero = self.constant(np.array(0, FP8) if self.takes_fp8() else self.pick(forms))
        t, scale = self.name("t"), self.constant(np.float32(self.random.uniform(0.01, 0.05)))
        nodes = f"{t} = QuantizeLinear({x}, {scale}, {zero})  "
        return nodes + f"{result} = DequantizeLinear({t}, {scale}, {zero})", x.shape

    def along_axis(self, x):
        axis, kind = self.axis(x), self.pick(["Softmax", "LogSoftmax", "CumSum", "norm", "norm"])
        need(self.is_filled(x.shape))
        if kind == "CumSum":
            return f"$ = CumSum({x}, {self.constant(np.int64(axis))})", x.shape
        if kind != "norm":
            return f"$ = {kind}<axis = {axis}>({x})", x.shape
        need(is_static(x.shape[-1]) and x.shape[-1] > 2)
        gain, shift = self.weights(x.shape[-1]), self.weights(x.shape[-1])
        return f"$ = LayerNormalization({x}, {gain}, {shift})", x.shape

    def square(self, x):
        need(x.rank > 0)
        return self.dense(x, x.shape[-1])

    def body(self, x, result):
        """Nodes that may read the enclosing graph's values, and keep the shape of `x`."""
        nodes = []
        for last in reversed(range(self.random.randint(1, 3))):
            y = Value(self.name("t") if last else result, x.shape)
            step = self.pick([self.unary, self.binary, self.binary, self.square, self.along_axis])
            nodes.append(step(x)[0].replace("$", y.name))
            x = y
        return "  ".join(nodes)

    def branch(self, x):
        t, zero = self.name("t"), self.constant(np.float32(0))
        a, b = (f"g () => (float[] {t}{k}) {{ {self.body(x, t + k)} }}" for k in "ab")
        condition = f"{t} = Greater({self.input([])}, {zero})"
        return f"{condition}  $ = If<then_branch = {a}, else_branch = {b}>({t})", x.shape

    def loop(self, x):
        t, trips = self.name("t"), self.constant(np.int64(self.pick([0, 1, 2, 3])))
        kind = "float" + (f"[{', '.join('?' * x.rank)}]" if x.rank else "")
        body = f"""g (int64 {t}i, bool {t}c, {kind} {t}x) => (bool {t}d, {kind} {t}y)
                   {{ {t}d = Identity({t}c)  {self.body(Value(f"{t}x", x.shape), f"{t}y")} }}"""
        return f'$ = Loop<body = {" ".join(body.split())}>({trips}, "", {x})', x.shape

    # Contractions.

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

    def window(self, x):
        """Taps, attributes, and the sizes of the image that results."""
        need(x.rank in (3, 4) and self.is_filled(x.shape))
        taps = [self.pick([1, 1, 2, 3, 3, 5]) for _ in x.shape[2:]]
        strides = [self.pick([1, 1, 2]) for _ in taps]
        pads = [self.random.randint(0, size // 2) for size in taps + taps]
        sizes = [
            derive("({} + {}) // {} + 1", size, pads[i] + pads[i + len(taps)] - taps[i], strides[i])
            for i, size in enumerate(x.shape[2:])
        ]
        need(self.fits(sizes) and self.is_filled(sizes))
        return taps, f"kernel_shape = {taps}, strides = {strides}, pads = {pads}", sizes

    def convolution(self, x):
        taps, attributes, sizes = self.window(x)
        channels = x.shape[1]
        need(is_static(channels))
        groups = self.pick([g for g in (1, 1, 1, 2, 4, channels) if channels % g == 0])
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

    def pooling(self, x):
        _, attributes, sizes = self.window(x)
        kind = self.pick(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1, "])
        return f"$ = {kind}{attributes}>({x})", (*x.shape[:2], *sizes)

    def reduce(self, x):
        axes, keeps = sorted({self.axis(x), self.axis(x)}), self.chance(0.6)
        kind = self.pick(["Sum", "Mean", "Max", "Min", "L2"])
        need(self.is_filled(x.shape))
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keeps or i not in axes]
        return f"$ = Reduce{kind}<keepdims = {int(keeps)}>({x}, {self.integers(*axes)})", shape

    # Views.

    def replaced(self, x, axis, *sizes, count=1):
        return (*x.shape[:axis], *sizes, *x.shape[axis + count :])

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
            ]
        )

    def graph(self):
        kinds = [self.unary, self.binary, self.dense, self.convolution] * 4
        kinds += [self.transpose, self.reshape, self.product, self.along_axis, self.reduce] * 2
        kinds += [self.where, self.rounded, self.branch, self.loop, self.deconvolution]
        kinds += [self.pooling, self.expand, self.slice, self.concat, self.pad, self.gather]
        kinds += [self.gated] * 2
        while not self.pool:
            shape, suited = self.opening()
            self.pool = [self.input(shape)] if self.fits(shape) else []

        steps, nodes_left = [], self.random.randint(3, 30)
        while nodes_left > 0:
            x = self.pool[-1] if self.chance(0.7) else self.pick(self.pool)
            kind = self.pick(suited if suited and self.chance(0.6) else kinds)
            try:
                nodes, shape = kind(x)
                need(self.fits(shape))
            except Unsuitable:
                continue
            self.pool.append(Value(self.name("v"), tuple(shape)))
            suited = [self.dense, self.convolution] if kind == self.concat else []
            steps.append((self.pool[-1], nodes))
            nodes_left -= len(re.findall(r"= [A-Z]", nodes))

        read = set(re.findall(r"\w+", " ".join(nodes for _, nodes in steps)))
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
