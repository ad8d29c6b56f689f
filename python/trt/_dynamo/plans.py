"""The plans of one segment, over a range of sizes that grows."""

import logging
import math
import operator
import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, free_symbols
from torch.utils._sympy.printers import PythonPrinter

from .. import _arrays, _compile, _model
from .._aten.importer import Rules, example, find_tensors
from .._aten.program import TYPES
from .._aten.symbols import to_size
from .._errors import Error
from .._trt import DataType, _default_target, _Source, _Sources
from .._types import NAMES
from . import cache
from .segment import Layout, Segment, Translation

# After so many sets of weights, it is cheaper to read them at each call.
_MAX_FREEZES = 8
# Repeated blocks, whose programs are equal, share one plan.
_models: weakref.WeakValueDictionary[tuple[str, torch.device], _model.Model] = (
    weakref.WeakValueDictionary()
)

_get_version = operator.attrgetter("_version")

Ranges = dict[Any, tuple[int, int]]
Inputs = Mapping[str, Any]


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

    def __post_init__(self) -> None:
        """A slip must not pass for a graph that trt cannot build, which PyTorch would then run."""
        for name, known in ("precision", [None, "fp16", "bf16"]), ("optimization_level", range(6)):
            if getattr(self, name) not in known:
                raise Error(f"expected a {name} among {[*known]}, got {getattr(self, name)!r}")


class _Guarded(_arrays.Torch):
    """Tensors whose devices Dynamo's guards have checked. Some outputs go to `places`."""

    def __init__(self, ordinal: int, places: dict[str, torch.Tensor]) -> None:
        super().__init__(ordinal)
        self._places = places

    def allocate(self, name: str, shape: _arrays.Shape, dtype: DataType) -> int:
        if name not in self._places:
            return super().allocate(name, shape, dtype)
        self._tensors[name] = self._places[name]
        return self._places[name].data_ptr()

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, _arrays.Shape]:
        # A few operators give another type than they are traced with.
        if TYPES.get(value.dtype) is not dtype:
            value = value.to(getattr(torch, NAMES[dtype]))
        tensor = self._tensors[name] = value.resolve_neg().contiguous()
        return tensor.data_ptr(), tensor.shape


@dataclass
class _Plan:
    translation: Translation
    # With `freeze`, these keep the addresses that the plan is known by from being used again.
    weights: Sequence[torch.Tensor]
    ranges: Ranges
    # For each input of the program, its place among the arguments and the order of its axes there.
    places: dict[str, tuple[int, Sequence[int]]]
    sources: _Sources
    model: _model.Model | None = None


class _Arguments(_arrays.Arguments):
    def __init__(self, plan: _Plan, args: tuple[Any, ...], device: torch.device) -> None:
        self._places, self._device = plan.places, device
        self.args, self.sources = args, plan.sources

    def __getitem__(self, name: str) -> torch.Tensor:
        index, order = self._places[name]
        x: torch.Tensor = self.args[index]
        # A scalar may lie on the CPU.
        return x.permute(order) if order else x if x.dim() else x.to(self._device)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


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


