"""The backend of `torch.compile(model, backend="trt")`.

Dynamo calls `backend` for each graph that it captures. AOTAutograd turns that into a function of
ATen's operators, and itself takes care of mutation, aliasing, autocast and gradients. The nodes
that trt can import become plans, and PyTorch runs the others between them.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import partitioners
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch.fx import GraphModule, Node

from .._aten.decompositions import get_decompositions
from .._errors import Error
from .partition import draws_random_numbers, replace_with_plans
from .plans import Options
from .replacements import replace_functions


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Takes the `options` that `Options` lists. The mode "max-autotune" times schedules.

    A plan replays a CUDA graph in any case, which is what "reduce-overhead" asks for.
    """
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := [name for name in options or {} if name not in known]:
        raise Error(f"expected options among {known}, got {unknown}")
    if mode and mode.startswith("max-autotune"):
        options = {"optimization_level": 5}
    elif mode not in (None, "reduce-overhead"):
        raise Error(f"expected the mode 'reduce-overhead' or 'max-autotune', got {mode!r}")
    settings = Options(**(options or {}))

    replace_functions(module)
    return aot_autograd(
        fw_compiler=lambda graph, _: make_boxed_func(replace_with_plans(graph, settings, {})),
        inference_compiler=lambda graph, _: make_boxed_func(
            replace_with_plans(graph, settings, _find_updates(graph))
        ),
        bw_compiler=lambda graph, _: make_boxed_func(graph.forward),
        partition_fn=_save_only_inputs,
        decompositions=get_decompositions(),
    )(module, example_inputs)


def _find_updates(module: GraphModule) -> dict[Node, Node]:
    """The input that AOTAutograd copies each of some results to."""
    inputs = {node.meta["desc"]: node for node in module.graph.find_nodes(op="placeholder")}
    output = module.graph.output_node()
    return {
        result: inputs[role.mutated_input]
        for result, role in zip(output.args[0], output.meta["desc"], strict=True)
        if isinstance(role, InputMutationAOTOutput) and output.args[0].count(result) == 1
    }


def _save_only_inputs(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """The backward pass repeats the forward one, so that a plan need not store its activations.

    Many programs record gradients that they never ask for. Random numbers cannot be drawn again,
    though, and an input that the graph writes to is gone.
    """
    results = joint.graph.output_node().meta["desc"]
    writes = any(isinstance(result, InputMutationAOTOutput) for result in results)
    if writes or any(map(draws_random_numbers, joint.graph.nodes)):
        return partitioners.default_partition(joint, *args, **kwargs)
    with torch._functorch.config.patch(activation_memory_budget=0):
        return partitioners.min_cut_rematerialization_partition(joint, *args, **kwargs)
