"""Gathers and scatters. An index that eager mode refuses fails the run."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .importer import Call, converts
from .program import Shape, Size, UnsupportedError, Value
from .resizing import repeat_pixels

_REDUCTIONS = {
    "sum": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _check(index: Value, size: Size, may_be_negative: bool = False) -> Value:
    axis = (
        f"of size {size}" if isinstance(size, int) else "whose size depends on the inputs' shapes"
    )
    message = f"an index is out of range for an axis {axis}"
    return index.check(-size if may_be_negative else 0, size - 1, message)


@converts("embedding")
def _embedding(call: Call, table: Value, indices: Value, *_: Any) -> Value:
    return call.program.add("Gather", table, _check(indices, table.shape[0]))


@converts("index_select")
def _index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    x = x.at_least_1d()
    return call.program.add("Gather", x, _check(index, x.shape[dim]), axis=dim).reshape(call.shape)


@converts("gather")
def _gather(call: Call, x: Value, dim: int, index: Value, *, sparse_grad: bool = False) -> Value:
    if 0 in index.shape:
        return call.program.full(call.shape, 0, call.dtype)
    x, index = x.at_least_1d(), index.at_least_1d()
    return call.program.add("GatherElements", x, _check(index, x.shape[dim]), axis=dim).reshape(
        call.shape
    )


def _scatter_with(
    kind: str, x: Value, index: Value, updates: Value, dim: int, reduction: str
) -> Value:
    # Narrow integers wrap around in the same way afterwards.
    dtype = x.dtype if reduction == "none" or x.is_float else torch.int64
    inputs = x.to(dtype), index, updates.to(x.dtype).to(dtype)
    return x.program.add(kind, *inputs, axis=dim, reduction=reduction)


def _neutral(reduction: str, dtype: torch.dtype) -> Any:
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    if dtype == torch.bool:
        return reduction == "min"
    if dtype.is_floating_point:
        return math.inf if reduction == "min" else -math.inf
    return torch.iinfo(dtype).max if reduction == "min" else torch.iinfo(dtype).min


@converts("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def _scatter(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str = "none",
    *,
    include_self: bool = True,
) -> Value:
    if 0 in index.shape:
        return x
    x, index = x.at_least_1d(), index.at_least_1d()
    index = _check(index, x.shape[dim])
    if isinstance(source, Value):
        shape = (source := source.at_least_1d()).shape
        for axis, size in enumerate(index.shape):
            source = source if size == shape[axis] else source.slice(axis, 0, size)
        source = source.reshape(index.shape)

    def scatter(target: Value, updates: Any, reduction: str) -> Value:
        updates = call.program.full(index.shape, updates, target.dtype)
        return _scatter_with("ScatterElements", target, index, updates, dim, reduction)

    reduction = _REDUCTIONS.get(reduce, reduce)
    start = x if include_self else scatter(x, _neutral(reduction, x.dtype), "none")
    result = scatter(start, source, reduction)
    if reduce == "mean":
        counts = scatter(call.program.full(x.shape, int(include_self), torch.int64), 1, "add")
        counts = counts.apply("Max", 1)
        result = (
            result.widen() / counts if x.is_float else result.to(x.dtype).to(torch.int64) // counts
        )
    return result.reshape(call.shape)


converts("scatter_add")(
    lambda call, x, dim, index, source: _scatter(call, x, dim, index, source, "sum")
)


def _broadcast_shapes(shapes: Sequence[Shape]) -> list[Size]:
    rank = max(map(len, shapes))
    columns = zip(*([1] * (rank - len(shape)) + list(shape) for shape in shapes), strict=True)
    return [next((size for size in column if size != 1), 1) for column in columns]


class _Subscript:
    """Tensors as indices. The axes that they index are joined, and get one index."""

    def __init__(self, x: Value, indices: Sequence[Value | None], is_checked: bool) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
            raise UnsupportedError("a mask decides its shape")
        axes = list(given)
        others = [axis for axis in range(x.rank) if axis not in given]
        # As in NumPy, axes that are not neighbours go to the front.
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = others[: self.axis] + axes + others[self.axis :]
        before, after = (
            [x.shape[a] for a in part] for part in (others[: self.axis], others[self.axis :])
        )
        self.joined = x.permute(self.order).reshape(
            [*before, math.prod(x.shape[a] for a in axes), *after]
        )
        self.shape = [
            *before,
            *_broadcast_shapes([index.shape for index in given.values()]),
            *after,
        ]
        for axis, index in given.items():
            size = x.shape[axis]
            index = (
                _check(index, size, may_be_negative=True) if is_checked else index.to(torch.int64)
            )
            index = (index + size).where(index < 0, index) if len(axes) > 1 else index
            self.index: Value = index if axis == axes[0] else self.index * size + index


@converts("index.Tensor _unsafe_index.Tensor")
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    is_checked = "unsafe" not in str(call.node.target)
    if not is_checked and (resized := repeat_pixels(call, x)):
        return resized
    subscript = _Subscript(x, indices, is_checked)
    return call.program.add("Gather", subscript.joined, subscript.index, axis=subscript.axis)


@converts("index_put _unsafe_index_put")
def _index_put(
    call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    *skipped, mask = indices
    if mask and mask.dtype == torch.bool and not any(skipped) and math.prod(values.shape) == 1:
        mask = mask.reshape([*mask.shape] + [1] * (x.rank - len(skipped) - mask.rank))
        values = values.reshape([]).to(x.dtype)
        if accumulate:
            values = x | values if x.dtype == torch.bool else x + values
        return values.where(mask, x)
    subscript = _Subscript(x, indices, "unsafe" not in str(call.node.target))
    values = values.reshape(values.shape[max(values.rank - len(subscript.shape), 0) :])
    operands = subscript.joined, subscript.index, values.expand(subscript.shape)
    result = _scatter_with(
        "trt.ScatterSlices", *operands, subscript.axis, "add" if accumulate else "none"
    )
    result = result.reshape([x.shape[axis] for axis in subscript.order])
    return result.permute([*map(subscript.order.index, range(x.rank))])


def _put_slices(call: Call, x: Value, dim: int, index: Value, source: Value, adds: bool) -> Value:
    x, index = x.at_least_1d(), index.at_least_1d()
    shape = list(x.shape)
    shape[dim] = index.shape[0]
    operands = x, _check(index, x.shape[dim]), source.reshape(shape)
    return _scatter_with("trt.ScatterSlices", *operands, dim, "add" if adds else "none").reshape(
        call.shape
    )


converts("index_copy")(lambda call, *args: _put_slices(call, *args, adds=False))  # type: ignore[misc]


@converts("index_add")
def _index_add(
    call: Call, x: Value, dim: int, index: Value, source: Value, *, alpha: Any = 1
) -> Value:
    if alpha != 1:
        source = source & source.like(alpha) if source.dtype == torch.bool else source * alpha
    return _put_slices(call, x, dim, index, source, adds=True)
