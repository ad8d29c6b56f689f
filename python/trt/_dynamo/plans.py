"""The plans of one export: one for each set of weights, over a range of sizes that grows."""

import logging
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import onnx
import onnx_ir as ir
import torch

from .. import _arrays, _compile, _model
from .._errors import Error
from . import cache
from .export import Export
from .graph import Graph, permute
from .weights import Watch, can_watch

# After so many sets of weights, it is cheaper to read those that change at each call.
_MAX_FREEZES = 8

Ranges = dict[int, tuple[int, int]]


@dataclass(frozen=True)
class Options:
    """What `torch.compile(options=...)` may hold. The first three are those of `trt.compile`."""

    precision: Literal["fp16", "bf16"] | None = None
    tf32: bool = True
    optimization_level: int = 3
    # Whether weights are built into the plan, rather than read at each call.
    freeze: bool = True
    # Whether PyTorch runs a graph that trt cannot, with a warning, rather than the call failing.
    fallback: bool = True
    # Whether exports and plans are kept on disk, and whether even plans that hold weights are.
    cache: bool = True
    cache_weights: bool = False

    def __post_init__(self) -> None:
        """A slip must not pass for a graph that trt cannot build, which PyTorch would then run."""
        for name, known in ("precision", [None, "fp16", "bf16"]), ("optimization_level", range(6)):
            if getattr(self, name) not in known:
                raise Error(f"expected a {name} among {[*known]}, got {getattr(self, name)!r}")


@dataclass(frozen=True)
class _Plan:
    model: _model.Model
    ranges: Ranges
    # The arguments that it takes.
    inputs: list[int]


def _to_onnx(weight: torch.Tensor) -> Any:
    # A copy, since asking for the weight's own address would count as a write to it.
    return ir.tensor(weight.to("cpu", copy=True).contiguous())


class Plans:
    def __init__(self, graph: Graph, export: Export, options: Options) -> None:
        self.export = export
        self._graph = graph
        self._options = options
        self._weights = [
            index
            for index, spec in export.inputs.items()
            if options.freeze and spec.is_weight and index not in export.updates
        ]
        self._watch = Watch([])
        self._plans: dict[str, _Plan] = {}
        self._freezes = 0
        # A CUDA graph may replay these at any time.
        self._captured: list[_model.Model] = []

    def run(self, args: Sequence[Any], values: Sequence[Any]) -> tuple[torch.Tensor, ...]:
        """Returns the graph's results, and then the new values of the inputs that it updates."""
        if not self._graph.results and not self.export.updates:
            return ()
        plan = self._find(args, values)
        if self._graph.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            self._captured.append(plan.model)
        inputs = {f"input{index}": self._tensor(index, args, values) for index in plan.inputs}
        results = tuple(plan.model._run(inputs, _arrays.Torch(plan.model._engine)).values())
        for result, dtype in zip(results, self._graph.result_types, strict=False):
            if result.dtype != dtype:
                raise Error(f"the exporter has turned a result of {dtype} into {result.dtype}")
        return results

    def _tensor(self, index: int, args: Sequence[Any], values: Sequence[Any]) -> torch.Tensor:
        spec, device = self.export.inputs[index], self._graph.device
        if index not in self._graph.inputs:
            return torch.empty(spec.shape(values), dtype=spec.dtype, device=device)
        # PyTorch lets a scalar on the CPU take part in work on a GPU.
        return permute(args[index], spec.order) if spec.sizes else args[index].to(device)

    def _find(self, args: Sequence[Any], values: Sequence[Any]) -> _Plan:
        if not self._watch.is_current([args[index] for index in self._weights]):
            self._review_weights(args)
        plan = self._plans.get(self._watch.digest)
        if plan and all(low <= values[i] <= high for i, (low, high) in plan.ranges.items()):
            return plan

        self._freezes += plan is None
        ranges = self._widen(plan.ranges if plan else {}, values)
        inputs = [index for index in self.export.inputs if index not in self._weights]
        plan = _Plan(self._load(args, values, ranges, inputs), ranges, inputs)
        self._plans[self._watch.digest] = plan
        return plan

    def _review_weights(self, args: Sequence[Any]) -> None:
        old, watched = self._watch, [index for index in self._weights if can_watch(args[index])]
        new = Watch([args[index] for index in watched])
        if new.digest not in self._plans and self._freezes >= _MAX_FREEZES:
            logging.getLogger("trt").warning(
                "some weights of a graph keep changing, so its plan now reads them at each call"
            )
            before = dict(zip(self._weights, old.digests, strict=True))
            watched = [i for i, now in zip(watched, new.digests, strict=True) if before[i] == now]
            new = Watch([args[index] for index in watched])
        if watched != self._weights:
            self._plans.clear()
        elif new.identities == old.identities and new.digest != old.digest:
            # Other tensors may be another instance of the module, and the first may come back.
            self._plans.pop(old.digest, None)
        self._watch, self._weights = new, watched

    def _widen(self, ranges: Ranges, values: Sequence[Any]) -> Ranges:
        """The largest shapes decide the working memory, so room for them grows in steps."""
        growth = 4 if len(self.export.dynamic) == 1 else 2
        widened = {}
        for index in self.export.dynamic:
            variable, value = self._graph.variables[index], values[index]
            high = ranges[index][1] if index in ranges and value <= ranges[index][1] else 0
            high = high or int(min(variable.upper, growth * value))
            widened[index] = min(int(max(variable.lower, 2)), value), high
        return widened

    def _load(
        self, args: Sequence[Any], values: Sequence[Any], ranges: Ranges, inputs: list[int]
    ) -> _model.Model:
        """Takes the plan from the cache or builds it, and puts it on the graph's device."""
        device = self._graph.device
        target = "host"
        if device.type == "cuda":
            target = "sm_90" if torch.cuda.get_device_capability(device) == (9, 0) else "sm_80"
        low, high = ([*values], [*values])
        for index, bounds in ranges.items():
            low[index], high[index] = bounds
        shapes = {
            f"input{index}": (spec.shape(low), spec.shape(values), spec.shape(high))
            for index in inputs
            if (spec := self.export.inputs[index]).shape(low) != spec.shape(high)
        }
        options = self._options
        # The builder obeys the variable too, but the key has to differ.
        tf32 = options.tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
        flags: Any = target, options.precision, tf32, shapes, options.optimization_level

        key = cache.key(self.export.onnx, self._watch.digest, repr((inputs, flags)))
        has_weights = self._weights or self.export.has_tensors
        uses_cache = options.cache and (options.cache_weights or not has_weights)
        if uses_cache and (stored := cache.read(key)):
            model = _model.Model(stored)
        else:
            with tempfile.TemporaryDirectory(prefix="trt-") as folder:
                path = Path(folder, "model.onnx")
                ir.save(self._freeze(args), path, external_data="weights")
                model = _compile.compile(path, *flags)
            if uses_cache:
                cache.write(key, model._plan)
        with torch.cuda.device(device if device.type == "cuda" else -1):
            _ = model._engine
        return model

    def _freeze(self, args: Sequence[Any]) -> ir.Model:
        model = ir.from_proto(onnx.load_from_string(self.export.onnx))
        inputs = dict(zip(self.export.inputs, model.graph.inputs, strict=True))
        for index in self._weights:
            value, spec = inputs[index], self.export.inputs[index]
            read = partial(_to_onnx, permute(args[index].detach(), spec.order))
            value.const_value = ir.LazyTensor(read, value.dtype, value.shape, name=value.name)
            model.graph.inputs.remove(value)
            model.graph.register_initializer(value)
        return model
