"""Notices that weights have changed, without reading them at each call.

A tensor's version counter misses writes through `.data`, and inference tensors have none. But
PyTorch can mark memory as copy-on-write, and clears the mark when anything asks to write to it.
With no second owner, that copies nothing and moves nothing.
"""

import hashlib
from collections.abc import Sequence

import torch

from . import cache

_is_marked = torch._C._is_cow_tensor
_address = torch._C._data_address

# Counts the marks set, since one graph may mark a weight again before another has seen it cleared.
_marks = 0


def can_watch(tensor: torch.Tensor) -> bool:
    """Marks the tensor. Memory that PyTorch did not allocate, such as a mapped file, cannot be."""
    global _marks
    if _is_marked(tensor) and hasattr(tensor.untyped_storage(), "_trt_digests"):
        return True
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:
        return False
    _marks += 1
    tensor.untyped_storage()._trt_digests = {}
    return True


def _digest(tensor: torch.Tensor) -> bytes:
    """The hash of a marked tensor's elements, which its storage remembers."""
    digests = tensor.untyped_storage()._trt_digests
    view = tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()
    if view not in digests:
        data = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        digests[view] = hashlib.sha256(data.flatten().view(torch.uint8).numpy()).digest()
    return digests[view]


class Watch:
    """The digest of a list of weights, which is quick to confirm."""

    def __init__(self) -> None:
        self._state: tuple[int, list[int], list[int]] = -1, [], []
        self.digest = ""

    def is_current(self, weights: Sequence[torch.Tensor]) -> bool:
        return self._state == self._read(weights) and all(map(_is_marked, weights))

    def update(self, weights: Sequence[torch.Tensor]) -> str:
        """Takes marked weights. Returns the last digest if only their values have changed."""
        old, is_same = self.digest, self._state[1] == [*map(id, weights)]
        self._state, self.digest = self._read(weights), cache.key(*map(_digest, weights))
        return old if is_same and old != self.digest else ""

    @staticmethod
    def _read(weights: Sequence[torch.Tensor]) -> tuple[int, list[int], list[int]]:
        return _marks, [*map(id, weights)], [*map(_address, weights)]
