"""Replacing an engine's weights, which must give what building with them does."""

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

import networks
import trt
from engines import Log, build_engine, build_plan, device_of, inspect, load_engine, run
from graphs import network, randint, randn, weights
from support import assert_close, build, reference

Flag = trt.BuilderFlag
IMAGE = {"x": randn(2, 8, 6, 6)}


def small_model(**changes):
    """Its ones and zeros are what a build would fold away or share."""
    body = """c = Conv<pads = [1, 1, 1, 1]>(x, w)  n = BatchNormalization(c, g, b, m, v)
              r = Relu(n)  p = GlobalAveragePool(r)  f = Flatten(p)  h = Gemm(f, fc, bias)
              t = Tanh(h)  s = Mul(t, gain)  y = Add(s, shift)"""
    constants = {
        "w": weights(16, 8, 3, 3, fan_in=72),
        "g": np.ones(16, np.float32),
        "b": np.zeros(16, np.float32),
        "m": np.zeros(16, np.float32),
        "v": np.ones(16, np.float32),
        "fc": weights(16, 4, fan_in=16),
        "bias": np.zeros(4, np.float32),
        "gain": np.ones(1, np.float32),
        "shift": 0.25,
    }
    return network(body, IMAGE, **constants | changes)


def arrays_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def retrained(model, names=None):
    """A copy with other values in its float tensors, or in those of `names`."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in copy.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if tensor.name in names if names else array.dtype == np.float32 and array.ndim:
            noise = np.abs(randn(*array.shape))
            changed = array * (1 + noise / 4) + noise / (64 * array[0].size)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    return copy


def refit(engine, model):
    log = Log()
    refitter = trt.Refitter(engine, log)
    assert trt.OnnxParserRefitter(refitter, log).refit_from_bytes(model.SerializeToString())
    assert refitter.get_missing_weights() == []
    assert refitter.refit_cuda_engine(), log.errors


def assert_equal(context, model, inputs, *flags):
    """Compares with a build of `model`, bit for bit."""
    fresh = build_engine(model, context.engine.target, *flags)
    expected = run(fresh.create_execution_context(), inputs)
    for name, actual in run(context, inputs).items():
        assert np.isfinite(actual).all()
        np.testing.assert_array_equal(actual, expected[name])


@pytest.mark.tensor_cores
@pytest.mark.parametrize("flags", [(), (Flag.FP16,)], ids=["fp32", "fp16"])
def test_a_refit_equals_a_build(target, flags):
    old = small_model()
    new = retrained(old)
    engine = build_engine(old, target, Flag.REFIT, *flags)
    context = engine.create_execution_context()
    for _ in range(2):
        assert_close(run(context, IMAGE)["y"], reference(old, IMAGE)["y"], 3e-3)
    refit(engine, new)
    assert_close(run(context, IMAGE)["y"], reference(new, IMAGE)["y"], 3e-3)
    assert bytes(engine.serialize()) == build_plan(new, target, Flag.REFIT, *flags)


@pytest.fixture(scope="module", params=["resnet", "bert"])
def exported(request, tmp_path_factory):
    module, inputs = networks.make(request.param)
    path = tmp_path_factory.mktemp(request.param) / "model.onnx"
    networks.export(module, inputs, path, "torchscript")
    return onnx.load(path), networks.to_numpy(inputs)


def test_a_refitted_network_equals_one_that_cannot_be_refitted(target, exported):
    old, inputs = exported
    new = retrained(old)
    engine = build_engine(old, target, Flag.STRIP_PLAN, Flag.FP16)
    refit(engine, new)
    assert_equal(engine.create_execution_context(), new, inputs, Flag.FP16)


def test_a_refittable_network_has_the_same_kernels(exported):
    def list_layers(*flags):
        plan = build_plan(exported[0], "sm_90", Flag.FP16, *flags)
        inspector = trt.Runtime(Log()).create_plan_inspector(plan)
        return [schedule for _, schedule in inspector.get_layers(0)]

    assert list_layers(Flag.REFIT) == list_layers()


def test_weights_that_are_folded_together_are_missed_together(target):
    old, log = small_model(), Log()
    new = retrained(old, ["g", "fc"])
    engine = build_engine(old, target, Flag.REFIT)
    context, refitter = engine.create_execution_context(), trt.Refitter(engine, log)
    before, arrays = run(context, IMAGE)["y"], arrays_of(new)
    assert set(refitter.get_all_weights()) == arrays.keys() - {"shift"}

    on_device = torch.tensor(arrays["fc"], device=device_of(engine))
    fc = trt.Weights(trt.float32, on_device.data_ptr(), on_device.numel())
    assert refitter.set_named_weights("fc", fc, trt.TensorLocation.DEVICE)
    assert refitter.get_missing_weights() == []
    assert refitter.set_named_weights("g", arrays["g"])
    missing = refitter.get_missing_weights()
    assert {"v"} <= set(missing) <= {"w", "b", "m", "v"}
    assert not refitter.refit_cuda_engine()
    assert "getMissingWeights" in log.errors
    np.testing.assert_array_equal(run(context, IMAGE)["y"], before)

    for name in missing:
        assert refitter.set_named_weights(name, arrays[name])
    assert refitter.refit_cuda_engine()
    assert_equal(context, new, IMAGE, Flag.REFIT)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("nothing", np.zeros(4, np.float32), "no refittable weights named 'nothing'"),
        ("bias", np.zeros(5, np.float32), "need 4 elements of FP32, got 5 of FP32"),
        ("bias", np.zeros(4, np.float16), "need 4 elements of FP32, got 4 of FP16"),
        ("fc", np.zeros((4, 16), np.float32), "need the shape [16, 4], got [4, 16]"),
    ],
)
def test_wrong_weights_are_refused(name, values, message):
    plan, log = build_plan(small_model(), "host", Flag.REFIT), Log()
    engine = load_engine(plan, "host")
    refitter = trt.Refitter(engine, log)
    assert not refitter.set_named_weights(name, values)
    assert message in log.errors
    assert refitter.refit_cuda_engine()
    assert bytes(engine.serialize()) == plan


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shift": 0.5}, "cannot take a constant at 'node_y'"),
        ({"bias": np.zeros((1, 4), np.float32)}, "'bias' need the shape [4], got [1, 4]"),
    ],
)
def test_a_model_that_differs_otherwise_is_refused_whole(changes, message):
    plan, log = build_plan(small_model(), "host", Flag.REFIT), Log()
    engine = load_engine(plan, "host")
    refitter = trt.Refitter(engine, log)
    parser = trt.OnnxParserRefitter(refitter, log)
    assert not parser.refit_from_bytes(small_model(**changes).SerializeToString())
    assert message in parser.get_error(0).desc()
    assert refitter.refit_cuda_engine()
    assert bytes(engine.serialize()) == plan


def graph(body, rows=2, opset=20):
    constants = {"u": randn(4, 4), "w": randn(4, 4), "a": 2.0, "b": 3.0, "one": [1], "zero": [0]}
    return network(body, {"x": randn(rows, 4)}, opset=opset, shape=[rows, 4], **constants)


GRAPH = """g = Gemm(x, u)  h = MatMul(g, w)  m = Mul(h, a)  s = Add(m, b)  r = Reshape(s, shape)
           e = LeakyRelu<alpha = 0.5>(r)  y = CumSum(e, one)"""


@pytest.mark.parametrize(
    "changes",
    [
        {"Gemm": "Gemm<transB = 1>"},
        {"0.5": "0.25"},
        {"Add": "Sub"},
        {"(x, u)": "(x, w)", "(g, w)": "(g, u)"},
        {"(h, a)": "(h, b)", "(m, b)": "(m, a)"},
        {"one": "zero"},
        {"y = CumSum": "c = CumSum", "one)": "one)  y = Relu(c)"},
    ],
    ids=["flag", "float", "operator", "weights", "numbers", "axis", "node"],
)
def test_another_graph_is_refused(changes):
    body, log = GRAPH, Log()
    for old, new in changes.items():
        body = body.replace(old, new)
    engine = build_engine(graph(GRAPH), "host", Flag.REFIT)
    parser = trt.OnnxParserRefitter(trt.Refitter(engine, log), log)
    assert not parser.refit_from_bytes(graph(body).SerializeToString())
    assert "another graph" in parser.get_error(0).desc()


def test_a_refit_from_a_loaded_model_and_initializer():
    inputs, w, log = {"x": randn(3, 4)}, randn(4, 4), Log()
    model = network("y = MatMul(x, w)", inputs, w=randn(4, 4))
    engine = build_engine(model, "host", Flag.REFIT)
    refitter = trt.Refitter(engine, log)
    parser = trt.OnnxParserRefitter(refitter, log)
    assert not parser.refit_model_proto()
    assert parser.load_model_proto(model.SerializeToString())
    assert parser.load_initializer("w", w.ctypes.data, w.nbytes)
    assert parser.refit_model_proto()
    assert refitter.refit_cuda_engine()
    assert_close(run(engine.create_execution_context(), inputs)["y"], inputs["x"] @ w)
    assert len(engine) == 2


def test_an_export_with_other_names_and_sizes_is_accepted():
    engine = build_engine(graph(GRAPH), "host", Flag.REFIT)
    new = graph(GRAPH.replace("h =", "hidden =").replace("(h,", "(hidden,"), rows=7)
    refit(engine, new)
    inputs = {"x": randn(7, 4)}
    actual = run(engine.create_execution_context(), {"x": inputs["x"][:2]})["y"]
    assert_close(actual, reference(new, inputs)["y"][:2])


@pytest.mark.parametrize("order", "CF")
def test_each_refit_reads_the_weights_until_they_are_unset(target, order):
    inputs, w = {"x": randn(3, 4)}, np.asarray(randn(4, 4), order=order)
    engine = build_engine(network("y = MatMul(x, w)", inputs, w=randn(4, 4)), target, Flag.REFIT)
    context, refitter = engine.create_execution_context(), trt.Refitter(engine, Log())
    assert refitter.set_named_weights("w", w)
    for _ in range(2):
        w *= 5
        expected = inputs["x"] @ w
        assert refitter.refit_cuda_engine()
        assert_close(run(context, inputs)["y"], expected)
    assert refitter.unset_named_weights("w")
    assert not refitter.unset_named_weights("w")
    w *= 5
    assert refitter.refit_cuda_engine()
    assert_close(run(context, inputs)["y"], expected)


@pytest.mark.parametrize(
    ("axes", "shape", "value", "is_accepted"),
    [
        *(("axis = 1", (8,), value, False) for value in (np.inf, np.nan)),
        *(("axis = 1", (8,), value, True) for value in (0, -1)),
        ("axis = 0, block_size = 2", (2, 8), np.inf, False),
        ("axis = 0, block_size = 2", (2, 8), -1, True),
    ],
)
def test_scales_are_validated_as_in_a_build(target, axes, shape, value, is_accepted):
    scale, log = np.ones(shape, np.float32), Log()
    body = f"w = DequantizeLinear<{axes}>(q, scale)  y = MatMul(x, w)"
    model = network(body, {"x": randn(3, 4)}, opset=21, q=np.ones((4, 8), np.int8), scale=scale)
    plan = build_plan(model, target, Flag.REFIT)
    engine = load_engine(plan, target)
    refitter = trt.Refitter(engine, log)
    assert refitter.set_named_weights("q", np.ones((4, 8), np.int8))
    assert refitter.set_named_weights("scale", scale)
    scale.flat[5] = value
    assert refitter.refit_cuda_engine() == is_accepted
    if not is_accepted:
        assert "'scale' are scales" in log.errors
        assert "element 5" in log.errors
        assert bytes(engine.serialize()) == plan
        refitter.weights_validation = False
        assert refitter.refit_cuda_engine()


def test_a_refit_that_overflows_leaves_the_engine_as_it_was(target):
    body, log = "a = MatMul(x, w)  s = Add(a, b)  y = MatMul(s, w)", Log()
    model = network(body, {"x": randn(20, 32)}, w=weights(32, 32, fan_in=32), b=randn(32))
    plan = build_plan(model, target, Flag.FP16, Flag.REFIT)
    engine = load_engine(plan, target)
    refitter = trt.Refitter(engine, log)
    assert refitter.set_named_weights("w", randn(32, 32))
    assert refitter.set_named_weights("b", np.full(32, 1e30, np.float32))
    assert not refitter.refit_cuda_engine()
    assert "the refit is refused" in log.errors
    assert bytes(engine.serialize()) == plan


def test_only_a_refittable_engine_has_a_refitter():
    log = Log()
    engine = build_engine(small_model(), "host", log=log)
    with pytest.raises(ValueError, match="REFIT"):
        trt.Refitter(engine, log)
    config = engine.create_serialization_config()
    config.set_flag(trt.SerializationFlag.EXCLUDE_WEIGHTS)
    assert engine.serialize_with_config(config) is None
    assert "only a refittable engine" in log.errors


def test_a_stripped_plan_runs_once_it_is_refitted(target):
    model, log = small_model(), Log()
    whole = build_plan(model, target, Flag.REFIT)
    stripped = build_plan(model, target, Flag.STRIP_PLAN)
    assert len(stripped) < len(whole) - 16 * 72 * 4
    engine = load_engine(stripped, target, log)
    context = engine.create_execution_context()
    assert run(context, IMAGE) is None
    assert "must be refitted first" in log.errors
    assert len(trt.Refitter(engine, log).get_missing_weights()) == 8

    refit(engine, model)
    assert_close(run(context, IMAGE)["y"], reference(model, IMAGE)["y"])
    assert bytes(engine.serialize()) == whole
    config = engine.create_serialization_config()
    config.set_flag(trt.SerializationFlag.EXCLUDE_WEIGHTS)
    assert bytes(engine.serialize_with_config(config)) == stripped


def test_only_marked_weights_are_refittable_individually(target):
    old = small_model()
    engine = build_engine(
        old, target, Flag.REFIT_INDIVIDUAL, edit=lambda net: net.mark_weights_refittable("fc")
    )
    assert trt.Refitter(engine, Log()).get_all_weights() == ["fc"]
    new = retrained(old, ["fc"])
    refit(engine, new)
    assert_close(run(engine.create_execution_context(), IMAGE)["y"], reference(new, IMAGE)["y"])


def test_streamed_weights_are_refitted(target):
    old = small_model()
    new = retrained(old)
    engine = build_engine(old, target, Flag.REFIT, Flag.WEIGHT_STREAMING)
    engine.weight_streaming_budget_v2 = 1024
    context = engine.create_execution_context()
    refit(engine, new)
    assert_equal(context, new, IMAGE, Flag.REFIT)


@pytest.mark.parametrize("element", ["INT8", "INT4"])
def test_quantized_weights_and_scales_are_refitted(target, element):
    def make(scale):
        body = """q = QuantizeLinear(x, sx, zero)  d = DequantizeLinear(q, sx, zero)
                  w = DequantizeLinear<axis = 1>(wq, sw)  y = MatMul(d, w)"""
        dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, element))
        constants = {"wq": randint(-8, 8, 64, 32).astype(dtype), "sw": 1 + np.abs(randn(32))}
        return network(body, inputs, opset=21, sx=scale, zero=np.int8(0), **constants)

    inputs = {"x": randn(48, 64)}
    old, new = make(0.125), make(0.03125)
    plans = [build_plan(old, target, *flags) for flags in ((), (Flag.REFIT,))]
    plain, engine = (load_engine(plan, target) for plan in plans)
    assert (
        inspect(engine)["Launches"][-1]["Precision"] == inspect(plain)["Launches"][-1]["Precision"]
    )
    refit(engine, new)
    assert_equal(engine.create_execution_context(), new, inputs, Flag.REFIT)
    assert_close(run(engine.create_execution_context(), inputs)["y"], reference(new, inputs)["y"])


def test_layers_are_refitted_by_role(target):
    def define(definition):
        x = definition.get_output(0)
        definition.unmark_output(x)
        layer = definition.add_convolution_nd(x, 4, (1, 1), kernel, bias)
        layer.name, layer.get_output(0).name = "last", "z"
        definition.mark_output(layer.get_output(0))

    kernel, bias = randn(4, 8, 1, 1), randn(4)
    engine = build_engine(network("y = Relu(x)", IMAGE), target, Flag.REFIT, edit=define)
    refitter = trt.Refitter(engine, Log())
    assert set(zip(*refitter.get_all(), strict=True)) == {
        ("last", trt.WeightsRole.KERNEL),
        ("last", trt.WeightsRole.BIAS),
    }
    assert refitter.set_weights("last", trt.WeightsRole.KERNEL, np.zeros_like(kernel))
    assert refitter.refit_cuda_engine()
    z = run(engine.create_execution_context(), IMAGE)["z"]
    np.testing.assert_array_equal(z, np.broadcast_to(bias[:, None, None], z.shape))


class Blocks(torch.nn.Module):
    """Its weights are square, so that one in the wrong layout would fit."""

    def __init__(self):
        super().__init__()
        linear = torch.nn.Linear
        self.blocks = torch.nn.Sequential(linear(8, 8), torch.nn.Sequential(linear(8, 8)))
        self.heads = torch.nn.ModuleList([linear(8, 8, bias=False)])

    def forward(self, x):
        return self.heads[0](self.blocks(x))


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_weights_go_by_their_modules_paths(target, exporter, tmp_path):
    module, inputs = Blocks().eval().requires_grad_(False), {"x": torch.randn(2, 3, 8)}
    path = networks.export(module, inputs, tmp_path / "m.onnx", exporter)
    build(path, target, tf32=False, refittable=True).save(tmp_path / "m.plan")
    model = trt.load(tmp_path / "m.plan")
    for name, parameter in module.state_dict().items():
        parameter += torch.randn_like(parameter)
        model.refit({name: parameter})
        assert_close(model.run(networks.to_numpy(inputs))["y"], module(**inputs).numpy())


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_merged_weights_have_no_modules_path(exporter, tmp_path):
    module, inputs = Blocks().eval().requires_grad_(False), {"x": torch.randn(2, 3, 8)}
    module.heads[0].weight.copy_(module.blocks[0].weight)
    path = networks.export(module, inputs, tmp_path / "m.onnx", exporter)
    with pytest.raises(trt.Error, match="no refittable weights named"):
        trt.compile(path, "host", refittable=True).refit({"blocks.0.weight": randn(8, 8)})
