"""The plans of one segment, over a range of sizes that grows."""

import logging
import math
import operator
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, free_symbols
from torch.utils._sympy.printers import PythonPrinter

from .. import _arrays, _compile, _model
from .._aten.importer import Rules, example, find_tensors
from .._aten.symbols import to_size
from .._contexts import find_tensors as find_io
from .._errors import Error
from .._trt import TensorIOMode, _default_target, _Result, _Signature, _Source
from .._types import NAMES
from . import cache
from .progress import Progress
from .segment import Layout, Segment, Translation

# After so many sets of weights, it is cheaper to read them at each call.
_MAX_FREEZES = 8
# Repeated blocks, whose programs are equal, share one plan.
_models: weakref.WeakValueDictionary[tuple[str, torch.device], _model.Model] = (
    weakref.WeakValueDictionary()
)

_get_version = operator.attrgetter("_version")

Ranges = dict[Any, tuple[int, int]]


@dataclass(frozen=True)
class Options:
    """What `torch.compile(options=...)` may hold. The first three are those of `trt.compile`."""

    precision: Literal["fp16", "bf16"] | None = None
    # None follows PyTorch's own switches.
    tf32: bool | None = None
    optimization_level: int = 3
    # Whether weights are built into the plan, rather than read at each call.
    freeze: bool = False
    # Whether PyTorch runs the nodes that trt cannot, with a warning, rather than the call failing.
    fallback: bool = True
    # Whether plans are kept on disk, and whether even those that hold weights are.
    cache: bool = True
    cache_weights: bool = False
    # Whether a long build says on standard error how far it is.
    progress: bool = True

    def __post_init__(self) -> None:
        """A slip must not pass for a graph that trt cannot build, which PyTorch would then run."""
        for name, known in ("precision", [None, "fp16", "bf16"]), ("optimization_level", range(6)):
            if getattr(self, name) not in known:
                raise Error(f"expected a {name} among {[*known]}, got {getattr(self, name)!r}")


@dataclass
class _Plan:
    translation: Translation
    # With `freeze`, these keep the addresses that the plan is known by from being used again.
    weights: Sequence[torch.Tensor]
    # For each input of the program, its place among the arguments and the order of its axes there.
    places: dict[str, tuple[int, Sequence[int]]]
    ranges: Ranges = field(default_factory=dict)
    loaded: tuple[_model.Model, _Signature] | None = None

    def get_size(self, args: Sequence[Any], name: str, axis: int) -> int:
        index, order = self.places[name]
        return int(args[index].shape[order[axis]])


def _convert(
    kinds: Sequence[tuple[torch.Tensor, Sequence[int]]], position: int, x: torch.Tensor
) -> torch.Tensor:
    """A scalar may lie on the CPU, and a few operators give another type than in a trace."""
    like, order = kinds[position]
    return x.to(like).permute(order).resolve_neg().contiguous()


def _identify(weights: Sequence[torch.Tensor]) -> tuple[int, ...]:
    """Their addresses, and how often PyTorch has written to each."""
    if not weights:
        return ()
    try:
        versions = [*map(_get_version, weights)]
    except RuntimeError:
        versions = [0 if x.is_inference() else x._version for x in weights]
    return *map(torch.Tensor.data_ptr, weights), *versions


def _compile_sizes(sizes: Sequence[Any]) -> Any:
    """Code that gives the values of expressions, from those of their symbols."""
    terms = "".join(f"{PythonPrinter().doprint(sympy.sympify(size))}, " for size in sizes)
    return compile(f"({terms})", "<sizes>", "eval")


def _has_gaps(tensor: torch.Tensor) -> bool:
    stride = 1
    for axis in reversed(Layout.of(tensor).order):
        size = to_size(tensor.shape[axis])
        if size != 1 and sympy.expand(to_size(tensor.stride(axis)) - stride) != 0:
            return True
        stride *= size
    return False


