"""A graph in ONNX, with its weights still among the inputs."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import onnx_ir as ir
import torch
from torch.export import Dim
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

from .._errors import Error
from . import cache
from .attention import spell_out_masks
from .graph import Graph, Input, inverse, permute
from .indices import guard_indices

# The arguments that switch an operator to its behaviour in training.
_TRAINING = ("train", "training", "dropout_p")
# The modules whose functions mean the same for as long as the versions in a key do.
_STABLE = ("torch", "trt", "_operator", "builtins", "math")


def _is_stable(module: torch.fx.GraphModule) -> bool:
    """Whether the text of the module's code says all that it computes."""

    def is_stable(node: torch.fx.Node) -> bool:
        if node.op != "call_function":
            return node.op not in ("get_attr", "call_module")
        if isinstance(node.target, torch._ops.OperatorBase | torch._ops.OpOverloadPacket):
            return str(node.target).startswith("aten.")
        return (getattr(node.target, "__module__", None) or "").partition(".")[0] in _STABLE

    return all(map(is_stable, module.graph.nodes))


def _only_restrides(node: torch.fx.Node) -> bool:
    """Whether an `as_strided` moves no element, like the one in a channels-last global pool."""
    source = node.args[0]
    before, after = source.meta["val"], node.meta["val"]
    return (
        source.op != "placeholder"
        and before._base is None
        and before.shape == after.shape
        and before.is_contiguous()
        and after.is_contiguous()
        and after.storage_offset() == 0
    )


