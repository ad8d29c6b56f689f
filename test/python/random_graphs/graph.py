"""A graph as the steps that made it, so that it can be shrunk."""

import dataclasses
import re

from graphs import parse


@dataclasses.dataclass(frozen=True)
class Value:
    """An FP32 tensor. A size is a number, or a Python expression in the symbols N, M and P."""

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

    def split_at_products(self):
        """The same graph, in which a product that is split into gates is a step of its own."""
        steps = []
        for value, nodes in self.steps:
            if match := re.fullmatch(r"(.*)\b(t\d+)( = MatMul\(.*?\))(.* = Split<.*)", nodes):
                before, name, product, nodes = match.groups()
                steps.append((Value(name, ()), f"{before}${product}"))
            steps.append((value, nodes))
        return dataclasses.replace(self, steps=steps)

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