class Plans:
    """Runs a segment on the values of `arguments`."""

    def __init__(
        self,
        segment: Segment,
        module: GraphModule,
        device: torch.device,
        rules: Rules,
        options: Options,
    ) -> None:
        self._segment, self._device, self._rules, self._options = segment, device, rules, options
        self._ordinal = device.index if device.type == "cuda" else -1
        self._literals = {
            i: getattr(module, node.target)
            for i, node in enumerate(segment.inputs)
            if node.op == "get_attr"
        }
        # Dynamo's guards let only their addresses and values change.
        self._guarded = [
            index
            for index, node in enumerate(segment.inputs)
            if node in segment.weights and not free_symbols(example(node))
        ]
        self._weights = self._guarded if options.freeze else []
        # The symbols of all sizes and numbers in the segment, and where a call finds them.
        found = [example(x) for node in segment.nodes for x in (node, *node.all_input_nodes)]
        found += [n for x in find_tensors(found) for n in (*x.shape, *x.stride())]
        symbols = {s for x in found for s in getattr(to_size(x), "free_symbols", ())}
        self._symbols = {
            s: segment.sources[s] for s in sorted(symbols, key=str) if s in segment.sources
        }
        self.arguments = segment.inputs + [source.node for source in self._symbols.values()]
        # Later nodes and the caller may rely on strides, as `as_strided` does.
        self._strides = {
            index: _compile_sizes([*map(to_size, example(node).stride())])
            for index, node in enumerate(segment.outputs)
            if _has_gaps(example(node))
            and all(
                getattr(to_size(n), "free_symbols", set()) <= self._symbols.keys()
                for n in example(node).stride()
            )
        }
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._has_failed = False
        # By process, since the child of a fork may inherit one that is held.
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        # A CUDA graph may replay these at any time.
        self._captured: list[_model.Model] = []

    def run(self, args: tuple[Any, ...]) -> Sequence[torch.Tensor]:
        values = {}
        for index, (symbol, source) in enumerate(self._symbols.items(), len(self._segment.inputs)):
            x = args[index]
            values[symbol.name] = x if source.axis is None else x.shape[source.axis]
        if self._has_failed or not self._segment.outputs:
            return self._run_eagerly(args, values)
        with self._locks[os.getpid()]:
            try:
                (model, signature), inputs = self._prepare(args, values)
            except Error as error:
                if not self._options.fallback:
                    raise
                logging.getLogger("trt").warning("PyTorch runs a part of a graph, since %s", error)
                self._has_failed = True
                return self._run_eagerly(args, values)

        queue = _arrays.find_torch_queue(self._ordinal)
        if queue.stream and torch.cuda.is_current_stream_capturing():
            self._captured.append(model)
        results = model._call(signature, inputs, queue)
        for index, code in self._strides.items():
            x, strides = results[index], eval(code, SYMPY_INTERP, values)
            if x.numel() and 0 not in strides:
                results[index] = x.new_empty_strided(x.shape, strides).copy_(x)
        return results

    def _run_eagerly(self, args: Sequence[Any], values: dict[str, int]) -> Sequence[torch.Tensor]:
        known = dict(zip(self.arguments, args, strict=True))

        def read(node: Node) -> Any:
            if node in known:
                return known[node]
            return eval(_compile_sizes([to_size(example(node))]), SYMPY_INTERP, values)[0]

        for node in self._segment.nodes:
            operands, keywords = torch.fx.node.map_arg((node.args, node.kwargs), read)
            known[node] = node.target(*operands, **keywords)
        return [known[node] for node in self._segment.outputs]

    def _prepare(
        self, args: tuple[Any, ...], values: dict[str, int]
    ) -> tuple[tuple[_model.Model, _Signature], tuple[Any, ...]]:
        """Builds a plan unless there is one for these weights and sizes."""
        plan = self._find(args)
        for symbol in plan.translation.numbers:
            shape = max(values[symbol.name], 0), max(-values[symbol.name], 0), 0
            args += (torch.empty(shape, dtype=torch.uint8, device=self._device),)
        if plan.loaded:
            for (name, axis), (low, high) in plan.ranges.items():
                if not low <= plan.get_size(args, name, axis) <= high:
                    break
            else:
                return plan.loaded, args
        ranges = self._widen(plan, args)
        model = self._load(plan, ranges, args)
        plan.loaded, plan.ranges = (model, self._make_signature(plan, model, args)), ranges
        return plan.loaded, args

    def _make_signature(self, plan: _Plan, model: _model.Model, args: Sequence[Any]) -> _Signature:
        def make_likes(mode: TensorIOMode) -> list[torch.Tensor]:
            types = (getattr(torch, NAMES[x]) for x in find_io(model._engine, mode).values())
            return [torch.empty(0, dtype=dtype, device=self._device) for dtype in types]

        indices, orders = zip(*plan.places.values(), strict=True) if plan.places else ((), ())
        guarded = {index for index in self._guarded if not args[index].is_neg()}
        nodes = self._segment.inputs
        positions = {nodes[index]: i for i, index in enumerate(indices) if index < len(nodes)}
        results = zip(make_likes(TensorIOMode.OUTPUT), self._segment.outputs, strict=True)
        return _Signature(
            [_Source(index, order, index in guarded) for index, order in plan.places.values()],
            [
                _Result(
                    like, Layout.of(example(x)).order, positions.get(self._segment.updates.get(x))
                )
                for like, x in results
            ],
            partial(_convert, [*zip(make_likes(TensorIOMode.INPUT), orders, strict=True)]),
        )

    def _find(self, args: Sequence[Any]) -> _Plan:
        """Another instance of a module has other weights, but may share the graph."""
        weights = [*map(args.__getitem__, self._weights)]
        key = _identify(weights)
        if plan := self._plans.get(key):
            return plan
        if len(self._plans) == _MAX_FREEZES:
            logging.getLogger("trt").warning(
                "the weights of a graph keep changing, so its plan now reads them at each call"
            )
            self._weights, self._plans, weights, key = [], {}, [], ()
        constants = self._literals | dict(zip(self._weights, weights, strict=True))
        translation = Translation(self._segment, self._rules, constants)
        found = [
            (index, Layout.of(example(node)).order)
            for index, node in enumerate(self._segment.inputs)
            if index not in constants
        ]
        found += [(len(args) + i, (0, 1, 2)) for i in range(len(translation.numbers))]
        places: Any = dict(zip(translation.shapes, found, strict=True))
        self._plans[key] = _Plan(translation, [x.detach() for x in weights], places)
        return self._plans[key]

    def _widen(self, plan: _Plan, args: Sequence[Any]) -> Ranges:
        """The largest shapes decide the working memory, so room for them grows in steps."""
        dynamic = {
            (name, axis): size
            for name, shape in plan.translation.shapes.items()
            for axis, size in enumerate(shape)
            if not isinstance(size, int)
        }
        growth = 4 if len({s for size in dynamic.values() for s in size.free_symbols}) == 1 else 2
        ranges = {}
        for (name, axis), size in dynamic.items():
            value, least, most = plan.get_size(args, name, axis), 0.0, math.inf
            if size.free_symbols <= self._symbols.keys():
                bounds = self._symbols[next(iter(size.free_symbols))].shape_env.bound_sympy(size)
                least, most = float(bounds.lower), float(bounds.upper)
            low, high = plan.ranges.get((name, axis), (int(max(least, 0)), -1))
            ranges[name, axis] = (
                min(low, value),
                high if value <= high else max(int(min(most, growth * max(value, 1))), value),
            )
        return ranges

    def _load(self, plan: _Plan, ranges: Ranges, args: Sequence[Any]) -> _model.Model:
        """Takes the plan from a cache or builds it, and puts it on the graph's device."""
        device, options, program = self._device, self._options, plan.translation.program
        target = _default_target(device.index) if device.type == "cuda" else "host"
        shapes = {}
        for name in dict.fromkeys(name for name, _ in ranges):
            usual = [plan.get_size(args, name, axis) for axis in range(len(plan.places[name][1]))]
            bounds = [ranges.get((name, axis), (size, size)) for axis, size in enumerate(usual)]
            shapes[name] = [low for low, _ in bounds], usual, [high for _, high in bounds]
        # The builder keeps single matmuls from TF32, but not single convolutions. It obeys the
        # variable too, but the key has to differ.
        convolves = any("convolution" in str(node.target) for node in self._segment.nodes)
        is_exact = ("convolution" if convolves else "matmul") in self._rules.exact
        tf32 = not (is_exact or options.tf32 is False or os.getenv("NVIDIA_TF32_OVERRIDE") == "0")
        flags: Any = target, options.precision, tf32, shapes, options.optimization_level

        key = cache.key(program.digest(), repr(flags))
        uses_cache = options.cache and (options.cache_weights or not program.has_weights)
        if not (model := _models.get((key, device))):
            if uses_cache and (stored := cache.read(key)):
                model = _model.Model(stored)
            else:
                progress = Progress(len(self._segment.nodes)) if options.progress else None
                model = _compile.compile(program, *flags, progress=progress)
                if uses_cache:
                    cache.write(key, model._plan)
        with torch.cuda.device(self._ordinal):
            _ = model._engine
        _models[key, device] = model
        return model
