"""The backend of `torch.compile(model, backend="trt")`.

Dynamo calls `backend` for each graph that it captures. At its first call, the graph goes through
PyTorch's ONNX exporter with its weights as inputs. A plan is that export with the weights frozen.
"""

import dataclasses
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._errors import Error, Fault
from .export import Export
from .graph import Graph
from .plans import Options, Plans

# A graph whose constants keep changing would otherwise be exported at every call.
_MAX_EXPORTS = 8


def backend(
    module: torch.fx.GraphModule,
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
    return _Compiled(module, Options(**(options or {})))


class _Compiled:
    """Runs a graph with a plan, or with PyTorch once it has turned out that trt cannot."""

    def __init__(self, module: torch.fx.GraphModule, options: Options) -> None:
        self._module = module
        self._options = options
        # By process, since the child of a fork may inherit one that is held.
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._plans: list[Plans] = []
        self._graph: Graph | None = None
        try:
            self._graph = Graph(module)
        except Error as error:
            self._give_up(error)

    def _give_up(self, error: Error) -> None:
        if not self._options.fallback:
            raise error
        logging.getLogger("trt").warning("PyTorch runs this graph, since %s", error)
        self._graph = None

    def __call__(self, *args: Any) -> Any:
        if graph := self._graph:
            try:
                with self._locks[os.getpid()]:
                    return self._run(graph, args)
            except Fault:
                # It may be that of an earlier call, whose results PyTorch cannot take back.
                raise
            except Error as error:
                self._give_up(error)
        return self._module(*args)

    def _run(self, graph: Graph, args: Sequence[Any]) -> tuple[Any, ...]:
        values = [variable.read(args) for variable in graph.variables]
        plans = self._find_plans(graph, args, values)
        export = plans.export
        for index in export.updates:
            if any(torch._C._is_alias_of(args[index], args[i]) for i in graph.inputs if i != index):
                raise Error("it writes to an input that shares memory with another")

        if any(graph.needs_gradient):
            tensors = [args[index] for index in graph.inputs]
            results = _Recomputed.apply(graph, plans, args, values, *tensors)
        else:
            results = plans.run(args, values)
        for index, result in zip(export.updates, results[len(graph.results) :], strict=True):
            args[index].permute(graph.inputs[index].order).copy_(result)
        outputs = graph.assemble(args, results)
        if graph.final_grad_mode is not None:
            torch._C._set_grad_enabled(graph.final_grad_mode)
        return outputs

    def _find_plans(self, graph: Graph, args: Sequence[Any], values: Sequence[float]) -> Plans:
        for plans in self._plans:
            if plans.export.fits(values):
                return plans
        if len(self._plans) == _MAX_EXPORTS:
            raise Error(f"it has been exported {_MAX_EXPORTS} times, for other numbers or sizes")
        export = Export(graph, values, self._options.cache)
        self._plans.append(Plans(graph, export, self._options))
        return self._plans[-1]


class _Recomputed(torch.autograd.Function):
    """A plan keeps no activations, so the backward pass first repeats the graph in PyTorch."""

    @staticmethod
    def forward(
        context: Any,
        graph: Graph,
        plans: Plans,
        args: Sequence[Any],
        values: Sequence[float],
        *tensors: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        context.graph, context.values = graph, values
        context.save_for_backward(*tensors)
        results = plans.run(args, values)
        pairs = zip(results, graph.needs_gradient, strict=True)
        context.mark_non_differentiable(*(result for result, needed in pairs if not needed))
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        graph = context.graph
        tensors = [t.detach().requires_grad_(t.requires_grad) for t in context.saved_tensors]
        with torch.enable_grad(), graph.autocast():
            results = graph.evaluate(dict(zip(graph.inputs, tensors, strict=True)), context.values)
        pairs = [pair for pair in zip(results, gradients, strict=True) if pair[0].requires_grad]
        torch.autograd.backward(*zip(*pairs, strict=True))
        return None, None, None, None, *(tensor.grad for tensor in tensors)
