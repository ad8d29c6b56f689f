"""What stands in for some functions of PyTorch in a graph from Dynamo, before it is traced.

The fused operators that Transformer layers call in evaluation have no decompositions, that of
`one_hot` drops its check, and those of a resize and a recurrent layer are slow.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional

from .._aten.flex_attention import FLEX_ATTENTION, spell_flex_attention
from .._aten.recurrent import RECURRENT_FUNCTIONS
from .._aten.resizing import keep_whole

_KEY_PADDING_MASK = 1


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), qkv_weight.split(width), qkv_bias.split(width), strict=True
        )
    )
    scores = q * (width // heads) ** -0.5 @ k.transpose(2, 3)
    if mask is not None:
        mask = mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(mask.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (use_gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    norm_1, norm_2, linear_1, linear_2 = (rest[i : i + 2] for i in range(7, 15, 2))
    mask, mask_type = rest[15:]

    def attend(x: Tensor) -> Tensor:
        arguments: Any = *projections, mask, False, False, mask_type
        return _attention(x, x, x, width, heads, *arguments)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *linear_1)), *linear_2)

    for block, norm in ((attend, norm_1), (feed_forward, norm_2)):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), *norm, epsilon)
    return x


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    if num_classes >= 0:
        tensor = functional.embedding(
            tensor, torch.arange(num_classes, device=tensor.device)[:, None]
        )[..., 0]
    return functional.one_hot(tensor, num_classes)


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    result = functional.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    scales = None if recompute_scale_factor else scale_factor
    if scales is not None and not isinstance(scales, Sequence):
        scales = [scales] * (input.dim() - 2)
    return result if antialias else keep_whole(input, result, mode, bool(align_corners), scales)


_REPLACEMENTS = {
    FLEX_ATTENTION: spell_flex_attention,
    functional.interpolate: _interpolate,
    functional.one_hot: _one_hot,
    torch._native_multi_head_attention: _attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
} | RECURRENT_FUNCTIONS


def replace_functions(module: GraphModule) -> None:
    targets = [node.target for node in module.graph.nodes]
    # An operator that stays whole would lose its tangent.
    has_tangents = torch._C._enter_dual_level in targets
    kept = [functional.interpolate, *RECURRENT_FUNCTIONS] if has_tangents else []
    for part in module.modules():
        if isinstance(part, GraphModule):
            for node in part.graph.nodes:
                if node.target not in kept:
                    node.target = _REPLACEMENTS.get(node.target, node.target)
            part.recompile()
