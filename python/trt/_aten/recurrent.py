"""nn.LSTM, nn.GRU and nn.RNN as loops.

PyTorch's own tracing unrolls them, which fixes the sequence's length, and gives an LSTM's last
states an axis too many. So a trace meets an operator for one layer in their place.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree

from .importer import Call, converts
from .program import Value

# ONNX's operator, its attributes, and where each of its gates lies in PyTorch's weights.
_KINDS: dict[str, tuple[str, dict[str, Any], list[int]]] = {
    "lstm": ("LSTM", {}, [0, 3, 1, 2]),
    "gru": ("GRU", {"linear_before_reset": 1}, [1, 0, 2]),
    "rnn_tanh": ("RNN", {}, [0]),
    "rnn_relu": ("RNN", {"activations": ["Relu"]}, [0]),
}


def _compute(kind: str, x: Tensor, weights: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    """Gives the results of all steps, and then the last states."""
    directions, initial = len(states[0]), states if kind == "lstm" else states[0]
    options = len(weights) > 2 * directions, 1, 0.0, False, directions == 2, False
    return list(getattr(torch, kind)(x, initial, weights, *options))


def _infer(kind: str, x: Tensor, weights: Any, states: Sequence[Tensor]) -> list[Tensor]:
    directions, batch, size = states[0].shape
    steps = x.new_empty(x.shape[0], batch, directions * size)
    return [steps, *(x.new_empty(state.shape) for state in states)]


_layer = torch.library.custom_op("trt::recurrent", _compute, mutates_args=())
_layer.register_fake(_infer)


@converts("trt::recurrent")
def _convert(
    call: Call, kind: str, x: Value, weights: Sequence[Value], states: Sequence[Value]
) -> list[Value]:
    (name, attributes, order), (directions, _, size) = _KINDS[kind], states[0].shape
    if directions == 2:
        attributes = {key: 2 * v if isinstance(v, list) else v for key, v in attributes.items()}
        attributes["direction"] = "bidirectional"

    def join(parts: Sequence[Value], axis: int) -> Value:
        return call.program.add("Concat", *parts, axis=axis)

    count, arranged = len(weights) // directions, []
    for first in range(count):
        both = join([w.reshape([1, *w.shape]) for w in weights[first::count]], 0)
        arranged.append(join([both.slice(1, i * size, (i + 1) * size) for i in order], 1))
    inputs = x, *arranged[:2], join(arranged[2:], 1) if count > 2 else None, None, *states
    y, *last = call.program.add_all(name, [x.dtype] * (1 + len(states)), *inputs, **attributes)
    return [y.permute([0, 2, 1, 3]).reshape(call.shape), *last]


def _run(kind: str, x: Tensor, initial: Any, weights: Sequence[Tensor], *options: Any) -> Any:
    has_biases, layers, dropout, trains, is_bidirectional, is_batch_first = options
    states, directions = list(initial) if kind == "lstm" else [initial], 1 + is_bidirectional
    count = directions * (4 if has_biases else 2)
    is_projected = len(weights) != layers * count
    if is_projected or (dropout and trains):
        unroll = decomposition_table[getattr(torch.ops.aten, kind).input]
        x, *last = unroll(x, initial, weights, *options)
        return x, *(y.reshape(like.shape) for y, like in zip(last, states, strict=True))

    x, lasts = x.transpose(0, 1) if is_batch_first else x, []
    for i in range(layers):
        own = [state.narrow(0, i * directions, directions) for state in states]
        x, *last = _layer(kind, x, weights[i * count : (i + 1) * count], own)
        lasts.append(last)
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.cat, zip(*lasts, strict=True))


def _is_unpacked(args: Sequence[Any], kwargs: Any) -> bool:
    """The overload for packed sequences has its weights one place later."""
    return not kwargs and isinstance(args[3], bool)


def _keep_whole(kind: str) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        # The operator for one layer has no derivative, and no rule for autocast.
        tensors = [x for x in _pytree.tree_leaves(args) if isinstance(x, Tensor)]
        needs_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        autocasts = torch.is_autocast_enabled(tensors[0].device.type)
        if _is_unpacked(args, kwargs) and not needs_gradient and not autocasts:
            return _run(kind, *args)
        return getattr(torch, kind)(*args, **kwargs)

    return run


RECURRENT_FUNCTIONS = {getattr(torch, kind): _keep_whole(kind) for kind in _KINDS}
# For a program that is exported already.
RECURRENT_DECOMPOSITIONS = {
    getattr(torch.ops.aten, kind).input: partial(_run, kind) for kind in _KINDS
}


class KeepsRecurrentLayers(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kind = next((kind for kind in _KINDS if function is getattr(torch, kind)), None)
        if kind and _is_unpacked(args, kwargs):
            return _run(kind, *args)
        return function(*args, **kwargs or {})
