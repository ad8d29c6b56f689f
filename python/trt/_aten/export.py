"""A module or an exported program as one network, whose plan runs without PyTorch."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree

from .._errors import Error
from .decompositions import get_decompositions
from .importer import CONVERTERS, Importer, Rules, example, find_tensors, shape_of
from .linalg import CHECK_MATRICES
from .program import TYPES, Program, UnsupportedError
from .symbols import to_size

aten = torch.ops.aten
Ranges = Mapping[str, Sequence[Sequence[int]]]


def _export(module: torch.nn.Module, examples: Any, shapes: Ranges) -> ExportedProgram:
    """The sizes that `shapes` lets vary are dynamic."""
    if examples is None:
        raise Error("expected example inputs for the module")
    # A traced module, as quantization leaves it, has its mode in its graph.
    if not isinstance(module, GraphModule) and any(part.training for part in module.modules()):
        raise Error("expected a module in evaluation mode; call its eval()")
    args = (
        ()
        if isinstance(examples, Mapping)
        else (examples,)
        if torch.is_tensor(examples)
        else tuple(examples)
    )
    kwargs = dict(examples) if isinstance(examples, Mapping) else {}
    dynamic = torch.export.ShapesCollection()
    named = torch.export.dynamic_shapes._combine_args(module, args, kwargs)
    for name, (least, _, most) in shapes.items():
        if torch.is_tensor(named.get(name)):
            sizes = enumerate(zip(least, most, strict=False))
            dynamic[named[name]] = {axis: Dim.DYNAMIC for axis, (a, b) in sizes if a != b}
    # What the trace assumes of the sizes becomes assertions, which the plan keeps.
    return torch.export.export(
        module,
        args,
        kwargs,
        dynamic_shapes=dynamic,
        prefer_deferred_runtime_asserts_over_guards=True,
    )


def _decompose(exported: ExportedProgram) -> ExportedProgram:
    table = torch.export.default_decompositions().materialize() | get_decompositions()
    whole = aten.scaled_dot_product_attention.default
    if any(
        example(node).dim() != 4
        for node in exported.graph.find_nodes(op="call_function", target=whole)
    ):
        table[whole] = whole.decompose
    else:
        table.pop(whole, None)
    return exported.run_decompositions(
        {op: f for op, f in table.items() if op not in CONVERTERS or op is whole}
    )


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
        if example(node).dtype not in TYPES:
            raise Error(f"expected '{importer.program.name}' to be a real tensor")
        if spec.kind == InputKind.USER_INPUT:
            importer.values[node] = importer.add_input(
                node.name, example(node).dtype, shape_of(example(node))
            )
            inputs.append(node)
        elif node.users:
            importer.values[node] = importer.program.constant(stored[spec.target])
    for node in inputs:
        importer.values[node] = importer.relate_sizes(importer.values[node])
    for size, bounds in exported.range_constraints.items():
        # As in PyTorch, a size that is assumed to be at least 2 may also be 1 or 0.
        for is_bounded, condition in (
            (bounds.lower > 2, size >= bounds.lower),
            (bounds.upper.is_Integer, size <= bounds.upper),
        ):
            if is_bounded and condition.free_symbols:
                importer.program.require(importer.number(condition), f"expected {condition}")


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
    elif find_tensors(example(node)):
        importer.convert(node)


def import_program(model: Any, examples: Any, shapes: Ranges) -> Program:
    """`model` is a module, an exported program, or the path of one."""
    if isinstance(model, str | os.PathLike):
        try:
            model = torch.export.load(model)
        except (OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise Error(f"expected a file of torch.export.save in '{model}': {error}") from None
    with torch.no_grad():
        exported = _decompose(
            model if isinstance(model, ExportedProgram) else _export(model, examples, shapes)
        )
    for spec in exported.graph_signature.output_specs:
        if spec.kind != OutputKind.USER_OUTPUT:
            raise Error(f"a plan cannot write to '{spec.target}'; return its new value")

    importer = Importer(Rules())
    _add_inputs(importer, exported)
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
            keys = [
                str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", ""))))
                for key in path
            ]
            name = "_".join(keys if keys and not keys[0].isdigit() else ["output", *keys])
            importer.program.output(
                name, importer.values.get(result) or importer.number(to_size(example(result)))
            )
    return importer.program
