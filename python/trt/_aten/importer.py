"""Translates the nodes of a graph one by one, by a table of converters."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import GraphModule, Node
from torch.utils import _pytree

from .program import TYPES, Program, Shape, Size, UnsupportedError, Value
from .symbols import to_size, translate

Converter = TypeVar("Converter", bound=Callable[..., Any])
# By operator, or by the name of one whose library may not be loaded.
CONVERTERS: dict[Any, Callable[..., Any]] = {}


def find_operator(name: str) -> Any:
    """`name` is like "add.Tensor", "relu" or "prims::iota"."""
    namespace, _, rest = name.rpartition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace or "aten"), packet), overload or "default")


def converts(names: str) -> Callable[[Converter], Converter]:
    """A converter takes a `Call`, and then the operator's arguments as the graph gives them.

    It returns a value, or a list with None for each result that it cannot give. The importer casts
    them to the types that PyTorch has inferred.
    """

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(map(find_operator, names.split()), converter))
        return converter

    return register


def example(node: Node) -> Any:
    return node.meta.get("val")


def shape_of(tensor: torch.Tensor) -> tuple[Size, ...]:
    return tuple(map(to_size, tensor.shape))


def find_tensors(examples: Any) -> list[torch.Tensor]:
    return [x for x in _pytree.tree_leaves(examples) if isinstance(x, torch.Tensor)]


@dataclass(frozen=True)
class Rules:
    """What the results depend on beside the graph."""

    # The kinds of contraction, "matmul" and "convolution", that must not be rounded to TF32.
    exact: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Call:
    program: Program
    node: Node
    rules: Rules
    # Converts a subgraph on some arguments, and returns its results.
    inline: Callable[[GraphModule, Sequence[Any]], list[Value]]
    values: Mapping[Node, Any]

    def look_through(self, position: int, *operators: Any) -> Value | None:
        """What one of `operators` has made the argument at `position` from, if the plan has it."""
        node: Any = self.node.args[position]
        source = self.values.get(node.args[0]) if node.target in operators else None
        return source if isinstance(source, Value) else None

    @property
    def dtype(self) -> torch.dtype:
        """That of the first result, or of its parts if it is complex. So is `shape`."""
        return find_tensors(example(self.node))[0].dtype.to_real()

    @property
    def shape(self) -> Shape:
        return shape_of(find_tensors(example(self.node))[0])

    @property
    def shapes(self) -> list[Shape]:
        return [*map(shape_of, find_tensors(example(self.node)))]


class Importer:
    """The caller defines the inputs and their symbols, converts nodes, and marks the outputs."""

    def __init__(self, rules: Rules) -> None:
        self.program = Program(self.number)
        self.values: dict[Node, Any] = {}
        self._rules = rules
        self._numbers: dict[Any, Value] = {}
        # Is asked for a symbol that is no size of an input.
        self.find_symbol: Callable[[Any], Value] = self._refuse_symbol

    def _refuse_symbol(self, symbol: Any) -> Value:
        raise UnsupportedError(f"it depends on {symbol}, which is no size of an input")

    def number(self, x: Size) -> Value:
        if isinstance(x := to_size(x), int | float):
            kinds = {bool: torch.bool, int: torch.int64, float: torch.float64}
            return self.program.value(x, kinds[type(x)])
        if x not in self._numbers:
            self._numbers[x] = self.find_symbol(x) if x.is_Symbol else translate(x, self.number)
        return self._numbers[x]

    def size(self, x: Value, axis: int) -> Value:
        sizes = self.program.add("Shape", x, dtype=torch.int64, start=axis, end=axis + 1)
        return sizes.reshape([])

    def add_input(self, name: str, dtype: torch.dtype, shape: Shape) -> Value:
        """Its sizes that are symbols can be used from then on."""
        x = self.program.input(name, dtype, [n if isinstance(n, int) else str(n) for n in shape])
        for axis, size in enumerate(shape):
            if not isinstance(size, int) and size.is_Symbol and size not in self._numbers:
                self._numbers[size] = self.size(x, axis)
        return x.with_shape(shape)

    def relate_sizes(self, x: Value) -> Value:
        """Tells the builder how the sizes of an input, such as `n + 1`, follow from symbols."""
        if all(isinstance(size, int) or size.is_Symbol for size in x.shape):
            return x
        return x.with_shape(None).reshape(x.shape)

    def _read(self, node: Node) -> Any:
        found = example(node)
        if find_tensors(found):
            return self.values[node]
        return _get_attribute(node) if node.op == "get_attr" else to_size(found)

    def _inline(self, module: GraphModule, arguments: Sequence[Any]) -> list[Value]:
        name = self.program.name
        self.values.update(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr" and find_tensors(example(node)):
                self.values[node] = self.program.constant(_get_attribute(node))
            elif node.op == "call_function" and not _computes_nothing(node):
                self.convert(node)
        self.program.name = name
        results = _pytree.tree_leaves(module.graph.output_node().args)
        return [self.values.get(x) or self.number(to_size(example(x))) for x in results]

    def read_call(self, node: Node) -> tuple[Call, Any, Any]:
        """What a converter takes."""
        self.program.name = node.name
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), self._read)
        return Call(self.program, node, self._rules, self._inline, self.values), args, kwargs

    def convert(self, node: Node) -> None:
        """Raises `UnsupportedError` if it cannot."""
        call, args, kwargs = self.read_call(node)
        if node.target is operator.getitem:
            self.values[node] = args[0][args[1]]
            return
        converter = CONVERTERS.get(node.target) or CONVERTERS.get(str(node.target))
        if not converter:
            raise UnsupportedError("trt lacks this operator")
        for tensor in find_tensors([*map(example, [node, *node.all_input_nodes])]):
            if tensor.dtype not in TYPES or tensor.layout != torch.strided:
                raise UnsupportedError(f"it has a tensor of {tensor.dtype} and {tensor.layout}")
        results = converter(call, *args, **kwargs)
        if isinstance(results, Value):
            self.values[node] = _finish(results, example(node))
            return
        self.values[node] = _finish_all(node, results)


def _get_attribute(node: Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def _computes_nothing(node: Node) -> bool:
    """Sizes follow from their symbols, and tracing has checked the types."""
    is_size = isinstance(example(node), torch.SymInt | torch.SymFloat | torch.SymBool | int | float)
    return is_size or node.target is torch.ops.aten._assert_tensor_metadata.default


def _finish(result: Value, inferred: torch.Tensor) -> Value:
    return result.to(inferred.dtype).with_shape(shape_of(inferred))


def _finish_all(node: Node, results: Sequence[Value | None]) -> list[Value | None]:
    finished: list[Value | None] = [None] * len(example(node))
    for user in node.users:
        index = user.args[1]
        if user.users:
            if index >= len(results) or (result := results[index]) is None:
                raise UnsupportedError(f"its result {index} is used")
            finished[index] = _finish(result, example(node)[index])
    return finished
