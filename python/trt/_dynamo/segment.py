"""A run of nodes as a function of dense tensors, and as a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node

from .._aten.importer import Importer, Rules, example, shape_of
from .._aten.program import Program, Size, Value


@dataclass(frozen=True)
class Source:
    """Where a run finds a symbol: it is a node's value, or one of its sizes."""

    node: Node
    axis: int | None
    shape_env: Any


def _hint(size: Any) -> int:
    """The value in the call that was traced, or else a guess. Asking a SymInt would add a guard."""
    if isinstance(size, int):
        return size
    known = size.node.hint
    return (
        int(size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, 8)))
        if known is None
        else known
    )


@dataclass(frozen=True)
class Layout:
    """A plan takes and gives a tensor with its axes in `order`, which is that of its memory."""

    order: tuple[int, ...]
    inverse: tuple[int, ...]

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        shape, strides = [*map(_hint, tensor.shape)], [*map(_hint, tensor.stride())]
        # Axes of one element or without a stride say nothing about the order, and stay in place.
        movable = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
        moved = iter(sorted(movable, key=lambda axis: -strides[axis]))
        order = tuple(next(moved) if axis in movable else axis for axis in range(len(shape)))
        return Layout(order, tuple(map(order.index, range(len(order)))))


@dataclass(frozen=True)
class Segment:
    """Each list of nodes is in the order of the graph."""

    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]
    # The outputs that may be written to an input's memory, with that input.
    updates: Mapping[Node, Node]
    weights: set[Node]
    sources: Mapping[Any, Source]


class Translation:
    """The program of a segment. Input `i` is named "input<i>", unless it is among `constants`."""

    def __init__(
        self, segment: Segment, rules: Rules, constants: Mapping[int, torch.Tensor]
    ) -> None:
        self._segment = segment
        self._importer = importer = Importer(rules)
        importer.find_symbol = self._add_number
        self.program: Program = importer.program
        # The shape of each input of the program, by its name.
        self.shapes: dict[str, Sequence[Size]] = {}
        # The symbols that are no size of an input, each of which has an input "number<i>".
        self.numbers: list[Any] = []

        values = {}
        for index, node in enumerate(segment.inputs):
            order, self.program.name = Layout.of(example(node)).order, node.name
            if index in constants:
                importer.values[node] = self.program.constant(constants[index])
                continue
            shape = self.shapes[f"input{index}"] = [shape_of(example(node))[axis] for axis in order]
            values[node] = importer.add_input(f"input{index}", example(node).dtype, shape)
        for node, value in values.items():
            known = all(
                size.free_symbols <= segment.sources.keys()
                for size in value.shape
                if not isinstance(size, int)
            )
            value = importer.relate_sizes(value) if known else value
            importer.values[node] = value.permute(Layout.of(example(node)).inverse)
        for node in segment.nodes:
            importer.convert(node)
        for index, node in enumerate(segment.outputs):
            self.program.output(
                f"output{index}", importer.values[node].permute(Layout.of(example(node)).order)
            )

    def _add_number(self, symbol: Any) -> Value:
        """A number reaches a plan as the sizes of an empty tensor, which the host can read."""
        name = f"number{len(self.numbers)}"
        self.numbers.append(symbol)
        is_signed = self._segment.sources[symbol].shape_env.bound_sympy(symbol).lower < 0
        shape = self.shapes[name] = (
            [sympy.Max(symbol, 0), sympy.Max(-symbol, 0), 0] if is_signed else [symbol, 0, 0]
        )
        carrier = self.program.input(
            name,
            torch.uint8,
            [n if isinstance(n, int) else f"{name}_{i}" for i, n in enumerate(shape)],
        )
        return self._importer.size(carrier, 0) - self._importer.size(carrier, 1)
