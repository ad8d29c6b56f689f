"""Replaces runs of nodes by plans, and leaves the other nodes to PyTorch in their order.

A view costs PyTorch no kernel, and must go on sharing memory with its base. So a plan never
returns one: it returns the base, and each view is made wherever it is needed, in a plan or not.
Arithmetic on sizes is treated alike, and so are tensors that a graph for a GPU makes on the CPU
from no input, such as tables of positions.
"""

import logging
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .._aten.importer import Importer, Rules, example, find_tensors, shape_of
from .._aten.program import UnsupportedError, Value
from .._aten.symbols import to_size
from .._errors import Error
from .plans import Options, Plans
from .segment import Segment, Source

# Each plan that reads a table repeats its steps, and finding them takes Python's stack.
_MAX_TABLE_STEPS = 64


def draws_random_numbers(node: Node) -> bool:
    """Attention is tagged as random, but is so only with dropout."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    names = [argument.name for argument in node.target._schema.arguments]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    return "dropout_p" not in names or bool(given.get("dropout_p"))


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    returns = node.target._schema.returns if isinstance(node.target, torch._ops.OpOverload) else []
    return bool(returns and returns[0].alias_info and not returns[0].alias_info.is_write)


def _is_size_arithmetic(node: Node) -> bool:
    reads_no_data = "sym_" in str(node.target) or not find_tensors(
        [*map(example, node.all_input_nodes)]
    )
    return (
        isinstance(example(node), torch.SymInt | torch.SymFloat | torch.SymBool | int | float)
        and reads_no_data
    )


def _find_rules(options: Options) -> Rules:
    """Unless the options say otherwise, PyTorch's switches decide about TF32."""
    allowed = {"matmul": options.tf32, "convolution": options.tf32}
    if options.tf32 is None:
        switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv
        allowed = {
            kind: s.fp32_precision == "tf32" for kind, s in zip(allowed, switches, strict=True)
        }
    exact = frozenset(kind for kind in allowed if not allowed[kind] and not options.precision)
    return Rules(exact)


