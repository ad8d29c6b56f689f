"""A builder, a network and a config together, with a logger that keeps what it is told."""

import torch

import trt
from support import skip_unless_runnable


class Log(trt.ILogger):
    def __init__(self):
        super().__init__()
        self.errors, self.warnings = [], []

    def log(self, severity, msg):
        if severity <= trt.ILogger.ERROR:
            self.errors.append(msg)
        elif severity == trt.ILogger.WARNING:
            self.warnings.append(msg)


class Build:
    def __init__(self, model, target="host", *flags):
        self.log = Log()
        self.builder = trt.Builder(self.log)
        self.network = self.builder.create_network()
        assert trt.OnnxParser(self.network, self.log).parse(model.SerializeToString())
        self.config = self.builder.create_builder_config()
        self.config.targets = target
        for flag in flags:
            self.config.set_flag(flag)

    def add_profile(self, shapes=(), values=()):
        profile = self.builder.create_optimization_profile()
        for name, bounds in dict(shapes).items():
            profile.set_shape(name, *bounds)
        for name, bounds in dict(values).items():
            profile.set_shape_input(name, *bounds)
        return self.config.add_optimization_profile(profile)

    def plan(self):
        plan = self.builder.build_serialized_network(self.network, self.config)
        assert plan is not None, self.log.errors
        return bytes(plan)

    def engine(self):
        plan = self.plan()
        skip_unless_runnable(self.config.targets)
        runtime = trt.Runtime(self.log)
        runtime.engine_host_code_allowed = True
        return runtime.deserialize_cuda_engine(plan)

    def failure(self):
        """The errors of a build that must fail."""
        self.log.errors.clear()
        assert self.builder.build_serialized_network(self.network, self.config) is None
        return "\n".join(self.log.errors)


def on_device(array, target):
    return torch.tensor(array, device="cpu" if target == "host" else "cuda")


def execute(context, **tensors):
    for name, tensor in tensors.items():
        assert context.set_tensor_address(name, tensor.data_ptr())
    assert context.execute_async_v3(0)
