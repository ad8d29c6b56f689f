"""Keeps an export from fixing sizes that the module leaves open."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .formulas import are_fixed

_MAXIMA = {functional.max_pool1d: 1, functional.max_pool2d: 2, functional.max_pool3d: 3}
_MEANS = {functional.avg_pool1d: 1, functional.avg_pool2d: 2, functional.avg_pool3d: 3}
_RANKS = _MAXIMA | _MEANS


def _listed(sizes: Any) -> list[Any]:
    return list(sizes) if isinstance(sizes, Sequence) else [sizes]


def _pool(function: Any, input: Tensor, kernel_size: Any, *args: Any, **kwargs: Any) -> Any:
    """A pool's schema takes only a fixed window, and `max_pool1d` only a fixed length."""
    rank, window = _RANKS[function], _listed(kernel_size)
    # Only the stride and the rounding make no difference to a single window.
    neutral = {"padding": 0, "dilation": 1, "return_indices": False, "divisor_override": None}
    is_plain = len(args) <= 1 and all(kwargs.get(key, x) == x for key, x in neutral.items())
    pairs = zip(window, input.shape[-rank:], strict=False)
    if is_plain and len(window) == rank and all(statically_known_true(a == b) for a, b in pairs):
        reduce = torch.amax if function in _MAXIMA else torch.mean
        return reduce(input, list(range(-rank, 0)), True)
    if function is functional.max_pool1d and not kwargs.pop("return_indices", False):
        return torch.max_pool1d_with_indices(input, kernel_size, *args, **_given(kwargs))[0]
    return function(input, kernel_size, *args, **kwargs)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: x for key, x in arguments.items() if x is not None}


class _RewritesPools(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function in _RANKS and args and not are_fixed(*args[0].shape[2:]):
            return _pool(function, *args, **kwargs or {})
        return function(*args, **kwargs or {})


@contextmanager
def keeping_sizes_dynamic() -> Iterator[None]:
    # PyTorch's equivalent would tie a pool's sizes to the example's remainder by the stride.
    with mock.patch("torch._meta_registrations.div_rtn", operator.floordiv), _RewritesPools():
        yield
