"""Builds and runs engines through the classes that carry TensorRT's names."""

import json

import numpy as np
import torch

import trt
from support import skip_unless_runnable


class Log(trt.ILogger):
    """Keeps the errors that it is told."""

    def __init__(self):
        super().__init__()
        self.errors = ""

    def log(self, severity, message):
        if severity <= trt.ILogger.ERROR:
            self.errors += message + "\n"


def build_plan(model, target, *flags, profiles=(), edit=None, **settings):
    """A profile maps names to (min, opt, max): tuples for shapes, and lists for values."""
    log = Log()
    builder = trt.Builder(log)
    network = builder.create_network(0)
    assert trt.OnnxParser(network, log).parse(model.SerializeToString()), log.errors
    if edit:
        edit(network)
    config = builder.create_builder_config()
    config.targets = target
    config.clear_flag(trt.BuilderFlag.TF32)
    for flag in flags:
        config.set_flag(flag)
    for name, value in settings.items():
        setattr(config, name, value)
    for ranges in profiles:
        profile = builder.create_optimization_profile()
        for name, bounds in ranges.items():
            is_values = isinstance(bounds[0], list)
            (profile.set_shape_input if is_values else profile.set_shape)(name, *bounds)
        config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    assert plan is not None, log.errors
    return bytes(plan)


def load_engine(plan, target, log=None):
    skip_unless_runnable(target)
    return trt.Runtime(log or trt.Logger()).deserialize_cuda_engine(plan, target)


def build_engine(model, target, *flags, log=None, **options):
    return load_engine(build_plan(model, target, *flags, **options), target, log)


def device_of(engine):
    return "cpu" if engine.target == "host" else "cuda"


def bind(context, inputs):
    """Gives every input and output memory, and returns those tensors by name."""
    engine, tensors = context.engine, {}
    for name in engine:
        is_on_host = engine.get_tensor_location(name) == trt.TensorLocation.HOST
        if name in inputs:
            array = inputs[name]
            assert context.set_input_shape(name, array.shape)
        else:
            dtype = trt.nptype(engine.get_tensor_dtype(name))
            array = np.zeros(context.get_tensor_shape(name), dtype)
        tensors[name] = torch.tensor(array, device="cpu" if is_on_host else device_of(engine))
        assert context.set_tensor_address(name, tensors[name].data_ptr())
    return tensors


def run(context, inputs):
    """The outputs by name, or None if the run is refused."""
    tensors = bind(context, inputs)
    if not context.execute_async_v3(0):
        return None
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items() if name not in inputs}


def inspect(engine, context=None):
    inspector = engine.create_engine_inspector()
    inspector.execution_context = context
    return json.loads(inspector.get_engine_information(trt.LayerInformationFormat.JSON))
