"""Complex tensors as two real ones, as far as rotary embeddings need them.

A plan neither takes nor gives a complex tensor, so this serves only a graph that is imported whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree

from .importer import CONVERTERS, Call, Importer, example, find_tensors
from .program import UnsupportedError, Value


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    @staticmethod
    def split(pairs: Value) -> "Complex":
        *shape, _ = pairs.shape
        return Complex(*(pairs.slice(-1, i, i + 1).reshape(shape) for i in range(2)))


def _join(call: Call, x: Complex) -> Value:
    parts = (part.reshape([*part.shape, 1]) for part in (x.real, x.imag))
    return call.program.add("Concat", *parts, axis=-1)


def _multiply(call: Call, a: Any, b: Any) -> Complex:
    a, b = (a, b) if isinstance(a, Complex) else (b, a)
    if not isinstance(a, Complex):
        raise UnsupportedError("it has a complex number")
    a = Complex(a.real.to(call.dtype), a.imag.to(call.dtype))
    if not isinstance(b, Complex):
        return Complex(a.real * b, a.imag * b)
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "view_as_complex": lambda _, x: Complex.split(x),
    "view_as_real": _join,
    "complex": lambda call, a, b: Complex(a.expand(call.shape), b.expand(call.shape)),
    "polar": lambda _, r, angle: Complex(r * angle.apply("Cos"), r * angle.apply("Sin")),
    "mul": _multiply,
    "_conj": lambda _, x: Complex(x.real, -x.imag),
}
# These treat both parts alike.
_MOVES = """alias clone _to_copy view _unsafe_view squeeze unsqueeze expand permute transpose slice
    select index index_select repeat cat"""


def has_complex_tensors(node: torch.fx.Node) -> bool:
    return any(x.is_complex() for x in find_tensors([*map(example, [node, *node.all_input_nodes])]))


def convert_complex(importer: Importer, node: torch.fx.Node) -> None:
    call, args, kwargs = importer.read_call(node)
    name = node.target._opname if getattr(node.target, "namespace", None) == "aten" else None
    if name in _FORMULAS:
        result = _FORMULAS[name](call, *args, **kwargs)
    elif (
        name in _MOVES.split()
        and node.target in CONVERTERS
        and example(node).is_complex()
        and node.target is not torch.ops.aten.view.dtype
        and all(isinstance(x, Complex) for x in _pytree.tree_leaves(args[0]))
    ):

        def move(part: str) -> Any:
            moved = _pytree.tree_map(lambda x: getattr(x, part), args[0])
            return CONVERTERS[node.target](call, moved, *args[1:], **kwargs)

        result = Complex(move("real"), move("imag"))
    else:
        raise UnsupportedError("it has a complex tensor")

    def finish(x: Value) -> Value:
        return x.to(call.dtype).with_shape(call.shape)

    is_complex = isinstance(result, Complex)
    importer.values[node] = (
        Complex(finish(result.real), finish(result.imag)) if is_complex else finish(result)
    )
