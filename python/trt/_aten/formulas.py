"""Decompositions that PyTorch lacks. With NotImplemented, an operator stays as it is."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .importer import Converter, find_operator

FORMULAS: dict[Any, Callable[..., Any]] = {}


def decomposes(names: str) -> Callable[[Converter], Converter]:
    def register(formula: Converter) -> Converter:
        FORMULAS.update(dict.fromkeys(map(find_operator, names.split()), formula))
        return formula

    return register


def are_fixed(*sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)


decomposes("fmax")(lambda a, b: torch.where(a.isnan() | (b > a), b, a))
decomposes("fmin")(lambda a, b: torch.where(a.isnan() | (b < a), b, a))
decomposes("angle")(lambda x: torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi))


@decomposes("round.decimals")
def _round(x: Tensor, *, decimals: int = 0) -> Tensor:
    wide, scale = x.to(torch.promote_types(x.dtype, torch.float32)), 10.0 ** abs(decimals)
    rounded = (wide * scale).round() / scale if decimals >= 0 else (wide / scale).round() * scale
    return rounded.to(x.dtype)


@decomposes("histc")
def _histogram(x: Tensor, bins: int = 100, least: Any = 0, most: Any = 0) -> Any:
    if not least < most:
        return NotImplemented
    wide = torch.promote_types(x.dtype, torch.float32 if x.is_floating_point() else torch.int64)
    values = x.flatten().to(wide)
    is_inside = (values >= least) & (values <= most)
    scaled = (torch.where(is_inside, values, least) - least) * bins
    places = torch.div(scaled, most - least, rounding_mode="trunc").long().clamp(max=bins - 1)
    counts = x.new_zeros(bins, dtype=torch.int32)
    return counts.scatter_add(0, places, is_inside.int()).to(x.dtype)


@decomposes("addbmm")
def _addbmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@decomposes("linalg_vector_norm")
def _vector_norm(x: Tensor, order: Any = 2, dims: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    """PyTorch's own decomposition keeps an axis of size 1 that is counted from the end."""
    dims = [dim % max(x.dim(), 1) for dim in dims] if dims else dims
    return torch._refs.linalg.vector_norm(x, order, dims, *args, **kwargs)


@decomposes("_cdist_forward")
def _cdist(a: Tensor, b: Tensor, p: float, mode: Any) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@decomposes("masked_scatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Any:
    if statically_known_true(source.numel() == 0):
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    places = torch.where(mask.flatten(), mask.flatten().cumsum(0) - 1, 0)
    return torch.where(mask, source.flatten().index_select(0, places).view(x.shape), x).contiguous()


@decomposes("take")
def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.flatten()[index.flatten()].view(index.shape)


@decomposes("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


@decomposes("index_reduce")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    shape = [-1 if axis == dim % source.dim() else 1 for axis in range(source.dim())]
    index = index.long().view(shape).expand(source.shape)
    return x.scatter_reduce(dim, index, source, reduce, include_self=include_self)


@decomposes("searchsorted.Tensor")
def _searchsorted(
    sequence: Tensor,
    x: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
) -> Any:
    """A binary search, which takes one bit of the answer in each step."""
    size = sequence.shape[-1]
    if not isinstance(size, int):
        return NotImplemented
    sequence = sequence if sorter is None else sequence.gather(-1, sorter)
    found = torch.zeros_like(x, dtype=torch.int64, memory_format=torch.contiguous_format)
    for bit in reversed(range(size.bit_length())):
        last = (found + (1 << bit) - 1).clamp(max=size - 1)
        middle = sequence.gather(-1, last.flatten() if sequence.dim() == 1 else last).view(x.shape)
        is_past = middle > x if right or side == "right" else middle >= x
        found = torch.where(is_past, found, last + 1)
    return found.int() if out_int32 else found


@decomposes("repeat_interleave.Tensor")
def _repeat_interleave(counts: Tensor, *, output_size: Any = None) -> Any:
    if output_size is None:
        return NotImplemented
    places = torch.arange(output_size, device=counts.device)
    return torch.searchsorted(counts.cumsum(0), places, right=True).to(counts.dtype)


@decomposes("nonzero_static")
def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Any:
    if not are_fixed(*x.shape) or not x.numel() or not x.dim():
        return NotImplemented
    counts = (x != 0).flatten().cumsum(0)
    places = torch.searchsorted(counts, torch.arange(size, device=x.device), right=True)
    axes = [places // math.prod(x.shape[i + 1 :]) % x.shape[i] for i in range(x.dim())]
    return torch.where(places[:, None] < x.numel(), torch.stack(axes, 1), fill_value)


@decomposes("_trilinear")
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Any:
    """The form that `bilinear` calls it in."""
    if [*map(list, axes[:4])] != [[1, 3], [0], [1, 2], [2, 3]]:
        return NotImplemented
    return ((a @ b).transpose(0, 1) * c[:, None]).sum(-1)


@decomposes("_pdist_forward")
def _pdist(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@decomposes("embedding_renorm")
def _embedding_renorm(table: Tensor, indices: Tensor, most: float, order: float) -> Tensor:
    rows = table[indices.flatten()]
    norms = torch.linalg.vector_norm(rows, order, -1, keepdim=True)
    rows = torch.where(norms > most, rows * (most / (norms + 1e-7)), rows)
    return table.index_put((indices.flatten(),), rows)


@decomposes("_embedding_bag_forward_only")
def _embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_gradient: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    """Only gradients need the results after the first, which this operator promises none of."""
    count = offsets.shape[0] - int(has_last_offset)
    bags = torch.zeros(indices.shape[0] + 1, dtype=torch.int64, device=table.device)
    bags = bags.index_add(0, offsets, torch.ones_like(offsets, dtype=torch.int64))
    # One more bag takes the padding.
    bags = torch.where(indices == padding, count, bags[:-1].cumsum(0) - 1)
    rows = table.index_select(0, indices).to(torch.promote_types(table.dtype, torch.float32))
    rows = rows if weights is None else rows * weights[:, None]
    result = rows.new_zeros(count + 1, table.shape[1]).scatter_reduce(
        0, bags[:, None].expand_as(rows), rows, ["sum", "mean", "amax"][mode], include_self=False
    )
    return result[:count].to(table.dtype), *(indices.new_empty(0) for _ in range(3))


@decomposes("frexp.Tensor")
def _frexp(x: Tensor) -> Any:
    if x.dtype == torch.float64:
        return NotImplemented
    exponent = (x.double().view(torch.int64) >> 52 & 0x7FF) - 1022
    exponent = torch.where((x == 0) | ~x.isfinite(), 0, exponent)
    return (x.double() * ((1023 - exponent) << 52).view(torch.float64)).to(x.dtype), exponent.int()


@decomposes("nextafter")
def _nextafter(x: Tensor, target: Tensor) -> Any:
    if x.dtype != target.dtype:
        return NotImplemented
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}[x.dtype.itemsize]
    start = torch.where(x == 0, torch.zeros_like(target).copysign(target), x)
    step = torch.where((target > x) != start.signbit(), 1, -1).to(bits)
    moved = torch.where(x == target, target, (start.view(bits) + step).view(x.dtype))
    return torch.where(x.isnan() | target.isnan(), math.nan, moved)
