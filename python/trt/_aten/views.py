"""Views, copies, joins, and tensors that are made from nothing."""

import math
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from .importer import Call, converts, example
from .program import Size, UnsupportedError, Value, type_code
from .symbols import to_size

_END = 2**62


@converts("alias detach clone lift_fresh_copy _to_copy prims::convert_element_type")
def _copy(call: Call, x: Value | Size, *_: Any, **__: Any) -> Value:
    """Under `vmap`, PyTorch also casts plain numbers."""
    return x if isinstance(x, Value) else call.program.value(x, call.dtype)


@converts("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze")
def _reshape(call: Call, x: Value, *_: Any) -> Value:
    return x.reshape(call.shape)


@converts("expand")
def _expand(call: Call, x: Value, *_: Any, implicit: bool = False) -> Value:
    return x.expand(call.shape)


@converts("copy")
def _overwrite(call: Call, x: Value, source: Any, non_blocking: bool = False) -> Value:
    return call.program.full(call.shape, source, call.dtype)


@converts("permute")
def _permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    return x.permute([dim % x.rank for dim in dims])


@converts("t transpose.int")
def _transpose(call: Call, x: Value, a: int = 0, b: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return x.permute(order)


@converts("view.dtype")
def _bitcast(call: Call, x: Value, dtype: torch.dtype) -> Value:
    # The builder holds narrow floats in FP32, where a NaN may change its bits.
    is_narrow_float = dtype.itemsize < 4 and (x.is_float or dtype.is_floating_point)
    if dtype.itemsize != x.dtype.itemsize or is_narrow_float or torch.bool in (dtype, x.dtype):
        raise UnsupportedError("it reinterprets narrow elements")
    return call.program.add("BitCast", x, dtype=dtype, to=type_code(dtype))


@converts("as_strided")
def _as_strided(call: Call, x: Value, size: Any, stride: Any, offset: Any = None) -> Value:
    """Only one that moves no element, like that in a channels-last global pool."""
    before = example(call.node.args[0])
    strides = zip(x.shape, map(to_size, before.stride()), stride, strict=False)
    is_same = x.shape == tuple(call.shape) and all(n == 1 or a == b for n, a, b in strides)
    if not is_same or offset is not None:
        raise UnsupportedError("it depends on where elements lie in memory")
    return x


@converts("slice.Tensor")
def _slice(
    call: Call, x: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    if x.shape == tuple(call.shape):
        return x
    return x.slice(dim, 0 if start is None else start, _END if end is None else end, step).reshape(
        call.shape
    )


@converts("select.int")
def _select(call: Call, x: Value, dim: int, index: Size) -> Value:
    return call.program.add("Gather", x, call.program.value(index, torch.int64), axis=dim)


@converts("split.Tensor split_with_sizes unsafe_split.Tensor")
def _split(call: Call, x: Value, sizes: Any, dim: int = 0) -> list[Value]:
    lengths = call.program.sizes([shape[dim] for shape in call.shapes])
    return call.program.add_all("Split", [x.dtype] * len(call.shapes), x, lengths, axis=dim)


@converts("unbind.int")
def _unbind(call: Call, x: Value, dim: int = 0) -> list[Value]:
    return [_select(call, x, dim, index) for index in range(len(call.shapes))]


def _locate_diagonal(x: Value, offset: int, a: int, b: int) -> tuple[list[int], Value, Size, Size]:
    """The order that puts both axes last, `x` with them joined, and the start and step there."""
    order = [axis for axis in range(x.rank) if axis not in (a % x.rank, b % x.rank)]
    order += [a % x.rank, b % x.rank]
    *rest, rows, columns = (x := x.permute(order)).shape
    if not isinstance(offset, int):
        raise UnsupportedError("its offset depends on a size")
    return (
        order,
        x.reshape([*rest, rows * columns]),
        offset if offset > 0 else -offset * columns,
        columns + 1,
    )


@converts("diagonal")
def _diagonal(call: Call, x: Value, offset: int = 0, a: int = 0, b: int = 1) -> Value:
    _, joined, start, step = _locate_diagonal(x, offset, a, b)
    return joined.slice(-1, start, start + step * call.shape[-1], step).reshape(call.shape)


@converts("diagonal_scatter")
def _diagonal_scatter(
    call: Call, x: Value, source: Value, offset: int = 0, a: int = 0, b: int = 1
) -> Value:
    order, joined, start, step = _locate_diagonal(x, offset, a, b)
    places = call.program.iota(source.shape[-1]) * step + start
    result = call.program.add("trt.ScatterSlices", joined, places, source.to(x.dtype), axis=-1)
    return result.reshape([x.shape[axis] for axis in order]).permute(
        [*map(order.index, range(x.rank))]
    )


@converts("unfold")
def _unfold(call: Call, x: Value, dim: int, size: Size, step: Size) -> Value:
    if not x.rank:
        return x.reshape([1]).slice(0, 0, size)
    dim %= x.rank
    starts = call.program.iota(call.shape[dim]).reshape([call.shape[dim], 1]) * step
    windows = call.program.add("Gather", x, starts + call.program.iota(size), axis=dim)
    return windows.permute([*range(dim + 1), *range(dim + 2, x.rank + 1), dim + 1])


def _from_front(x: Value, index: Size, size: Size) -> Value:
    position = x.program.value(index, torch.int64)
    return (position + size).where(position < 0, position).apply("Max", 0).apply("Min", size)


@converts("slice_scatter")
def _slice_scatter(
    call: Call,
    x: Value,
    source: Value,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Value:
    source, length = source.to(x.dtype), source.shape[dim]
    if source.shape == x.shape:
        return source
    first = _from_front(x, 0 if start is None else start, x.shape[dim])
    if step != 1:
        places = call.program.iota(length) * step + first
        return call.program.add("trt.ScatterSlices", x, places, source, axis=dim)
    parts = x.slice(dim, 0, first), source, x.slice(dim, first + length, _END)
    return call.program.add("Concat", *parts, axis=dim).reshape(call.shape)


@converts("select_scatter")
def _select_scatter(call: Call, x: Value, source: Value, dim: int, index: Size) -> Value:
    shape = list(x.shape)
    shape[dim] = 1
    return _slice_scatter(call, x, source.reshape(shape), dim, index)


@converts("cat")
def _cat(call: Call, tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = [x.to(call.dtype) for x in tensors if x.shape != (0,)]
    return call.program.add("Concat", *parts, axis=dim) if parts else tensors[0]


@converts("flip")
def _flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.rank else ():
        x = x.slice(dim, -1, -_END, -1)
    return x.reshape(call.shape)


@converts("repeat")
def _repeat(call: Call, x: Value, counts: Sequence[Size]) -> Value:
    x = x.reshape([1] * (len(counts) - x.rank) + list(x.shape))
    return call.program.add("Tile", x, call.program.sizes(counts))


def pad(x: Value, amounts: Sequence[Size], filler: Any = 0, mode: str = "constant") -> Value:
    """`amounts` are pairs, from the last axis on."""
    amounts = [*amounts] + [0] * (2 * x.rank - len(amounts))
    sizes = x.program.sizes([*amounts[0::2][::-1], *amounts[1::2][::-1]])
    return x.program.add("Pad", x, sizes, x.like(filler), mode=mode)


converts("constant_pad_nd")(lambda call, x, amounts, filler=0: pad(x, amounts, filler))


@converts("reflection_pad1d reflection_pad2d reflection_pad3d")
@converts("replication_pad1d replication_pad2d replication_pad3d")
def _pad_from_inside(call: Call, x: Value, amounts: Sequence[Size]) -> Value:
    """What a negative amount crops can still be repeated at the other end."""
    mode = "reflect" if "reflection" in str(call.node.target) else "edge"
    y = pad(x, [to_size(sympy.Max(amount, 0)) for amount in amounts], mode=mode)
    for axis, before in zip(range(x.rank - 1, -1, -1), amounts[::2], strict=False):
        start = to_size(sympy.Max(-before, 0))
        y = y.slice(axis, start, start + call.shape[axis])
    return y


@converts("full full_like new_full scalar_tensor fill.Scalar fill.Tensor")
def _full(call: Call, *args: Any, **_: Any) -> Value:
    return call.program.full(call.shape, args[-1], call.dtype)


@converts("zeros zeros_like new_zeros empty.memory_format empty_like new_empty")
@converts("empty_strided new_empty_strided empty_permuted")
def _zeros(call: Call, *_: Any, **__: Any) -> Value:
    return call.program.full(call.shape, 0, call.dtype)


converts("ones ones_like new_ones")(lambda call, *_, **__: _full(call, 1))


@converts("arange arange.start arange.start_step")
def _arange(call: Call, start: Any, end: Any = None, step: Any = 1, **_: Any) -> Value:
    return _iota(call, math.prod(call.shape), start=0 if end is None else start, step=step)


@converts("prims::iota")
def _iota(call: Call, length: Size, *, start: Any, step: Any, **_: Any) -> Value:
    counts, is_whole = call.program.iota(length), all(_is_integer(x) for x in (start, step))
    counts = counts if is_whole or not call.dtype.is_floating_point else counts.to(torch.float64)
    return counts if (start, step) == (0, 1) else counts * step + start


def _is_integer(x: Any) -> bool:
    return isinstance(x, int) or (not isinstance(x, float) and bool(x.is_integer))


@converts("prims::broadcast_in_dim")
def _broadcast_in_dim(call: Call, x: Value, shape: Any, axes: Sequence[int]) -> Value:
    sizes = dict(zip(axes, x.shape, strict=True))
    return x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]).expand(call.shape)
