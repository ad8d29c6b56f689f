"""ONNX's backend interface, which needs the `onnx` package.

>>> import trt.backend
>>> outputs = trt.backend.prepare(model, "CUDA").run([x])
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ._compile import compile
from ._errors import Error
from ._model import Model
from ._names import check_inputs

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_TARGETS = {"CPU": "host", "CUDA": "sm_90"}


class BackendRep(base.BackendRep):
    """A model that is compiled when it first runs."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model = model
        self._options = options
        weights = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [value.name for value in model.graph.input if value.name not in weights]
        self._compiled: Model | None = None

    def _name(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else inputs
            if len(values) != len(self._inputs):
                raise Error(f"expected one array for each of {self._inputs}, got {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        check_inputs(self._inputs, inputs)
        return dict(inputs)

    def compile(self, inputs: Any) -> Model:
        """The compiled model that `run` uses for these inputs. This needs no GPU."""
        self._name(inputs)
        if self._compiled is None:
            self._compiled = compile(self._model, **self._options)
        return self._compiled

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays in order or by name. The outputs can be indexed in both ways."""
        if kwargs:
            raise Error(f"run() takes no options; give {list(kwargs)} to prepare()")
        outputs = self.compile(inputs).run(self._name(inputs))
        names = [value.name for value in self._model.graph.output]
        return base.namedtupledict("Outputs", names)(*(outputs[name] for name in names))


class Backend(base.Backend):
    """Runs on the device "CPU" or "CUDA". Keywords are those of `trt.compile`.

    "CUDA" means the target sm_90, so another GPU needs its own, such as `target="sm_86"`.
    """

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not cls.supports_device(device):
            raise Error(f"expected the device 'CPU' or 'CUDA', got {device!r}")
        return BackendRep(model, **{"target": _TARGETS[device]} | kwargs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, described, results)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(
            arrays
        )

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether there is a target for `device`, which need not be present."""
        return device in _TARGETS


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
