"""Decompositions of order statistics, of scans that compare, and of adaptive pools."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional
from torch.utils._pytree import tree_map

from .formulas import are_fixed, decomposes

Pair = tuple[Tensor, Tensor]


def _positions(x: Tensor) -> Tensor:
    return torch.arange(x.shape[-1], device=x.device).expand(x.shape)


def _pick(x: Tensor, dim: int, keepdim: bool, locate: Callable[[Tensor], Tensor]) -> Pair:
    """The element that `locate` finds in each sorted row, and where it came from."""
    values, indices = torch.atleast_1d(x).movedim(dim, -1).sort(stable=True)
    place = locate(values)
    first, second = (y.gather(-1, place).movedim(-1, dim) for y in (values, indices))
    return (first, second) if keepdim and x.dim() else (first.squeeze(dim), second.squeeze(dim))


@decomposes("kthvalue")
def _kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Pair:
    return _pick(x, dim, keepdim, lambda rows: _positions(rows)[..., k - 1 : k])


def _median(skips_nan: bool, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    def locate(rows: Tensor) -> Tensor:
        count = (~rows.isnan()).sum(-1, keepdim=True)
        middle = (count - 1).clamp(min=0) // 2
        return middle if skips_nan else torch.where(count < rows.shape[-1], count, middle)

    if dim is not None:
        return _pick(x, dim, keepdim, locate)
    if not are_fixed(x.numel()) or x.numel() == 0:
        return NotImplemented
    return _pick(x.flatten(), 0, False, locate)[0]


decomposes("median median.dim")(partial(_median, False))
decomposes("nanmedian nanmedian.dim")(partial(_median, True))


@decomposes("mode")
def _mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    def locate(rows: Tensor) -> Tensor:
        starts = torch.where(rows != rows.roll(1, -1), _positions(rows), 0).cummax(-1).values
        return (_positions(rows) - starts).argmax(-1, keepdim=True)

    return _pick(x, dim, keepdim, locate)


def _scan(combine: Callable[..., Any], dim: int, x: Tensor, has_indices: bool) -> Any:
    """Each step combines an element with one twice as far before it as in the last step."""
    rows = torch.atleast_1d(x).movedim(dim, -1)
    if not are_fixed(length := rows.shape[-1]):
        return NotImplemented
    state = [rows, _positions(rows)][: 1 + has_indices]
    for step in (1 << bit for bit in range(max(length - 1, 0).bit_length())):
        later = combine(*(y[..., :-step] for y in state), *(y[..., step:] for y in state))
        state = [torch.cat([y[..., :step], z], -1) for y, z in zip(state, later, strict=True)]
    results = tuple(y.movedim(-1, dim).reshape(x.shape).clone() for y in state)
    return results if has_indices else results[0]


def _running(replaces: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> Any:
    def combine(old: Tensor, old_index: Tensor, new: Tensor, new_index: Tensor) -> Pair:
        is_new = new.isnan() | replaces(new, old)
        return torch.where(is_new, new, old), torch.where(is_new, new_index, old_index)

    return _scan(combine, dim, x, has_indices=True)


decomposes("cummax")(partial(_running, torch.ge))
decomposes("cummin")(partial(_running, torch.le))


@decomposes("logcumsumexp")
def _log_cumulative_sum(x: Tensor, dim: int) -> Any:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    result = _scan(lambda a, b: [torch.logaddexp(a, b)], dim, wide, has_indices=False)
    return result if result is NotImplemented else result.to(x.dtype)


def _list_windows(x: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """Each adaptive window along a last axis: its values, their flat positions, and whether they
    lie in it. A short window repeats its last element."""
    rank = len(counts)
    places, inside = x.new_zeros((), dtype=torch.int64), x.new_ones((), dtype=torch.bool)
    for axis, (size, count) in enumerate(zip(x.shape[-rank:], counts, strict=True)):
        width = max(-(-(i + 1) * size // count) - i * size // count for i in range(count))
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = count, width
        window = torch.arange(count, device=x.device)[:, None]
        own = window * size // count + torch.arange(width, device=x.device)
        end = ((window + 1) * size + count - 1) // count
        places = places * size + torch.minimum(own, end - 1).view(shape)
        inside = inside & (own < end).view(shape)
    places = places.flatten(rank)
    return x.flatten(-rank)[..., places], places, inside.flatten(rank)


def _pool_maxima(x: Tensor, counts: Sequence[int]) -> Pair:
    windows, places, _ = _list_windows(x, counts)
    values, found = windows.max(-1)
    return values, places.expand(windows.shape).gather(-1, found[..., None])[..., 0]


def _pool_means(x: Tensor, counts: Sequence[int]) -> Tensor:
    windows, _, inside = _list_windows(x.to(torch.promote_types(x.dtype, torch.float32)), counts)
    return (torch.where(inside, windows, 0).sum(-1) / inside.sum(-1)).to(x.dtype)


def _mask_windows(x: Tensor, count: int, outside: float) -> tuple[Tensor, Tensor, Tensor]:
    """A copy of the last axis for each adaptive window, and where the windows start and end."""
    size, window = x.shape[-1], torch.arange(count, device=x.device)
    start, end = window * size // count, ((window + 1) * size + count - 1) // count
    place = torch.arange(size, device=x.device)
    is_inside = (place >= start[:, None]) & (place < end[:, None])
    return torch.where(is_inside, x.unsqueeze(-2), outside), start, end


def _pool_dynamic_maxima(x: Tensor, counts: Sequence[int]) -> Pair:
    rank = len(counts)
    sizes = x.shape[-rank:]
    places = torch.arange(math.prod(sizes), device=x.device).view(sizes).expand(x.shape)
    for count in reversed(counts):
        windows, start, _ = _mask_windows(x, count, -math.inf)
        x, found = windows.max(-1)
        places = places.gather(-1, torch.maximum(found, start))
        x, places = x.movedim(-1, -rank), places.movedim(-1, -rank)
    return x, places


def _pool_dynamic_means(x: Tensor, counts: Sequence[int]) -> Tensor:
    y = x.to(torch.promote_types(x.dtype, torch.float32))
    for count in reversed(counts):
        windows, start, end = _mask_windows(y, count, 0)
        y = (windows.sum(-1) / (end - start)).movedim(-1, -len(counts))
    return y.to(x.dtype)


def _adaptive_pool(
    regular: Any, irregular: Any, dynamic: Any, x: Tensor, counts: Sequence[int]
) -> Any:
    """Where the sizes divide, the windows are all alike."""
    sizes = x.shape[-len(counts) :]
    if not are_fixed(*sizes, *counts):
        results = dynamic(x, counts)
    elif not math.prod([*sizes, *counts]):
        return NotImplemented
    elif any(size % count for size, count in zip(sizes, counts, strict=True)):
        results = irregular(x, counts)
    else:
        return regular(x, [size // count for size, count in zip(sizes, counts, strict=True)])
    layout = suggest_memory_format(x) if x.dim() == len(counts) + 2 else torch.contiguous_format
    return tree_map(lambda y: y.contiguous(memory_format=layout), results)


for _name, _pools in {
    "adaptive_max_pool2d": (functional.max_pool2d_with_indices, _pool_maxima, _pool_dynamic_maxima),
    "adaptive_max_pool3d": (functional.max_pool3d_with_indices, _pool_maxima, _pool_dynamic_maxima),
    "_adaptive_avg_pool2d": (functional.avg_pool2d, _pool_means, _pool_dynamic_means),
    "_adaptive_avg_pool3d": (functional.avg_pool3d, _pool_means, _pool_dynamic_means),
}.items():
    decomposes(_name)(partial(_adaptive_pool, *_pools))
