"""A network that is defined layer by layer, with the data to run it on."""

import numpy as np

import graphs
import support
import trt
from building import Build, Log
from trt._types import NAMES

TYPES = {name: dtype for dtype, name in NAMES.items()}
STRONGLY_TYPED = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)


class Definition(Build):
    def __init__(self, target="host", flags=0):
        self.log = Log()
        self.builder = trt.Builder(self.log)
        self.network = self.builder.create_network(flags)
        self.config = self.builder.create_builder_config()
        self.config.targets = target
        self.config.clear_flag(trt.BuilderFlag.TF32)
        self.inputs, self.expected = {}, {}

    def input(self, array, shape=None, name=None):
        name = name or f"x{len(self.inputs)}"
        self.inputs[name] = array
        return self.network.add_input(name, TYPES[array.dtype.name], shape or array.shape)

    def constant(self, value, dtype=None):
        array = np.asarray(value, dtype)
        return self.network.add_constant(array.shape, array).get_output(0)

    def add(self, kind, *arguments, inputs=(), **settings):
        """Calls `add_<kind>`, sets further inputs by index and then properties."""
        layer = getattr(self.network, f"add_{kind}")(*arguments)
        assert layer is not None, self.log.errors
        for index, tensor in dict(inputs).items():
            assert layer.set_input(index, tensor)
        for name, value in settings.items():
            setattr(layer, name, value)
        return layer

    def op(self, name, a, b):
        return self.add("elementwise", a, b, trt.ElementWiseOperation[name]).get_output(0)

    def expect(self, layer, *arrays):
        """Marks a layer's outputs, which must have the types, shapes and values of `arrays`."""
        for index, array in enumerate(arrays):
            tensor = layer if isinstance(layer, trt.ITensor) else layer.get_output(index)
            assert tensor.shape is not None, self.log.errors
            for size, expected in zip(tensor.shape, array.shape, strict=True):
                assert size in (expected, -1), tensor.name
            assert tensor.dtype == TYPES[array.dtype.name], tensor.name
            self.network.mark_output(tensor)
            self.expected[tensor.name] = array

    def model(self):
        plan = self.plan()
        assert not self.log.errors
        support.skip_unless_runnable(self.config.targets)
        return trt.Model(plan)

    def check(self, bound=support.BOUNDS["fp32"]):
        actual = self.model().run(self.inputs)
        for name, expected in self.expected.items():
            support.assert_close(actual[name], expected, bound, name)


def ort(body, opset=20, **arrays):
    """What ONNX Runtime computes for some nodes: all the values that none of them reads."""
    model = graphs.network(body, {}, opset=opset, **arrays)
    outputs = list(support.reference(model, {}).values())
    return outputs[0] if len(outputs) == 1 else outputs


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)