def _has_gaps(tensor: torch.Tensor, layout: Layout) -> bool:
    stride = 1
    for axis in reversed(layout.order):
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
        self._input_layouts = [Layout.of(example(node)) for node in segment.inputs]
        self._output_layouts = [Layout.of(example(node)) for node in segment.outputs]
        # Later nodes and the caller may rely on strides, as `as_strided` does.
        self._strides = {
            index: _compile_sizes([*map(to_size, example(node).stride())])
            for index, (node, layout) in enumerate(
                zip(segment.outputs, self._output_layouts, strict=True)
            )
            if _has_gaps(example(node), layout)
            and all(
                getattr(to_size(n), "free_symbols", set()) <= self._symbols.keys()
                for n in example(node).stride()
            )
        }
        self._updates = {
            f"output{segment.outputs.index(new)}": f"input{segment.inputs.index(old)}"
            for new, old in segment.updates.items()
            if old in segment.inputs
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
        if not self._has_failed and self._segment.outputs:
            with self._locks[os.getpid()]:
                try:
                    plan, inputs = self._prepare(args, values)
                except Error as error:
                    if not self._options.fallback:
                        raise
                    logging.getLogger("trt").warning(
                        "PyTorch runs a part of a graph, since %s", error
                    )
                    self._has_failed = True
            if not self._has_failed:
                return self._run_plan(plan, inputs, values)
        return self._run_eagerly(args, values)

    def _run_plan(
        self, model: _model.Model, inputs: Inputs, values: dict[str, int]
    ) -> Sequence[torch.Tensor]:
        places = {
            new: x
            for new, old in self._updates.items()
            if (x := inputs[old]).is_contiguous() and not x.is_neg()
        }
        if self._ordinal >= 0 and torch.cuda.is_current_stream_capturing():
            self._captured.append(model)
            # An input that cannot be updated in place is copied to memory that the run allocates.
            places = {}
        outputs = model._run(inputs, _Guarded(self._ordinal, places))
        pairs = zip(outputs.values(), self._output_layouts, strict=True)
        results = [x.permute(layout.inverse) if layout.is_permuted else x for x, layout in pairs]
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
    ) -> tuple[_model.Model, Inputs]:
        """Builds a plan unless there is one for these weights and sizes."""
        plan = self._find(args)
        for symbol in plan.translation.numbers:
            shape = max(values[symbol.name], 0), max(-values[symbol.name], 0), 0
            args += (torch.empty(shape, dtype=torch.uint8, device=self._device),)
        inputs = _Arguments(plan, args, self._device)

        is_within = all(
            low <= inputs[name].shape[axis] <= high
            for (name, axis), (low, high) in plan.ranges.items()
        )
        if not plan.model or not is_within:
            ranges = self._widen(plan, inputs)
            plan.model, plan.ranges = self._load(plan.translation, ranges, inputs), ranges
        return plan.model, inputs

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
            (index, layout.order if layout.is_permuted else ())
            for index, layout in enumerate(self._input_layouts)
            if index not in constants
        ]
        found += [(len(args) + i, ()) for i in range(len(translation.numbers))]
        guarded = {index for index in self._guarded if not args[index].is_neg()}
        self._plans[key] = _Plan(
            translation,
            [x.detach() for x in weights],
            {},
            dict(zip(translation.shapes, found, strict=True)),
            _Sources([_Source(index, order, index in guarded) for index, order in found]),
        )
        return self._plans[key]

    def _widen(self, plan: _Plan, inputs: Inputs) -> Ranges:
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
            value, least, most = inputs[name].shape[axis], 0.0, math.inf
            if size.free_symbols <= self._symbols.keys():
                bounds = self._symbols[next(iter(size.free_symbols))].shape_env.bound_sympy(size)
                least, most = float(bounds.lower), float(bounds.upper)
            low, high = plan.ranges.get((name, axis), (int(max(least, 0)), -1))
            ranges[name, axis] = (
                min(low, value),
                high if value <= high else max(int(min(most, growth * max(value, 1))), value),
            )
        return ranges

    def _load(self, translation: Translation, ranges: Ranges, inputs: Inputs) -> _model.Model:
        """Takes the plan from a cache or builds it, and puts it on the graph's device."""
        device, options, program = self._device, self._options, translation.program
        target = _default_target(device.index) if device.type == "cuda" else "host"
        shapes = {}
        for name in dict.fromkeys(name for name, _ in ranges):
            usual = list(inputs[name].shape)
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
                logging.getLogger("trt").info(
                    "building a plan of %d nodes", len(self._segment.nodes)
                )
                model = _compile.compile(program, *flags)
                if uses_cache:
                    cache.write(key, model._plan)
        with torch.cuda.device(self._ordinal):
            _ = model._engine
        _models[key, device] = model
        return model
