"""Steps that keep the shape."""

import numpy as np

from .draft import FP8, Draft, is_static, need
from .graph import Value


class Layers(Draft):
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
        return self.layer_norm(x)

    def layer_norm(self, x):
        need(x.rank > 0 and self.is_filled(x.shape))
        need(is_static(x.shape[-1]) and x.shape[-1] > 2)
        gain, shift = self.weights(x.shape[-1]), self.weights(x.shape[-1])
        return f"$ = LayerNormalization({x}, {gain}, {shift})", x.shape

    def normalization(self, x):
        """Of an image, by its own operator."""
        need(x.rank > 2 and is_static(x.shape[1]) and self.is_filled(x.shape))
        channels = x.shape[1]
        affine = f"{x}, {self.weights(channels)}, {self.weights(channels)}"
        if self.chance(0.6):
            variance = self.constant(np.float32(self.data.uniform(0.5, 2, channels)))
            return (
                f"$ = BatchNormalization({affine}, {self.weights(channels)}, {variance})",
                x.shape,
            )
        return f"$ = InstanceNormalization<epsilon = 0.01>({affine})", x.shape

    def spelled_out(self, x):
        """What the compiler raises to one op, and near misses of that."""
        need(x.rank > 0 and self.is_filled(x.shape))
        t, axes = self.name("t"), self.integers(self.pick([-1, -1, self.axis(x)]))
        other = axes if self.chance(0.85) else self.integers(self.axis(x))
        small, power = self.constant(np.float32(0.01)), self.constant(np.float32(2))
        centred = f"{t}m = ReduceMean({x}, {other})  {t} = Sub({x}, {t}m)  "
        scaled = f"""{t}q = {self.pick([f"Pow({t}, {power})", f"Mul({t}, {t})"])}
            {t}v = ReduceMean({t}q, {axes})  {t}e = Add({t}v, {small})  {t}s = Sqrt({t}e)
            $ = Div({t}, {t}s)"""
        softmax = f"""{t}m = ReduceMax({x}, {other})  {t} = Sub({x}, {t}m)  {t}e = Exp({t})
            {t}s = ReduceSum({t}e, {axes})  $ = Div({t}e, {t}s)"""
        nodes = self.pick([centred + scaled, f"{t} = Identity({x})  {scaled}", softmax])
        return " ".join(nodes.split()), x.shape

    def triangle(self, x):
        need(x.rank > 1)
        diagonal = self.constant(np.int64(self.pick([-2, 0, 0, 1])))
        return f"$ = Trilu<upper = {self.pick([0, 1])}>({x}, {diagonal})", x.shape

    def scatter(self, x):
        """Replaces or adds to some slices, which it takes from the same value."""
        need(x.rank > 0 and is_static(x.shape[0]) and self.is_filled(x.shape))
        t, count = self.name("t"), self.random.randint(1, x.shape[0])
        sources, places = (self.data.permutation(x.shape[0])[:count] for _ in "ab")
        reduction = self.pick(["none", "none", "add", "max"])
        nodes = (
            f'{t} = Gather({x}, {self.constant(sources)})  $ = ScatterND<reduction = "{reduction}">'
        )
        return f"{nodes}({x}, {self.constant(places[:, None])}, {t})", x.shape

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
