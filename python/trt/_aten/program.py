"""A network as a list of operators, which can be hashed, and added to a builder's network."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from .._errors import Error
from .._trt import DataType, INetworkDefinition, LoopOutput, TripLimit, Weights
from .._types import NAMES, PACKED

# An integer, or an expression of sympy in the graph's symbols.
Size = Any
Shape = Sequence[Size]

TYPES: dict[torch.dtype, DataType] = {
    getattr(torch, name): dtype for dtype, name in NAMES.items() if dtype not in PACKED
}


class UnsupportedError(Error):
    """A node that has no translation. The message says why."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a program. Operators take a number as being of the tensor's type.

    The results of nodes have a shape, but those of the steps in between may not.
    """

    program: Program
    index: int
    dtype: torch.dtype
    known_shape: tuple[Size, ...] | None = None

    @property
    def shape(self) -> tuple[Size, ...]:
        assert self.known_shape is not None
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point

    def with_shape(self, shape: Shape | None) -> Value:
        return replace(self, known_shape=None if shape is None else tuple(shape))

    def like(self, other: Any) -> Value:
        return self.program.value(other, self.dtype)

    def apply(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """An operator whose inputs and result all have this tensor's type."""
        return self.program.add(kind, self, *map(self.like, others), **attributes)

    def test(self, kind: str, *others: Any) -> Value:
        return replace(self.apply(kind, *others), dtype=torch.bool)

    def to(self, dtype: torch.dtype) -> Value:
        if dtype == self.dtype:
            return self
        # Unlike ONNX, PyTorch does not saturate.
        result = self.program.add("Cast", self, dtype=dtype, to=type_code(dtype), saturate=0)
        return result.with_shape(self.known_shape)

    def widen(self) -> Value:
        """In at least FP32, so that a formula of several steps rounds only once."""
        return self.to(torch.float32) if self.is_float and self.dtype.itemsize < 4 else self

    def reshape(self, shape: Shape) -> Value:
        if self.known_shape == tuple(shape):
            return self
        sizes = self.program.sizes(shape)
        return self.program.add("Reshape", self, sizes, allowzero=1).with_shape(shape)

    def expand(self, shape: Shape) -> Value:
        if self.known_shape == tuple(shape):
            return self
        return self.program.add("Expand", self, self.program.sizes(shape)).with_shape(shape)

    def permute(self, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return self
        result = self.program.add("Transpose", self, perm=list(order))
        return result.with_shape(self.known_shape and [self.shape[axis] for axis in order])

    def slice(self, axis: int, start: Any, end: Any, step: Any = 1) -> Value:
        lists = (self.program.sizes([x]) for x in (start, end, axis, step))
        return self.program.add("Slice", self, *lists)

    def reduce(self, kind: str, axes: Sequence[int]) -> Value:
        """Keeps `axes`, with size 1."""
        return self.program.add(kind, self, self.program.sizes(axes), noop_with_empty_axes=1)

    def at_least_1d(self) -> Value:
        return self if self.rank else self.reshape([1])

    def where(self, condition: Value, otherwise: Any) -> Value:
        return self.program.add("Where", condition, self, self.like(otherwise), dtype=self.dtype)

    def check(self, least: Size, most: Size, message: str) -> Value:
        """Integers whose use fails the run unless they are from `least` to `most`."""
        bounds = (self.program.value(bound, torch.int64) for bound in (least, most))
        checked = self.program.add("trt.CheckRange", self.to(torch.int64), *bounds, message=message)
        return checked.with_shape(self.known_shape)

    def equals(self, other: Any) -> Value:
        return self.test("Equal", other)

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __floordiv__(self, other: Any) -> Value:
        return self.apply("trt.FloorDiv", other)

    def __mod__(self, other: Any) -> Value:
        return self.apply("Mod", other)

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __lt__(self, other: Any) -> Value:
        return self.test("Less", other)

    def __gt__(self, other: Any) -> Value:
        return self.test("Greater", other)

    def __and__(self, other: Value) -> Value:
        return self.apply("And", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("Or", other)

    def __invert__(self) -> Value:
        return self.apply("Not")


def type_code(dtype: torch.dtype) -> int:
    """The number by which the importer's operators know a type, which is ONNX's."""
    names = """float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64 - -
        bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz - - - float8_e8m0fnu"""
    if dtype not in TYPES:
        raise UnsupportedError(f"it computes in {dtype}")
    return names.split().index(str(dtype).removeprefix("torch.")) + 1


@dataclass(frozen=True)
class _Step:
    kind: str
    inputs: tuple[int | None, ...]
    attributes: dict[str, Any]
    outputs: int
    # The node that it stems from.
    name: str = field(repr=False)
    # Of a constant, whose digest is among the attributes.
    data: Any = field(default=None, repr=False)


class Program:
    """Steps are operators of the importer, or else "input", "constant", "assert", "output" and
    "construct"."""

    def __init__(self, symbol: Callable[[Any], Value]) -> None:
        # Gives the value of an expression of sympy.
        self._symbol = symbol
        self._steps: list[_Step] = []
        self._count = 0
        self._numbers: dict[str, Value] = {}
        self.name = ""
        # Whether it holds a tensor of the user's.
        self.has_weights = False

    def _append(
        self, kind: str, inputs: Sequence[Any], outputs: int, data: Any = None, /, **attributes: Any
    ) -> range:
        indices = tuple(None if x is None else x.index for x in inputs)
        self._steps.append(_Step(kind, indices, attributes, outputs, self.name, data))
        self._count += outputs
        return range(self._count - outputs, self._count)

    def add_all(
        self, kind: str, dtypes: Sequence[torch.dtype], *inputs: Any, **attributes: Any
    ) -> list[Value]:
        """An operator with a result of each of `dtypes`. Inputs may be None."""
        for name, given in attributes.items():
            items = given if isinstance(given, list) else [given]
            if not all(isinstance(item, int | float | str) for item in items):
                raise UnsupportedError(f"its '{name}' depends on a size")
        indices = self._append(kind, inputs, len(dtypes), **attributes)
        return [Value(self, *pair) for pair in zip(indices, dtypes, strict=True)]

    def add(
        self, kind: str, *inputs: Any, dtype: torch.dtype | None = None, **attributes: Any
    ) -> Value:
        """The result has the type of the first input, unless `dtype` is given."""
        return self.add_all(kind, [dtype or inputs[0].dtype], *inputs, **attributes)[0]

    def input(self, name: str, dtype: torch.dtype, shape: Sequence[int | str]) -> Value:
        """Sizes with one name are equal."""
        return Value(
            self, self._append("input", [], 1, name=name, dtype=dtype, shape=shape)[0], dtype
        )

    def output(self, name: str, value: Value) -> None:
        self._append("output", [self.add("Identity", value)], 0, name=name)

    def require(self, condition: Value, message: str) -> None:
        self._append("assert", [condition], 0, message=message)

    def construct(self, part: str, *inputs: Value, like: Value | None = None) -> Value:
        """A loop or a conditional, or a `part` of the one that is the first input."""
        (index,) = self._append("construct", inputs, 1, part=part)
        return replace(like or Value(self, index, torch.bool), index=index)

    def constant(self, tensor: torch.Tensor) -> Value:
        """It is not copied if it is contiguous and on the CPU."""
        data = tensor.detach().cpu().resolve_neg().contiguous()
        self.has_weights = True
        raw = data.reshape(-1).view(torch.uint8).numpy() if data.numel() else np.empty(0, np.uint8)
        return self._constant(raw, data.dtype, tuple(data.shape), is_weights=True)

    def _constant(
        self, raw: Any, dtype: torch.dtype, shape: tuple[int, ...], is_weights: bool = False
    ) -> Value:
        (index,) = self._append(
            "constant", [], 1, raw, dtype=dtype, shape=shape, is_weights=is_weights
        )
        return Value(self, index, dtype, shape)

    def _literal(self, numbers: Any) -> Value:
        if (key := repr(numbers)) not in self._numbers:
            array = np.array(numbers, np.float64 if isinstance(numbers, float) else np.int64)
            self._numbers[key] = self._constant(
                array, getattr(torch, array.dtype.name), array.shape
            )
        return self._numbers[key]

    def value(self, x: Any, dtype: torch.dtype) -> Value:
        """A tensor, a number or a symbolic number, as a tensor of `dtype`."""
        if isinstance(x, complex) or (isinstance(x, int) and not -(2**63) <= x < 2**63):
            raise UnsupportedError(f"it takes the number {x}")
        if not isinstance(x, Value):
            x = self._literal(x) if isinstance(x, int | float) else self._symbol(x).with_shape(())
        return x.to(dtype)

    def sizes(self, sizes: Shape) -> Value:
        if all(isinstance(size, int) for size in sizes):
            return self._literal(list(sizes))
        parts = (self.value(size, torch.int64).with_shape(None).reshape([1]) for size in sizes)
        return self.add("Concat", *parts, axis=0)

    def full(self, shape: Shape, x: Any, dtype: torch.dtype) -> Value:
        return self.value(x, dtype).expand(shape)

    def iota(self, size: Size) -> Value:
        bounds = (self.value(x, torch.int64) for x in (0, size, 1))
        return self.add("Range", *bounds).with_shape([size])

    def digest(self) -> bytes:
        result = hashlib.sha256(repr(self._steps).encode())
        for step in self._steps:
            if step.data is not None:
                result.update(step.data.reshape(-1).view(np.uint8))
        return result.digest()

    def add_to(self, network: INetworkDefinition, check: Callable[[Any], Any]) -> None:
        """The program must outlive the network. `check` raises the error of a call that failed."""
        tensors: list[Any] = []
        recurrences: dict[str, Any] = {}
        for step in self._steps:
            inputs: list[Any] = [None if index is None else tensors[index] for index in step.inputs]
            given = dict(step.attributes)
            if step.kind == "input":
                shape = [-1 if isinstance(size, str) else size for size in given["shape"]]
                tensors.append(
                    check(network.add_input(given["name"], TYPES[given["dtype"]], shape))
                )
                for axis, size in enumerate(given["shape"]):
                    if isinstance(size, str):
                        tensors[-1].set_dimension_name(axis, size)
                continue
            if step.kind == "output":
                inputs[0].name = given["name"]
                network.mark_output(inputs[0])
                continue
            if step.kind == "construct":
                tensors.append(check(_add_construct(network, recurrences, given["part"], inputs)))
                continue
            layer: Any
            if step.kind == "constant":
                count = step.data.nbytes // given["dtype"].itemsize
                weights = Weights(TYPES[given["dtype"]], step.data.ctypes.data, count)
                layer = network.add_constant(given["shape"], weights)
                if given["is_weights"] and count:
                    network.set_weights_name(weights, step.name)
            elif step.kind == "assert":
                layer = network.add_assertion(inputs[0], given["message"])
            else:
                is_exact = given.pop("is_exact", False)
                layer = network._add_operator(step.kind, inputs, given, step.outputs, is_exact)
            check(layer).name = step.name or step.kind
            tensors += map(layer.get_output, range(step.outputs))


def _add_construct(
    network: INetworkDefinition, recurrences: dict[str, Any], part: str, inputs: Sequence[Any]
) -> Any:
    """`recurrences` has their layers, by the names of their outputs."""
    if part == "loop":
        return network.add_loop()
    if part == "conditional":
        conditional = network.add_if_conditional()
        return conditional and conditional.set_condition(inputs[0]) and conditional
    owner, *rest = inputs
    if part == "while":
        return owner.add_trip_limit(*rest, TripLimit.WHILE)
    if part == "next":
        return recurrences[owner.name].set_input(1, *rest)
    if part == "last":
        layer = owner.add_loop_output(*rest, LoopOutput.LAST_VALUE)
    else:
        layer = getattr(owner, part)(*rest)
    if layer and part == "add_recurrence":
        recurrences[layer.get_output(0).name] = layer
    return layer and layer.get_output(0)
