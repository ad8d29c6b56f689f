"""Notices that weights have changed, without reading them at each call.

A tensor's version counter misses writes through `.data`, and inference tensors have none. But
PyTorch can mark memory as copy-on-write, and clears the mark when anything asks to write to it.
With no second owner, that copies nothing and moves nothing. Some operators ask though they only
read, so a cleared mark means that the weight has to be hashed again, not that it has changed.
"""

import hashlib
from collections.abc import Sequence

import torch

from . import cache

_is_marked = torch._C._is_cow_tensor
_address = torch._C._data_address
# The address is that of the storage, of which `weight.data = ...` may choose another part.
_offset = torch.Tensor.storage_offset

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
        if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "trt cannot read weights while a CUDA graph is being captured; call the compiled "
                "model once just before the capture"
            )
        data = tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        digests[view] = hashlib.sha256(data.flatten().view(torch.uint8).numpy()).digest()
    return digests[view]


class Watch:
    """The digests of a list of marked weights, which are quick to confirm."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._marks = _marks
        self._addresses = [*map(_address, weights)]
        self._offsets = [*map(_offset, weights)]
        self.identities = [*map(id, weights)]
        self.digests = [*map(_digest, weights)]
        self.digest = cache.key(*self.digests)

    def is_current(self, weights: Sequence[torch.Tensor]) -> bool:
        return (
            self._marks == _marks
            and self.identities == [*map(id, weights)]
            and self._addresses == [*map(_address, weights)]
            and self._offsets == [*map(_offset, weights)]
            and all(map(_is_marked, weights))
        )
