"""What a graph from Dynamo takes and returns, in terms of a plan's dense tensors."""

import copy
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, free_unbacked_symbols
from torch.utils._sympy.printers import PythonPrinter

from .._errors import Error
from .fast_paths import REPLACEMENTS

Arguments = Sequence[Any]


@dataclass(frozen=True)
class Variable:
    """A number that Dynamo lets vary between calls: an argument, or a size of one."""

    argument: int
    axis: int | None = None
    is_float: bool = False
    # What Dynamo's guards allow of an integer.
    lower: float = -float("inf")
    upper: float = float("inf")

    def read(self, args: Arguments) -> Any:
        value = args[self.argument]
        if self.axis is not None:
            return value.shape[self.axis]
        return value.item() if self.is_float else value


@dataclass(frozen=True)
class Input:
    """A tensor argument. A plan takes it with its axes in `order`, which is that of its memory."""

    order: tuple[int, ...]
    # Each size in that order: an index into the graph's variables, or else None and the size.
    sizes: tuple[tuple[int | None, int], ...]
    dtype: torch.dtype
    device: torch.device
    is_weight: bool
    # Whether its memory has neither gaps nor repeats.
    is_dense: bool = True

    def shape(self, values: Sequence[int] | Mapping[int, int]) -> list[int]:
        return [size if variable is None else values[variable] for variable, size in self.sizes]


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _hint(size: Any) -> int:
    """The value in the call that was traced. Asking a SymInt itself would add a guard."""
    return size if isinstance(size, int) else size.node.hint


def _memory_order(example: torch.Tensor) -> tuple[int, ...]:
    if free_unbacked_symbols(example):
        return tuple(range(example.dim()))
    shape, strides = [*map(_hint, example.shape)], [*map(_hint, example.stride())]
    # Axes of one element or without a stride say nothing about the order, and stay in place.
    movable = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    moved = iter(sorted(movable, key=lambda axis: -strides[axis]))
    return tuple(next(moved) if axis in movable else axis for axis in range(len(shape)))


def _is_dense(example: torch.Tensor, order: Sequence[int]) -> bool:
    stride = 1
    for axis in reversed(order):
        size = _hint(example.shape[axis])
        if size > 1 and _hint(example.stride(axis)) != stride:
            return False
        stride *= size
    return True


def _storage(example: Any) -> int | None:
    """Equal for examples that share memory."""
    return example.untyped_storage()._cdata if isinstance(example, torch.Tensor) else None


