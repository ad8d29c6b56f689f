"""Exports a module for the sizes that a profile allows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.fx import GraphModule
from torch.utils import _pytree

from .._errors import Error
from .._names import expand
from .importer import example, find_tensors, shape_of
from .program import Size
from .recurrent import KeepsRecurrentLayers

Ranges = Mapping[str, Sequence[Sequence[int]]]

# What to do about the commonest failures of an export, by a part of their message.
_REMEDIES = {
    "data-dependent": "Write a branch on a tensor's values with `torch.cond` or `torch.where`.",
    "in output, which is not a known type": (
        "Return only tensors. For a model of Transformers, pass `use_cache=False`."
    ),
    "Dim.DYNAMIC": "If inputs share a dynamic size, give each of them a range in `shapes`.",
}


def spell(path: Sequence[Any]) -> list[str]:
    """The keys, attributes and indices that lead to a leaf of a pytree."""
    return [str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", "")))) for key in path]


def _agree(first: Any, second: Any) -> bool:
    """But for axes of size 1, and for rounding."""
    a, b = ([x.squeeze().double() for x in find_tensors(each)] for each in (first, second))
    return [x.shape for x in a] == [y.shape for y in b] and all(
        torch.allclose(x, y, 0.02, 0.02 * float(y.nan_to_num(0, 0, 0).square().mean()) ** 0.5, True)
        for x, y in zip(a, b, strict=True)
        if y.numel()
    )


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        remedies = [remedy for part, remedy in _REMEDIES.items() if part in str(error)]
        lines = f"torch.export cannot trace the module: {type(error).__name__}: {cause}", *remedies
        raise Error("\n".join(lines)) from error


class Trace:
    """The sizes that `shapes` lets vary are dynamic. What the trace assumes of them becomes
    assertions, except that it takes each to be at least 2."""

    def __init__(self, module: torch.nn.Module, examples: Any, shapes: Ranges) -> None:
        if examples is None:
            raise Error("expected example inputs for the module")
        if isinstance(module, torch.jit.ScriptModule):
            raise Error("torch.export cannot trace TorchScript; pass the original module")
        if any(isinstance(x, np.ndarray) for x in _pytree.tree_leaves(examples)):
            raise Error("expected example inputs as PyTorch tensors, got a NumPy array")
        # A traced module, as quantization leaves it, has its mode in its graph.
        if not isinstance(module, GraphModule) and any(part.training for part in module.modules()):
            raise Error("expected a module in evaluation mode; call its eval()")
        given = ((), dict(examples)) if isinstance(examples, Mapping) else (examples, {})
        given = (given[0],) if torch.is_tensor(given[0]) else tuple(given[0]), given[1]
        # An export would take a tensor that is given twice for one input.
        given = _pytree.tree_map_only(Tensor, lambda x: x.detach().clone(), given)

        dynamic, self._may_be_one = torch.export.ShapesCollection(), set[tuple[int, int]]()
        with _explaining_failures():
            arguments = torch.export.dynamic_shapes._combine_args(module, *given)
        named = {"_".join(spell(path)): x for path, x in _pytree.tree_leaves_with_path(arguments)}
        shapes = expand(shapes, named)
        for name, x in named.items():
            if not torch.is_tensor(x) or not (bounds := shapes.get(name)):
                continue
            sizes = zip(range(x.dim()), bounds[0], bounds[2], strict=False)
            axes = {axis: least for axis, least, most in sizes if least != most}
            # An export would also fix a size of 1.
            if repeats := [axis for axis in axes if x.shape[axis] == 1]:
                x.data = x.repeat([1 + (axis in repeats) for axis in range(x.dim())])
            dynamic[x] = dict.fromkeys(axes, Dim.DYNAMIC)
            self._may_be_one |= {(id(x), axis) for axis, least in axes.items() if least <= 1}
        self._module, self._given = module, given
        with _explaining_failures(), KeepsRecurrentLayers():
            self.program: ExportedProgram = torch.export.export(
                module,
                *given,
                dynamic_shapes=dynamic,
                prefer_deferred_runtime_asserts_over_guards=True,
            )

    def find_sizes_that_cannot_be_one(self) -> list[Size]:
        """PyTorch does not say where its assumption mattered, so this tries each such size."""
        leaves, structure = _pytree.tree_flatten(self._given)
        # Weights come before the inputs.
        nodes = self.program.graph.find_nodes(op="placeholder")[::-1][: len(leaves)][::-1]
        shapes = {
            i: shape_of(example(nodes[i])) for i, x in enumerate(leaves) if torch.is_tensor(x)
        }
        sizes = dict.fromkeys(
            size
            for i, shape in shapes.items()
            for axis, size in enumerate(shape)
            if (id(leaves[i]), axis) in self._may_be_one
        )

        def differs(size: Size) -> bool:
            small, generator = list(leaves), torch.Generator().manual_seed(0)
            for i, shape in shapes.items():
                x = leaves[i][tuple(slice(1 if n == size else None) for n in shape)].clone()
                # Constant examples would hide many a difference.
                noise = torch.rand(x.shape, generator=generator) if x.is_floating_point() else None
                small[i] = x if noise is None else x + noise.to(x)
            args, kwargs = _pytree.tree_unflatten(small, structure)
            try:
                expected = self._module(*args, **kwargs)
                actual = self.program.module(check_guards=False)(*args, **kwargs)
            except (RuntimeError, ValueError, IndexError, AssertionError):
                # The plan has assertions of its own for sizes that do not go together.
                return False
            return not _agree(actual, expected)

        return [*filter(differs, sizes)]