def _check_operator(node: torch.fx.Node) -> None:
    """Refuses what would be exported and built without complaint, but give other results."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return
    names = (argument.name for argument in node.target._schema.arguments)
    arguments = dict(zip(names, node.args, strict=False)) | node.kwargs
    switches = [a.name for a in node.target._schema.arguments if a.name in _TRAINING]
    keeps_statistics = arguments.get("use_input_stats") and arguments.get("running_mean")
    # The exporter writes these as they behave in evaluation.
    if keeps_statistics or any(arguments.get(name) for name in switches):
        raise Error(f"{node.target} is in training mode; call the model's eval()")
    # The exporter takes the input to be contiguous.
    if node.target is torch.ops.aten.as_strided.default and not _only_restrides(node):
        raise Error(f"{node.target} depends on where elements lie in memory")
    # A plan would not follow torch.manual_seed, nor would the backward pass see its values.
    if torch.Tag.nondeterministic_seeded in node.target.tags and not switches:
        raise Error(f"{node.target} draws random numbers")


def _guards(program: torch.export.ExportedProgram, inputs: Iterable[Input]) -> str:
    """What the exporter has assumed of the inputs' dynamic sizes, as PyTorch writes its guards.

    This may be more than Dynamo did. Adaptive pooling, for one, gets the window of the example.
    """
    examples = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
    sizes = [
        examples[name].shape[axis]
        for name, spec in zip(program.graph_signature.user_inputs, inputs, strict=True)
        for axis, (variable, _) in enumerate(spec.sizes)
        if variable is not None
    ]
    symbols = [size for size in sizes if isinstance(size, torch.SymInt)]
    return (symbols and symbols[0].node.shape_env.produce_guards_expression(sizes)) or "True"


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's remarks are about a module that the user has never seen."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class _Function(torch.nn.Module):
    """The graph as the exporter wants it: numbers are constants, or the sizes of tensors."""

    def __init__(self, graph: Graph, inputs: dict[int, Input], values: Sequence[Any]) -> None:
        super().__init__()
        self._graph, self._inputs, self._values = graph, inputs, values
        # The inputs whose new values it returns, after the graph's results.
        self.updates: list[int] = []

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        values, args = list(self._values), dict(zip(self._inputs, tensors, strict=True))
        updated = {index: args[index].clone() for index in self.updates}
        for index, tensor in (args | updated).items():
            spec = self._inputs[index]
            args[index] = permute(tensor, inverse(spec.order))
            for axis, (variable, _) in enumerate(spec.sizes):
                if variable is not None:
                    values[variable] = tensor.shape[axis]
        return [*self._graph.evaluate(args, values), *updated.values()]

    def export(self) -> Any:
        specs = self._inputs.values()
        examples = tuple(
            torch.empty(spec.shape(self._values), dtype=spec.dtype, device=spec.device)
            for spec in specs
        )
        axes = tuple(
            {axis: Dim.AUTO for axis, (size, _) in enumerate(spec.sizes) if size is not None}
            for spec in specs
        )
        # Given a module, the ONNX exporter would go on to ways of capture that may guess.
        program = torch.export.export(self, examples, dynamic_shapes=(axes,) if any(axes) else None)
        guard_indices(program.graph_module)
        return torch.onnx.export(spell_out_masks(program), optimize=False, verbose=False)


class Export:
    """The inputs are named `input<argument>`, and the new value of one `update<argument>`.

    The model's doc string holds the guards on its sizes, so that they are cached with it.
    """

    def __init__(self, graph: Graph, values: Sequence[Any], uses_cache: bool) -> None:
        self._graph = graph
        # Whether the module itself may hold tensors, which then are constants of the export.
        self.has_tensors = any(
            n.op in ("get_attr", "call_module") for n in graph.module.graph.nodes
        )
        self.inputs = dict(graph.inputs)
        # An integer reaches the plan as the length of an empty tensor, which the host can read.
        for index, (variable, value) in enumerate(zip(graph.variables, values, strict=True)):
            if variable.axis is None and not variable.is_float and value > 1:
                sizes = (index, 0), (None, 0)
                spec = Input((0, 1), sizes, torch.float32, graph.device, is_weight=False)
                self.inputs[variable.argument] = spec

        # The variable of each dynamic size, in the order in which the guards number them.
        self._sizes = [v for spec in self.inputs.values() for v, _ in spec.sizes if v is not None]
        constants = [None if index in self._sizes else value for index, value in enumerate(values)]
        key = cache.key(torch.__version__, graph.module.code, graph.describe(), repr(constants))
        uses_cache = uses_cache and _is_stable(graph.module)
        stored = cache.read(key) if uses_cache else None
        if not stored or not self._adopt(stored, values):
            self._adopt(self._export(values), values)
            if uses_cache:
                cache.write(key, self.onnx)
        if self.updates and graph.records_gradients:
            raise Error("it both writes to its inputs and needs gradients")
        # The exporter's examples are dense, and of those `contiguous` or `reshape` makes no copy.
        if not all(self.inputs[index].is_dense for index in self.updates):
            raise Error("it may write to an input that has gaps in memory")

    def fits(self, values: Sequence[Any]) -> bool:
        """Whether all that the export assumes holds for these values of the variables."""
        sizes = {f"t{position}": values[index] for position, index in enumerate(self._sizes)}
        return (
            all(values[index] == value for index, value in self._constants.items())
            and all(values[index] > 1 for index in self._lengths)
            and eval(self._guards, SYMPY_INTERP, {"L": sizes})
        )

    def _adopt(self, serialized: bytes, values: Sequence[Any]) -> bool:
        """Reads what the export assumes and updates, and returns whether it serves `values`."""
        self.onnx = serialized
        model = onnx.load_from_string(serialized)
        proto, self._guards = model.graph, compile(model.doc_string, "<guards>", "eval")
        names = [output.name for output in proto.output]
        self.updates = [int(n.removeprefix("update")) for n in names if n.startswith("update")]
        self._constants = dict(enumerate(values))
        fixed = {}
        for spec, value in zip(self.inputs.values(), proto.input, strict=True):
            for (variable, _), dim in zip(
                spec.sizes, value.type.tensor_type.shape.dim, strict=True
            ):
                if variable is not None:
                    self._constants.pop(variable, None)
                    if not dim.dim_param:
                        fixed[variable] = dim.dim_value
        self._constants |= fixed
        # The variables that a plan may leave open.
        self.dynamic = [index for index in range(len(values)) if index not in self._constants]
        self._lengths = [i for i in self.dynamic if self._graph.variables[i].axis is None]
        return self.fits(values)

    def _export(self, values: Sequence[Any]) -> bytes:
        function = _Function(self._graph, self.inputs, values).eval()
        with _quietly(), torch.inference_mode(False), torch.no_grad(), self._graph.autocast():
            try:
                exported = function.export()
                # The exporter finds the inputs that the graph writes to, but drops their values.
                signature = exported.exported_program.graph_signature
                written = signature.user_inputs_to_mutate.values()
                named = zip(self.inputs, signature.user_inputs, strict=True)
                function.updates = [index for index, name in named if name in written]
                if function.updates:
                    exported = function.export()
                exported.model.doc_string = _guards(exported.exported_program, self.inputs.values())
                self._name_values(exported.model.graph, function.updates)
                exported.optimize()
            except Exception as error:
                cause: BaseException = error
                while cause.__cause__:
                    cause = cause.__cause__
                reason = str(cause).partition("\n")[0]
                raise Error(f"PyTorch cannot export it to ONNX: {reason}") from error
        for module in exported.exported_program.graph_module.modules():
            for node in module.graph.nodes:
                _check_operator(node)
        return ir.to_proto(exported.model).SerializeToString()

    def _name_values(self, graph: ir.Graph, updates: list[int]) -> None:
        """Gives each output a name of its own, and equal sizes one name."""
        names = [f"result{position}" for position in range(len(self._graph.results))]
        names += [f"update{index}" for index in updates]
        for position, (name, value) in enumerate(zip(names, [*graph.outputs], strict=True)):
            output = ir.Value(name=name, type=value.type, shape=value.shape)
            graph.append(ir.node("Identity", [value], outputs=[output], name=name))
            graph.outputs[position] = output
        for value, (index, spec) in zip(graph.inputs, self.inputs.items(), strict=True):
            value.name = f"input{index}"
            value.shape = ir.Shape(
                dim if isinstance(dim, int) else f"size{variable}"
                for dim, (variable, _) in zip(value.shape, spec.sizes, strict=True)
            )
