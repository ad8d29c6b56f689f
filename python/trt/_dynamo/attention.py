"""Masked attention as PyTorch computes it.

The exporter's own formula turns a row of NaN into zeros, and gives a query whose keys are all
masked their average, or NaN, where PyTorch gives zeros.
"""

from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, size = x.shape
    return x.unsqueeze(-3).expand(*batch, own, heads // own, length, size).flatten(-4, -3)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The composition that the compiler turns into one kernel."""
    if attn_mask is None or dropout_p or is_causal:
        return NotImplemented
    if enable_gqa:
        key, value = (_repeat_heads(x, query.shape[-3]) for x in (key, value))
    if attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, query.new_zeros(()), -torch.inf)
    if scale is None:
        scale = query.shape[-1] ** -0.5
    # Scaling first keeps a 16-bit product in range.
    weights = ((query * scale) @ key.mT + attn_mask).softmax(-1)
    sees_nothing = attn_mask.amax(-1, keepdim=True) == -torch.inf
    return weights.masked_fill(sees_nothing, 0).to(value.dtype) @ value


def spell_out_masks(program: ExportedProgram) -> ExportedProgram:
    """Traces `program` again if it has attention with a mask."""
    has_masks = any(
        node.target is _ATTENTION and len(node.args) > 3 and node.args[3] is not None
        for module in program.graph_module.modules()
        for node in module.graph.nodes
    )
    return program.run_decompositions({_ATTENTION: _attend}) if has_masks else program
