"""Resizes that the builder has a better form for than PyTorch's gathers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import sympy
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._prims_common import suggest_memory_format
from torch.fx import Node
from torch.nn import functional
from torch.utils._sympy.functions import FloatTrueDiv, IntTrueDiv, ToFloat

from .importer import Call, converts, example
from .program import UnsupportedError, Value
from .symbols import to_size

aten = torch.ops.aten

# Up to here, FP32 rounds no reciprocal down, so that PyTorch repeats each pixel equally often.
_MAX_REPEATS = 8
_MODES = {
    "bilinear": aten.upsample_bilinear2d.vec,
    "trilinear": aten.upsample_trilinear3d.vec,
    "bicubic": aten.upsample_bicubic2d.vec,
}


def _resize(call: Call, x: Value, **attributes: Any) -> Value:
    return call.program.add("Resize", x, None, None, call.program.sizes(call.shape), **attributes)


def _read_number(x: Any) -> Any:
    """A quotient of sizes is cancelled, if it can be."""
    number = to_size(example(x)) if isinstance(x, Node) else x
    if not isinstance(number, sympy.Expr):
        return number
    for quotient in FloatTrueDiv, IntTrueDiv:
        number = number.replace(quotient, lambda a, b: a / b)
    number = number.replace(ToFloat, lambda a: a)
    return float(number) if number.is_number else None


def _count_repeats(index: Any, trailing_axes: int) -> int | None:
    """The `n` of an index that is `(arange(size) + offset) * (1 / n)`, rounded down."""
    steps = [aten._to_copy.default, aten.mul.Tensor, aten.add.Tensor, aten.arange.default]
    operands = []
    for step in [aten.unsqueeze.default] * trailing_axes + steps:
        if not isinstance(index, Node) or index.target is not step or "alpha" in index.kwargs:
            return None
        if step is aten.unsqueeze.default and index.args[1] != -1:
            return None
        if step is aten.mul.Tensor and example(index).dtype != torch.float32:
            return None
        index, *others = index.args
        operands += others
    scale, offset = map(_read_number, operands[-2:])
    if not isinstance(scale, float) or not isinstance(offset, float) or offset not in (0, 0.5):
        return None
    return next((n for n in range(1, _MAX_REPEATS + 1) if scale == 1 / n), None)


def repeat_pixels(call: Call, x: Value) -> Value | None:
    """The result of an indexing that resizes to the nearest pixel by whole factors, or None.

    PyTorch turns such a resize into that indexing before any table of decompositions can keep it.
    """
    indices: Any = call.node.args[1]
    if not 2 < len(indices) == x.rank or [*indices[:2]] != [None, None]:
        return None
    counts = [_count_repeats(indices[axis], x.rank - 1 - axis) for axis in range(2, x.rank)]
    sizes = zip(counts, x.shape[2:], call.shape[2:], strict=False)
    if not all(count and count * before == after for count, before, after in sizes):
        return None
    # PyTorch widens the pixels first, which would keep a convolution from absorbing the resize.
    narrow = call.look_through(0, aten._to_copy.default)
    x = narrow if narrow and narrow.is_float else x
    return _resize(call, x, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _resize_with_antialiasing(
    mode: str, call: Call, x: Value, sizes: Sequence[Any], aligns_corners: bool, *scales: Any
) -> Value:
    pairs = zip(scales, x.shape[2:], sizes, strict=False)
    has_other_scale = any(scale and scale * before != after for scale, before, after in pairs)
    if aligns_corners or has_other_scale or not x.is_float:
        raise UnsupportedError("it aligns corners, has integers, or its scales are not its sizes'")
    return _resize(call, x, mode=mode, antialias=1, cubic_coeff_a=-0.5, exclude_outside=1)


converts("_upsample_bilinear2d_aa")(partial(_resize_with_antialiasing, "linear"))
converts("_upsample_bicubic2d_aa")(partial(_resize_with_antialiasing, "cubic"))


def _compute(x: Tensor, sizes: Sequence[int], mode: str, aligns_corners: bool) -> Tensor:
    return functional.interpolate(x, tuple(sizes), mode=mode, align_corners=aligns_corners)


def _infer(x: Tensor, sizes: Sequence[int], mode: str, aligns_corners: bool) -> Tensor:
    return x.new_empty([*x.shape[:2], *sizes]).contiguous(memory_format=suggest_memory_format(x))


# PyTorch takes its own linear and cubic resizes apart before a table of decompositions sees them.
_interpolate = torch.library.custom_op("trt::interpolate", _compute, mutates_args=())
_interpolate.register_fake(_infer)


@converts("trt::interpolate")
def _convert(call: Call, x: Value, sizes: Any, mode: str, aligns_corners: bool) -> Value:
    return _resize(
        call,
        x,
        mode="cubic" if mode == "bicubic" else "linear",
        coordinate_transformation_mode="align_corners" if aligns_corners else "half_pixel",
    )


def _gives_whole_size(scale: Any, size: Any) -> bool:
    product = scale * size if isinstance(size, int) else scale
    return isinstance(product, int | float) and product % 1 == 0


def _is_transformed(x: Tensor) -> bool:
    """The operator above has no derivatives, and no rule for `vmap`."""
    return x.requires_grad or torch._C._are_functorch_transforms_active()


def keep_whole(x: Tensor, result: Tensor, mode: str, aligns_corners: bool, scales: Any) -> Tensor:
    """PyTorch's `result` as one operator, unless that would lose a gradient or its scales."""
    pairs = zip(scales or (), x.shape[2:], strict=False)
    follows_sizes = aligns_corners or all(_gives_whole_size(*pair) for pair in pairs)
    if (
        mode not in _MODES
        or not follows_sizes
        or _is_transformed(result)
        or not x.is_floating_point()
    ):
        return result
    # Autocast may have widened it.
    return _interpolate(x.to(result.dtype), result.shape[2:], mode, aligns_corners)


def _decompose(mode: str, x: Tensor, sizes: Any, aligns_corners: bool, scales: Any) -> Tensor:
    result = decomposition_table[_MODES[mode]](x, sizes, aligns_corners, scales)
    return keep_whole(x, result, mode, aligns_corners, scales)


RESIZE_DECOMPOSITIONS = {operator: partial(_decompose, mode) for mode, operator in _MODES.items()}