class Graph:
    """Splits a graph into a function of dense tensors, and the numbers and views around it.

    It reads the symbolic examples that Dynamo has left on the nodes, so it is made at once.
    """

    def __init__(self, module: GraphModule) -> None:
        self._placeholders = list(module.graph.find_nodes(op="placeholder"))
        self._autocast = {
            device: torch.get_autocast_dtype(device)
            for device in ("cpu", "cuda")
            if torch.is_autocast_enabled(device)
        }
        # What the graph leaves as the mode of autograd, if it sets that.
        self.final_grad_mode: bool | None = None
        for node in module.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled):
            self.final_grad_mode = node.args[0]
        self.variables: list[Variable] = []
        self.inputs: dict[int, Input] = {}
        # The variable that each number among the arguments equals.
        self._numbers: dict[int, int] = {}
        self._read_arguments()

        # The nodes whose values a plan returns, and the order of their axes there.
        self.results: dict[Node, tuple[int, ...]] = {}
        self._outputs = self._read_outputs(module)
        examples = [_example(node) for node in self.results]
        self.result_types = [example.dtype for example in examples]
        self.needs_gradient = [example.requires_grad for example in examples]
        self.records_gradients = any(self.needs_gradient) or (
            torch.is_grad_enabled()
            and any(_example(self._placeholders[index]).requires_grad for index in self.inputs)
        )

        devices = {i.device for i in self.inputs.values() if i.sizes or i.device.type != "cpu"}
        devices |= {example.device for example in examples}
        if len(devices) > 1 or any(device.type not in ("cpu", "cuda") for device in devices):
            found = ", ".join(sorted(map(str, devices)))
            raise Error(f"a plan runs on the CPU or on one GPU, and its tensors are on {found}")
        self.device = devices.pop() if devices else torch.device("cpu")

        graph = torch.fx.Graph()
        copies: dict[Node, Node] = {}
        graph.graph_copy(module.graph, copies)
        graph.output(tuple(copies[node] for node in self.results))
        for node in graph.nodes:
            node.target = REPLACEMENTS.get(node.target, node.target)
        self.module = GraphModule(copy.copy(module), graph)

    def _read_arguments(self) -> None:
        known: dict[Any, int] = {}

        def variable(size: Any, argument: int, axis: int | None) -> int:
            if size.node.expr not in known:
                bounds = size.node.shape_env.bound_sympy(size.node.expr)
                known[size.node.expr] = len(self.variables)
                lower, upper = float(bounds.lower), float(bounds.upper)
                self.variables.append(Variable(argument, axis, lower=lower, upper=upper))
            return known[size.node.expr]

        used = [
            (i, node, _example(node)) for i, node in enumerate(self._placeholders) if node.users
        ]
        for index, node, example in used:
            if isinstance(example, torch.SymInt):
                continue
            if not isinstance(example, torch._subclasses.FakeTensor) or (
                example.layout != torch.strided or example.is_complex()
            ):
                raise Error(f"its argument '{node.name}' is not a plain, real tensor")
            if example.is_cpu and all(user.target == "item" for user in node.users):
                # This is how Dynamo passes a Python float.
                self._numbers[index] = len(self.variables)
                self.variables.append(Variable(index, is_float=True))
                continue
            order = _memory_order(example)
            sizes = tuple(
                (None, _hint(size))
                if isinstance(size := example.shape[axis], int) or size.node.expr.is_number
                else (variable(size, index, axis), 0)
                for axis in order
            )
            # Dynamo marks what belongs to a module: parameters, buffers and other attributes.
            is_weight = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
            is_weight &= all(size is None for size, _ in sizes)
            self.inputs[index] = Input(
                order, sizes, example.dtype, example.device, is_weight, _is_dense(example, order)
            )
        for index, _, example in used:
            if isinstance(example, torch.SymInt):
                self._numbers[index] = variable(example, index, None)

    def _formula(self, *numbers: Any) -> Callable[[Arguments], tuple[Any, ...]]:
        """Computes symbolic numbers from a call's arguments."""
        if free_unbacked_symbols(numbers):
            raise Error("it returns a number or a view that depends on a tensor's values")
        names = {
            str(example.node._expr): index
            for index, example in enumerate(map(_example, self._placeholders))
            if isinstance(example, torch.SymInt)
        }
        printer = PythonPrinter()
        terms = [printer.doprint(n.node.expr) if hasattr(n, "node") else repr(n) for n in numbers]
        code = compile(f"({''.join(f'{term}, ' for term in terms)})", "<sizes>", "eval")
        return lambda args: eval(code, SYMPY_INTERP | {n: args[i] for n, i in names.items()})

    def _read_outputs(self, module: GraphModule) -> list[Callable[[Arguments, Arguments], Any]]:
        nodes = module.graph.output_node().args[0]
        storages = [_storage(_example(node)) for node in nodes]
        owners: dict[int | None, Node] = {}
        for node in module.graph.nodes:
            if node.op != "placeholder" or node.users:
                owners.setdefault(_storage(_example(node)), node)

        def output(node: Node, storage: int | None) -> Callable[..., Any]:
            example = _example(node)
            if isinstance(example, torch.SymInt | torch.SymBool | int):
                formula = self._formula(example)
                return lambda args, results: formula(args)[0]
            if storage is None:
                raise Error(f"its result '{node.name}' is neither a tensor nor a size")
            owner = owners[storage]
            if owner.op != "placeholder" and storages.count(storage) == 1:
                return self._result(node)
            return self._view(node, owner)

        return [output(node, storage) for node, storage in zip(nodes, storages, strict=True)]

    def _result(self, node: Node) -> Callable[[Arguments, Arguments], torch.Tensor]:
        order = self.results.setdefault(node, _memory_order(_example(node)))
        position, axes = list(self.results).index(node), inverse(order)
        if axes == sorted(axes):
            return lambda args, results: results[position]
        return lambda args, results: results[position].permute(axes)

    def _view(self, node: Node, owner: Node) -> Callable[[Arguments, Arguments], torch.Tensor]:
        """An output that shares memory with an input or another output must go on doing so."""
        view, base = _example(node), _example(owner)
        is_input = owner.op == "placeholder"
        is_whole = _hint(base.numel()) * base.itemsize == _hint(base.untyped_storage().nbytes())
        if view.dtype != base.dtype or not (is_input or is_whole):
            raise Error(f"its result '{node.name}' is a view that trt cannot make")
        index = self._placeholders.index(owner) if is_input else 0
        find = (lambda args, results: args[index]) if is_input else self._result(owner)
        shape, strides = self._formula(*view.shape), self._formula(*view.stride())
        offset = self._formula(view.storage_offset() - base.storage_offset())
        is_detached = base.requires_grad and not view.requires_grad

        def make(args: Arguments, results: Arguments) -> torch.Tensor:
            tensor = find(args, results).detach() if is_detached else find(args, results)
            start = tensor.storage_offset() + offset(args)[0]
            return tensor.as_strided(shape(args), strides(args), start)

        return find if node is owner else make

    def autocast(self) -> Any:
        """A context with the state of autocast in which the graph was captured."""
        dtype = self._autocast.get(self.device.type)
        return torch.autocast(self.device.type, dtype, dtype is not None, cache_enabled=False)

    def describe(self) -> str:
        """All but the code that decides what the graph computes."""
        state = self._autocast, torch.get_default_dtype(), self.device.type
        return repr((self.inputs, self.variables, self._numbers, [*self.results.values()], state))

    def evaluate(self, tensors: Mapping[int, Any], values: Sequence[Any]) -> list[torch.Tensor]:
        """Runs PyTorch on the inputs and the variables' values, and returns what a plan would."""
        args = [tensors.get(index) for index in range(len(self._placeholders))]
        for index, variable in self._numbers.items():
            value = values[variable]
            boxed = types.SimpleNamespace(item=lambda value=value: value)
            args[index] = boxed if self.variables[variable].is_float else value
        results = zip(self.module.forward(*args), self.results.values(), strict=True)
        return [permute(result, order) for result, order in results]

    def assemble(self, args: Arguments, results: Arguments) -> tuple[Any, ...]:
        """Turns a plan's results into the graph's outputs, without copying."""
        return tuple(output(args, results) for output in self._outputs)


def permute(tensor: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    return tensor if list(order) == sorted(order) else tensor.permute(order)
