"""FlexAttention, spelled out in operators that the compiler fuses into one kernel again."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.nn.attention.flex_attention import _vmap_for_bhqkv
from torch.overrides import TorchFunctionMode

FLEX_ATTENTION = torch.ops.higher_order.flex_attention


def _apply(
    function: Callable[..., Tensor], scores: Sequence[Tensor], like: Tensor, buffers: Sequence[Any]
) -> Tensor:
    """Calls a function of scalars for each batch, head, query and key."""
    positions = [torch.arange(size, device=like.device) for size in like.shape]
    mapped = _vmap_for_bhqkv(function, (0,) * len(scores), (None,) * len(buffers))
    with TransformGetItemToIndex():
        result: Tensor = mapped(*scores, *positions, *buffers)
    return result


def spell_flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: Sequence[Any],
    scale: float,
    kernel_options: Any,
    score_buffers: Sequence[Any] = (),
    mask_buffers: Sequence[Any] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and in base 2 each row's log-sum-exp and greatest score.

    As in eager mode, only the mask's function counts, and not its table of blocks.
    """
    kind = query.device.type
    if torch.is_autocast_enabled(kind) and query.dtype != torch.float64:
        query, key, value = (x.to(torch.get_autocast_dtype(kind)) for x in (query, key, value))
    with torch.autocast(kind, enabled=False):
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
        wide = torch.promote_types(query.dtype, torch.float32)
        scores = query.to(wide) @ key.to(wide).mT * scale
        visible = _apply(block_mask[-1], [], scores, mask_buffers)
        modified = _apply(score_mod, [scores], scores, score_buffers).to(wide)
        scores = torch.where(visible, modified, -math.inf)
        result = torch._safe_softmax(scores, -1).to(query.dtype) @ value
    # Later views rely on the result lying in memory as the queries do.
    order = [*sorted(range(3), key=lambda axis: -query.stride(axis)), 3]
    result = result.permute(order).contiguous().permute([order.index(axis) for axis in range(4)])
    return result, scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)


class SpellsFlexAttention(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (spell_flex_attention if function is FLEX_ATTENTION else function)(
            *args, **kwargs or {}
        )