class _Partitioner:
    def __init__(self, module: GraphModule, options: Options, updates: Mapping[Node, Node]) -> None:
        self._module, self._options, self._updates = module, options, updates
        devices = [x.device for x in find_tensors([*map(example, module.graph.nodes)])]
        self._device = next((d for d in devices if d.type == "cuda"), torch.device("cpu"))
        self._rules = _find_rules(options)
        self._graph = Graph()
        # The nodes that the new graph has the values of.
        self._copies: dict[Node, Node] = {}
        # The nodes of the next plan, and the views that plans can make.
        self._pending: dict[Node, None] = {}
        self._views: set[Node] = set()
        # Those of them that are made on the CPU from no input, and in how many steps.
        self._tables: dict[Node, int] = {}
        self._order = {node: index for index, node in enumerate(module.graph.nodes)}
        self._sources: dict[Any, Source] = {}
        self._weights = self._find_weights()
        self.reasons: dict[str, list[str]] = defaultdict(list)

    def _find_weights(self) -> set[Node]:
        """Parameters and buffers that the graph does not write to."""
        described = torch._guards.TracingContext.get().fw_metadata
        indices = set(described.static_input_indices) - set(described.mutated_inp_runtime_indices)
        inputs = self._module.graph.find_nodes(op="placeholder")
        return {inputs[index + len(described.tokens)] for index in indices}

    def run(self) -> GraphModule:
        for node in self._module.graph.nodes:
            is_part = node.target is operator.getitem and node.args[0] in self._copies
            if node.op != "call_function" or (is_part and node.args[0] not in self._views):
                self._copy(node)
            elif _is_size_arithmetic(node):
                continue
            elif not (reason := self._find_obstacle(node)):
                if self._is_table(node):
                    self._tables[node] = self._count_steps(node)
                if _is_view(node) or node in self._tables:
                    self._views.add(node)
                else:
                    self._pending[node] = None
            else:
                if self._is_work(node):
                    self.reasons[f"{node.target}: {reason}"].append(node.name)
                self._copy(node)
        return GraphModule(self._module, self._graph)

    def _is_table(self, node: Node) -> bool:
        tensor = example(node)
        return (
            isinstance(tensor, torch.Tensor)
            and tensor.is_cpu
            and self._device.type != "cpu"
            and all(map(self._is_known, node.all_input_nodes))
            and not free_unbacked_symbols(tensor)
            and self._count_steps(node) <= _MAX_TABLE_STEPS
        )

    def _count_steps(self, node: Node) -> int:
        return 1 + max((self._tables.get(x, 0) for x in node.all_input_nodes), default=0)

    def _is_known(self, node: Node) -> bool:
        """Whether a plan can have the value of `node` without reading a tensor."""
        return node in self._tables or node.op == "get_attr" or _is_size_arithmetic(node)

    def _is_work(self, node: Node) -> bool:
        """Assertions, views and arithmetic on Python's numbers are no work that trt has missed."""
        values = find_tensors([*map(example, [node, *node.all_input_nodes])])
        is_on_numbers = bool(values) and all(x.is_cpu and not x.dim() for x in values)
        if is_on_numbers and self._device.type != "cpu":
            return False
        return not _is_view(node) and example(node) is not None

    def _find_obstacle(self, node: Node) -> str | None:
        """Tries the node's converter on stand-ins for its operands."""
        if node.target is operator.getitem:
            return None
        if draws_random_numbers(node):
            return "it draws random numbers"
        # PyTorch lets a scalar on the CPU take part in work on a GPU.
        read = [example(x) for x in node.all_input_nodes if not self._is_known(x)]
        tensors = [x for x in find_tensors(read) if x.dim() or not x.is_cpu]
        tensors += [] if self._is_table(node) else find_tensors(example(node))
        if any(x.device != self._device for x in tensors):
            return f"it has a tensor that is not on {self._device}"
        trial = Importer(self._rules)

        def find_symbol(symbol: Any) -> Value:
            if symbol not in self._sources:
                raise UnsupportedError(f"it depends on the number {symbol}")
            return Value(trial.program, 0, torch.int64)

        trial.find_symbol = find_symbol
        for source in node.all_input_nodes:
            if isinstance(tensor := example(source), torch.Tensor):
                trial.values[source] = Value(trial.program, 0, tensor.dtype, shape_of(tensor))
        try:
            if not find_tensors(example(node)) or any(
                find_tensors(example(x)) and x not in trial.values for x in node.all_input_nodes
            ):
                return "trt lacks this operator"
            trial.convert(node)
        except UnsupportedError as error:
            return str(error)
        return None

    def _copy(self, node: Node) -> Node:
        """Makes the new graph compute `node`, and first all that it needs."""
        if node in self._pending:
            self._flush()
        if node not in self._copies:
            for source in node.all_input_nodes:
                self._copy(source)
            self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)
            self._note_symbols(node)
        return self._copies[node]

    def _note_symbols(self, node: Node) -> None:
        found = example(node)
        sizes: Any = enumerate(found.shape) if isinstance(found, torch.Tensor) else [(None, found)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and getattr(to_size(size), "is_Symbol", False):
                self._sources.setdefault(to_size(size), Source(node, axis, size.node.shape_env))

    def _is_needed_later(self, node: Node) -> bool:
        """Views that come later in the graph have not been looked at yet, and so count."""
        return any(
            self._is_needed_later(user)
            if user in self._views or _is_size_arithmetic(user)
            else user not in self._pending and (user.users or user.target is not operator.getitem)
            for user in node.users
        )

    def _can_overwrite(self, old: Node, new: Node) -> bool:
        """Whether the next plan may write the new value of an input straight to that input."""
        a, b = (
            (x.dtype, shape_of(x), [*map(to_size, x.stride())]) for x in map(example, (old, new))
        )
        is_only_copied = not any(
            self._is_needed_later(user) if user in self._views else user not in self._pending
            for user in new.users
            if user.op != "output"
        )
        return a == b and is_only_copied and not self._is_needed_later(old)

    def _flush(self) -> None:
        outputs = [
            node
            for node in self._pending
            if isinstance(example(node), torch.Tensor) and self._is_needed_later(node)
        ]
        updates = {
            new: old
            for new in outputs
            if (old := self._updates.get(new)) and self._can_overwrite(old, new)
        }
        inside, stack = set(self._pending), list(self._pending)
        inputs: dict[Node, None] = {}
        while stack:
            for source in stack.pop().all_input_nodes:
                if source in self._views and source not in inside:
                    inside.add(source)
                    stack.append(source)
                elif source not in inside and find_tensors(example(source)):
                    inputs[source] = None
        self._pending = {}
        segment = Segment(
            sorted(inside, key=self._order.__getitem__),
            sorted(inputs, key=self._order.__getitem__),
            outputs,
            updates,
            self._weights,
            self._sources,
        )
        plans = Plans(segment, self._module, self._device, self._rules, self._options)
        results = self._graph.call_function(
            _as_function(plans), tuple(map(self._copy, plans.arguments))
        )
        for index, node in enumerate(outputs):
            self._copies[node] = self._graph.call_function(operator.getitem, (results, index))


def _as_function(plans: Plans) -> Callable[..., Any]:
    def run_plan(*args: Any) -> Any:
        return plans.run(args)

    return run_plan


def replace_with_plans(
    module: GraphModule, options: Options, updates: Mapping[Node, Node]
) -> Callable[..., Any]:
    """Says once which nodes PyTorch runs, and why.

    `updates` has the results that the caller copies to inputs, and those inputs.
    """
    partitioner = _Partitioner(module, options, updates)
    function = partitioner.run().forward
    lines = [
        f"\n  {reason} ({len(names)} of them, first '{names[0]}')"
        for reason, names in partitioner.reasons.items()
    ]
    if lines and options.fallback:
        logging.getLogger("trt").warning("PyTorch runs some nodes of this graph:%s", "".join(lines))
    if not lines or options.fallback:
        return function

    # Dynamo would wrap an error that is raised while it compiles.
    def refuse(*args: Any) -> None:
        raise Error("trt cannot run some nodes of this graph:" + "".join(lines))

    return refuse
