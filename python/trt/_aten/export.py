"""A module or an exported program as one network, whose plan runs without PyTorch."""

import os
import zipfile
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree

from .._errors import Error
from .complex_numbers import Complex, convert_complex, has_complex_tensors
from .decompositions import get_decompositions
from .dynamic_sizes import keeping_sizes_dynamic
from .flex_attention import SpellsFlexAttention
from .importer import CONVERTERS, Importer, Rules, example, find_tensors, shape_of
from .linalg import CHECK_MATRICES
from .program import TYPES, Program, UnsupportedError
from .recurrent import RECURRENT_DECOMPOSITIONS
from .resizing import RESIZE_DECOMPOSITIONS
from .symbols import to_size
from .tracing import Ranges, Trace, spell

aten = torch.ops.aten


def _decompose(exported: ExportedProgram) -> ExportedProgram:
    table = torch.export.default_decompositions().materialize()
    table |= get_decompositions() | RECURRENT_DECOMPOSITIONS | RESIZE_DECOMPOSITIONS
    # No gradient follows.
    table[aten._embedding_bag.default] = table[aten._embedding_bag_forward_only.default]
    whole = aten.scaled_dot_product_attention.default
    if any(
        example(node).dim() != 4
        for node in exported.graph.find_nodes(op="call_function", target=whole)
    ):
        table[whole] = whole.decompose
    else:
        table.pop(whole, None)
    with SpellsFlexAttention():
        return exported.run_decompositions(
            {op: f for op, f in table.items() if op not in CONVERTERS or op is whole}
        )


def _name_input(node: Node, exported: ExportedProgram) -> str:
    """A node's name starts with that of its argument, but in lower case."""
    signature = exported.module_call_graph[0].signature
    for name in sorted(getattr(signature, "forward_arg_names", None) or (), key=len, reverse=True):
        if f"{node.name}_".startswith(f"{name.lower()}_"):
            return name + node.name[len(name) :]
    return node.name


def _add_inputs(importer: Importer, exported: ExportedProgram) -> None:
    stored = exported.state_dict | exported.constants
    inputs = []
    for spec, node in zip(
        exported.graph_signature.input_specs,
        exported.graph.find_nodes(op="placeholder"),
        strict=True,
    ):
        importer.program.name = spec.target or node.name
        if not find_tensors(example(node)):
            continue
        if example(node).is_complex() and spec.kind != InputKind.USER_INPUT:
            pairs = torch.view_as_real(stored[spec.target].resolve_conj())
            importer.values[node] = Complex.split(importer.program.constant(pairs))
            continue
        if example(node).dtype not in TYPES:
            raise Error(f"expected '{importer.program.name}' to be a real tensor")
        if spec.kind == InputKind.USER_INPUT:
            importer.values[node] = importer.add_input(
                _name_input(node, exported), example(node).dtype, shape_of(example(node))
            )
            inputs.append(node)
        elif node.users:
            importer.values[node] = importer.program.constant(stored[spec.target])
    for node in inputs:
        importer.values[node] = importer.relate_sizes(importer.values[node])


def _require_ranges(importer: Importer, exported: ExportedProgram) -> None:
    """As in PyTorch, a size that is assumed to be at least 2 may also be 1 or 0."""
    for size, bounds in exported.range_constraints.items():
        if free_unbacked_symbols(size):
            continue
        for is_bounded, condition in (
            (bounds.lower > 2, size >= bounds.lower),
            (bounds.upper.is_Integer, size <= bounds.upper),
        ):
            if is_bounded and condition.free_symbols:
                importer.program.require(importer.number(condition), f"expected {condition}")


def _is_only_returned(node: Node) -> bool:
    return all(
        user.op == "output"
        or (
            torch.Tag.pointwise in getattr(user.target, "tags", ())
            and user.all_input_nodes == [node]
            and _is_only_returned(user)
        )
        for user in node.users
    )


def _require_rank(importer: Importer, squeeze: Node) -> None:
    """A plan's ranks are fixed, so a squeeze keeps each axis whose size varies."""
    x, *given = squeeze.args
    sizes = shape_of(example(x))
    for axis in _pytree.tree_leaves(given) if given and sizes else range(len(sizes)):
        if not isinstance(size := sizes[axis], int):
            message = f"expected a size other than 1 on axis {axis}; name the axes to squeeze"
            importer.program.require(~importer.number(size).equals(1), message)


def _convert(importer: Importer, node: Node) -> None:
    if node.target is aten._assert_scalar.default:
        condition, message = node.args
        known = to_size(example(condition)) if isinstance(condition, Node) else condition
        importer.program.require(importer.number(known), message)
    elif node.target is aten._assert_async.msg:
        condition = importer.values[node.args[0]].to(torch.bool).reshape([])
        importer.program.require(condition, node.args[1])
    elif node.target is CHECK_MATRICES:
        info = importer.values[node.args[0]]
        worst = info.apply("Abs").reduce("ReduceMax", list(range(info.rank))).reshape([])
        message = f"{node.args[1]}: a matrix is singular, or not positive definite"
        importer.program.require(worst < 1, message)
    elif has_complex_tensors(node) and find_tensors(example(node)):
        convert_complex(importer, node)
    elif find_tensors(example(node)):
        importer.convert(node)
        is_squeeze = getattr(node.target, "overloadpacket", None) is aten.squeeze
        if is_squeeze and not _is_only_returned(node):
            _require_rank(importer, node)


def import_program(model: Any, examples: Any, shapes: Ranges) -> Program:
    """`model` is a module, an exported program, or the path of one."""
    if isinstance(model, str | os.PathLike):
        try:
            model = torch.export.load(model)
        except (OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise Error(f"expected a file of torch.export.save in '{model}': {error}") from None
    with torch.no_grad(), keeping_sizes_dynamic():
        trace = None if isinstance(model, ExportedProgram) else Trace(model, examples, shapes)
        never_one = trace.find_sizes_that_cannot_be_one() if trace else []
        exported = _decompose(trace.program if trace else model)
    for spec in exported.graph_signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise Error(f"a plan cannot write to '{spec.target}'; return its new value")

    importer = Importer(Rules())
    _add_inputs(importer, exported)
    _require_ranges(importer, exported)
    for size in never_one:
        message = "expected no dynamic size of 1 here, since the module takes another path for it"
        importer.program.require(~importer.number(size).equals(1), message)
    for node in exported.graph.nodes:
        try:
            if node.op == "call_function":
                _convert(importer, node)
        except UnsupportedError as error:
            raise Error(f"cannot import '{node.name}' ({node.target}): {error}") from None

    results = exported.graph.output_node().args[0]
    tree = _pytree.tree_unflatten(range(len(results)), exported.call_spec.out_spec)
    for path, index in _pytree.tree_leaves_with_path(tree):
        if isinstance(result := results[index], Node):
            keys = spell(path)
            name = "_".join(keys if keys and not keys[0].isdigit() else ["output", *keys])
            if isinstance(importer.values.get(result), Complex):
                raise Error(f"expected '{name}' to be a real tensor")
            importer.program.output(
                name, importer.values.get(result) or importer.number(to_size(example(result)))
            )
    return importer.program
