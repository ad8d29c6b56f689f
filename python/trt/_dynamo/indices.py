"""Makes the indices that PyTorch refuses out of range for ONNX too, so that a run reports them."""

import torch
from torch import Tensor

aten = torch.ops.aten
# ONNX counts a negative index from the end, where these operators raise an error.
_UNSIGNED = {
    "embedding",
    "gather",
    "index_add",
    "index_copy",
    "index_reduce",
    "index_select",
    "scatter",
    "scatter_add",
    "scatter_reduce",
}


def _past_the_end(graph: torch.fx.Graph, indices: torch.fx.Node) -> torch.fx.Node:
    example: Tensor = indices.meta["val"]
    is_negative = graph.call_function(aten.lt.Scalar, (indices, 0))
    largest = torch.iinfo(example.dtype).max
    return graph.call_function(aten.masked_fill.Scalar, (indices, is_negative, largest))


def guard_indices(module: torch.fx.GraphModule) -> None:
    """Edits an exported module, which is to be traced again."""
    graph = module.graph
    for node in list(graph.nodes):
        if not isinstance(node.target, torch._ops.OpOverload) or node.target.namespace != "aten":
            continue
        name = node.target.overloadpacket.__name__.removesuffix("_")
        with graph.inserting_before(node):
            if name in _UNSIGNED:
                names = [argument.name for argument in node.target._schema.arguments]
                position = names.index("indices" if name == "embedding" else "index")
                node.update_arg(position, _past_the_end(graph, node.args[position]))
            elif name == "one_hot" and len(node.args) > 1:
                # ONNX gives a row of zeros for a class that does not exist, so look it up first.
                labels, count = node.args
                device = {"device": labels.meta["val"].device}
                classes = graph.call_function(aten.arange.default, (count,), device)
                guarded = _past_the_end(graph, labels)
                node.update_arg(0, graph.call_function(aten.index.Tensor, (classes, [guarded])))
    module.recompile()
