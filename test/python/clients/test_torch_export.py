"""Plans that are built from PyTorch programs ahead of time."""

import sys

import pytest
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional
from transformers.models.mixtral import modeling_mixtral

import networks
import trt
from support import BOUNDS, assert_close, build, skip_unless_runnable, tool


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 4)

    def forward(self, x, scale):
        y = self.linear(x.flatten(0, 1)) * scale
        return {"scores": y.softmax(-1), "best": y[1:].argmax(-1)}


def check(compiled, module, target, precision="fp32", **inputs):
    skip_unless_runnable(target)
    with torch.no_grad():
        expected = module(**inputs)
    expected = expected if isinstance(expected, dict) else {"output": expected}
    actual = compiled.run({name: x.numpy() for name, x in inputs.items()})
    assert actual.keys() == expected.keys()
    for name, y in expected.items():
        assert_close(actual[name], y.numpy(), BOUNDS[precision])


def test_a_module_with_dynamic_sizes(target):
    module, scale = Heads().eval(), torch.randn(4)
    shapes = {"x": ((1, 2, 8), (2, 3, 8), (6, 9, 8))}
    examples = torch.randn(2, 3, 8), scale
    compiled = trt.compile(module, target, tf32=False, shapes=shapes, example_inputs=examples)
    for shape in shapes["x"]:
        check(compiled, module, target, x=torch.randn(shape), scale=scale)


def test_examples_may_follow_the_module():
    module, x = nn.Tanh().eval(), torch.randn(3)
    for examples in x, (x,), {"input": x}:
        check(trt.compile(module, examples), module, "host", input=x)


def test_trt_exec_builds_a_saved_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRT_PYTHON", sys.executable)
    module, inputs = Heads().eval(), {"x": torch.randn(4, 3, 8), "scale": torch.randn(4)}
    dynamic = {"x": {0: torch.export.Dim("batch", max=8)}, "scale": None}
    torch.export.save(torch.export.export(module, (), inputs, dynamic_shapes=dynamic), "m.pt2")
    flags = "--target=host", "--minShapes=x:1x3x8", "--maxShapes=x:8x3x8", "--saveEngine=m.plan"
    (tmp_path / "torch.py").write_text("raise SystemExit('the working folder was imported')")
    tool("trt-exec", "--onnx=m.pt2", *flags)
    check(trt.load("m.plan"), module, "host", x=torch.randn(7, 3, 8), scale=inputs["scale"])

    monkeypatch.setenv("TRT_PYTHON", "no-such-python")
    assert "TRT_PYTHON may name" in tool("trt-exec", "--onnx=m.pt2", *flags, fails=True)


def test_a_damaged_file(tmp_path):
    (tmp_path / "m.pt2").write_text("not an archive")
    with pytest.raises(trt.Error, match=r"expected a file of torch\.export\.save"):
        trt.compile(tmp_path / "m.pt2")


def test_a_saved_program(target, tmp_path):
    module, inputs = Heads().eval(), {"x": torch.randn(4, 3, 8), "scale": torch.randn(4)}
    dynamic = {"x": {0: torch.export.Dim("batch", max=8)}, "scale": None}
    exported = torch.export.export(module, (), inputs, dynamic_shapes=dynamic)
    torch.export.save(exported, tmp_path / "heads.pt2")
    compiled = trt.compile(tmp_path / "heads.pt2", target, tf32=False)
    check(compiled, module, target, x=torch.randn(7, 3, 8), scale=inputs["scale"])
    with pytest.raises(trt.Error, match="<= 8"):
        compiled.run({"x": torch.randn(9, 3, 8).numpy(), "scale": inputs["scale"].numpy()})


def test_what_the_trace_assumed_is_checked():
    class Branching(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] % 2 else x - 1

    module, x = Branching().eval(), torch.randn(3)
    compiled = trt.compile(module, "host", shapes={"x": ([2], [3], [9])}, example_inputs=x)
    check(compiled, module, "host", x=torch.randn(5))
    with pytest.raises(trt.Error, match="Mod"):
        compiled.run({"x": torch.randn(4).numpy()})


@pytest.mark.parametrize("name", ["resnet", "bert"])
def test_network(name, target):
    module, inputs = networks.make(name, **{"layers": 1} if name == "bert" else {})
    compiled = trt.compile(module.eval(), target, "fp16", example_inputs=inputs)
    if name == "bert" and target != "host":
        assert sum("attention" in schedule for _, schedule in compiled.layers) == 1
    check(compiled, module, target, "bf16", **inputs)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x: torch.linalg.matrix_exp(x), "matrix_exp"),
        (lambda self, x: x.add_(1), "cannot write to 'x'"),
        (lambda self, x: x if x.sum() > 0 else -x, "torch.cond"),
        (lambda self, x: (x, object()), "Return only tensors"),
        (lambda self, x, y: x + y, "missing a required argument: 'y'"),
    ],
)
def test_refusals(forward, message):
    module = type("Module", (nn.Module,), {"forward": forward})()
    with pytest.raises(trt.Error, match="call its eval"):
        trt.compile(module, torch.ones(2, 2))
    with pytest.raises(trt.Error, match=message):
        trt.compile(module.eval(), torch.ones(2, 2))


def test_arguments_that_cannot_be_traced():
    module = type("Sum", (nn.Module,), {"forward": lambda self, a, b: a + b})().eval()
    x, rows = torch.ones(2, 2), ((1, 2), (2, 2), (4, 2))
    with pytest.raises(trt.Error, match="as PyTorch tensors"):
        trt.compile(module, example_inputs=(x.numpy(), x))
    with pytest.raises(trt.Error, match="TorchScript"):
        trt.compile(torch.jit.trace(module, (x, x)), (x, x))
    with pytest.raises(trt.Error, match="give each of them a range"):
        trt.compile(module, (x, x), shapes={"a": rows})
    model = trt.compile(module, "host", example_inputs=(x, x), shapes={"*": rows})
    assert model(torch.ones(3, 2), torch.ones(3, 2)).tolist() == 3 * [[2, 2]]


def test_weights_are_refitted_by_their_modules_paths(target, tmp_path):
    module = nn.Sequential(nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4), nn.Linear(6, 2)).eval()
    x = torch.randn(2, 3, 8)
    compiled = trt.compile(module, target, tf32=False, example_inputs=x, refittable=True)
    skip_unless_runnable(target)
    weights = {name: w for name, w in module.state_dict().items() if w.is_floating_point()}
    for w in weights.values():
        w.copy_(torch.rand(w.shape).bfloat16() + 0.5)
    compiled.refit({name: w.bfloat16() for name, w in weights.items()})
    check(compiled, module, target, input=x)
    for name in "1.running_var", "2.weight":
        compiled.refit({name: weights[name].mul_(2).numpy().astype("float64")})
        check(compiled, module, target, input=x)
    compiled.save(tmp_path / "model.plan")
    check(trt.load(tmp_path / "model.plan"), module, target, input=x)
    with pytest.raises(trt.Error, match=r"have the shape \(2, 6\), got \(6, 2\)"):
        compiled.refit({"2.weight": weights["2.weight"].T})
    with pytest.raises(trt.Error, match="'weight'"):
        compiled.refit({"weight": weights["2.weight"]})


def test_a_branch_and_an_inverse(target):
    class Camera(nn.Module):
        def forward(self, x):
            return torch.cond(
                x.sum() > 0, torch.sin, torch.cos, (torch.linalg.inv(x).contiguous(),)
            )

    module, x = Camera().eval(), torch.rand(2, 4, 4) + 4 * torch.eye(4)
    compiled = trt.compile(module, target, example_inputs=x)
    for sign in 1, -1:
        check(compiled, module, target, x=sign * x)
    with pytest.raises(trt.Error, match="a matrix is singular"):
        compiled.run({"x": 0 * x.numpy()})


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, q, k, v):
        heads = (x.unflatten(-1, (-1, 32)).transpose(1, 2) for x in (q, k, v))
        return self.function(*heads, torch.arange(q.shape[1]) % 5 * -2.0)


def joined_heads(q, k, v, bias):
    scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT).unflatten(0, (-1, 4)) / 6 + bias
    return torch.bmm(scores.flatten(0, 1).softmax(-1), v.flatten(0, 1)).unflatten(0, (-1, 4))


def grouped_heads(q, k, v, bias):
    scores = q.unflatten(1, (2, 2)) @ k[:, :2, None].mT / 6 + bias
    return scores.softmax(-1) @ v[:, :2, None]


ATTENTIONS = {
    "matmul": lambda q, k, v, bias: (q @ k.mT / 6 + bias).softmax(-1) @ v,
    "einsum": lambda q, k, v, _: torch.einsum(
        "bhqk,bhkc->bhqc", torch.einsum("bhqc,bhkc->bhqk", q / 6, k).softmax(-1), v
    ),
    "joined heads": joined_heads,
    "grouped heads": grouped_heads,
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_that_is_spelled_out(target, name):
    module, inputs = Function(ATTENTIONS[name]).eval(), {x: torch.randn(3, 40, 128) for x in "qkv"}
    compiled = build(module, target, "attention", precision="fp16", example_inputs=inputs)
    check(compiled, module, target, "fp16", **inputs)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 64, "intermediate_size": 32, "num_local_experts": 4}
        config = transformers.MixtralConfig(**sizes, experts_implementation="grouped_mm")
        self.layer = modeling_mixtral.MixtralExperts(config)
        for weights in self.parameters():
            nn.init.normal_(weights, std=0.1)

    def forward(self, x, chosen, scores):
        return self.layer(x, chosen, scores)


@pytest.mark.kernel
def test_transformers_mixture_of_experts(target):
    module, scores = Experts().eval(), torch.rand(50, 4).topk(2)
    inputs = {"x": torch.randn(50, 64), "chosen": scores.indices, "scores": scores.values}
    compiled = build(module, target, "gemm", precision="fp16", example_inputs=inputs)
    check(compiled, module, target, "fp16", **inputs)


def wrap(forward, **parts):
    module = type("Module", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        module.add_module(name, part)
    return module.eval()


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True),
        lambda: nn.GRU(4, 5, bias=False),
        lambda: nn.RNN(4, 5, nonlinearity="relu", bidirectional=True),
    ],
)
def test_recurrent_layers_take_any_length(target, layer):
    def forward(self, x):
        y, last = self.layer(x)
        return {"y": y, "last": torch.cat(last if isinstance(last, tuple) else [last])}

    module, shapes = wrap(forward, layer=layer()), {"x": ((1, 1, 4), (2, 3, 4), (9, 9, 4))}
    compiled = trt.compile(
        module, target, tf32=False, shapes=shapes, example_inputs=torch.ones(2, 3, 4)
    )
    for shape in shapes["x"]:
        check(compiled, module, target, x=torch.randn(shape))


@pytest.mark.parametrize("projection", [0, 3])
@pytest.mark.parametrize("is_exported", [False, True])
def test_the_last_state_of_an_lstm(projection, is_exported):
    layer, x = nn.LSTM(4, 5, proj_size=projection), torch.randn(3, 2, 4)
    module = wrap(lambda self, x: self.layer(x)[1][0][-1].softmax(1), layer=layer)
    source, examples = (torch.export.export(module, (x,)), None) if is_exported else (module, x)
    check(trt.compile(source, "host", example_inputs=examples), module, "host", x=x)


def test_one_example_for_two_inputs():
    module, x = wrap(lambda self, a, b: a - 2 * b), torch.ones(3)
    check(trt.compile(module, (x, x)), module, "host", a=torch.randn(3), b=torch.randn(3))


def test_profiles_name_inputs_as_forward_does():
    module = wrap(lambda self, X, parts: X + parts[1])
    shapes = dict.fromkeys(["X", "parts_1"], ((1,), (2,), (8,)))
    x, y = torch.ones(1), torch.randn(5)
    compiled = trt.compile(module, "host", shapes=shapes, example_inputs=(x, [x, x]))
    assert list(compiled.inputs) == ["X", "parts_0", "parts_1"]
    assert torch.equal(compiled(y, x, y), 2 * y)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, x: x - x.mean(0) if x.shape[0] > 1 else x, "takes another path"),
        (lambda self, x: x.squeeze().softmax(0), "name the axes to squeeze"),
    ],
)
def test_a_size_of_1_takes_no_path_that_was_traced_for_more(forward, message):
    module, x = wrap(forward), torch.randn(4, 2)
    compiled = trt.compile(module, "host", shapes={"x": ((1, 2), (4, 2), (8, 2))}, example_inputs=x)
    check(compiled, module, "host", x=x[:3])
    with pytest.raises(trt.Error, match=message):
        compiled(x[:1])


def test_a_size_that_depends_on_data_names_its_node():
    with pytest.raises(trt.Error, match="cannot import 'index'"):
        trt.compile(wrap(lambda self, x: x[x > 0]), torch.randn(4))


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_rotary_embedding_with_complex_numbers(target, is_stored):
    def turn(length):
        angles = torch.arange(length)[:, None] * torch.logspace(0, -2, 4)
        return torch.polar(torch.ones_like(angles), angles)

    def forward(self, x):
        turns = self.turns[: x.shape[1]] if is_stored else turn(x.shape[1]).conj() * 2
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * turns[None, :, None]).flatten(3)

    module, shapes = wrap(forward), {"x": [(2, length, 3, 8) for length in (1, 5, 9)]}
    module.turns, x = turn(16), torch.randn(2, 7, 3, 8)
    compiled = trt.compile(module, target, shapes=shapes, example_inputs=x[:, :5])
    check(compiled, module, target, x=x)


def with_indices(values, indices):
    return {"values": values, "indices": indices}


BOXES = torch.tensor([[0, 1, 1, 5, 6], [1, 0.5, 2, 7.5, 2.25]])
FILTERS = torch.arange(16.0).view(4, 4, 1, 1).sin()
ON_IMAGES = {
    "max pool": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "average pool": lambda x: functional.avg_pool2d(x, 2, ceil_mode=True),
    "adaptive average": lambda x: functional.adaptive_avg_pool2d(x, (4, 10)),
    "adaptive max": lambda x: with_indices(*functional.adaptive_max_pool2d(x, (3, 2), True)),
    "global max": lambda x: functional.adaptive_max_pool1d(x.flatten(2), 1),
    "max pool of a row": lambda x: functional.max_pool1d(x.flatten(2), 3, 2),
    "max of a whole row": lambda x: functional.max_pool1d(x.flatten(2), x.flatten(2).size(2)),
    "mean of a whole image": lambda x: functional.avg_pool2d(x, x.shape[2:]),
    "padded whole row": lambda x: functional.max_pool1d(x[..., :8].flatten(1, 2), 8, padding=4),
    "reflected to a multiple": lambda x: functional.pad(x, (1, -x.shape[3] % 8, 2, -3), "reflect"),
    "replicated": lambda x: functional.pad(x, (-2, 3, 1, 0), "replicate"),
    "group norm": lambda x: functional.group_norm(functional.conv2d(x, FILTERS), 2),
    "instance norm": lambda x: functional.instance_norm(
        functional.conv2d(x, FILTERS), weight=x[0, :, 0, 0]
    ),
    "nearest": lambda x: functional.interpolate(x, scale_factor=(2, 3)),
    "nearest by a fraction": lambda x: functional.interpolate(x, scale_factor=(2, 1.5)),
    "bilinear": lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"),
    "bilinear by a fraction": lambda x: functional.interpolate(x, None, 1.3, mode="bilinear"),
    "corner to corner": lambda x: functional.interpolate(x, (1, 31), None, "bilinear", True),
    "bicubic": lambda x: functional.interpolate(x, (1, 17), mode="bicubic"),
    "trilinear": lambda x: functional.interpolate(x[:, None], (3, 13, 5), mode="trilinear"),
    "antialiased": lambda x: functional.interpolate(x, (5, 14), mode="bilinear", antialias=True),
    "antialiased cubic": lambda x: functional.interpolate(x, 9, mode="bicubic", antialias=True),
    "roi align": lambda x: torchvision.ops.roi_align(x, BOXES, (3, 2), 0.75),
    "aligned roi align": lambda x: torchvision.ops.roi_align(x, BOXES, 3, 1, 2, aligned=True),
    "deformable": lambda x: torchvision.ops.deform_conv2d(
        x, x[:, :2], torch.arange(8.0).view(2, 4, 1, 1), torch.ones(2), mask=x[:, 3:]
    ),
    "deformable without a mask": lambda x: torchvision.ops.deform_conv2d(
        x, x.repeat(1, 3, 1, 1)[:, :6], torch.arange(24.0).view(2, 4, 1, 3), padding=(0, 1)
    ),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_images_of_any_size(target, name):
    module = wrap(lambda self, x: ON_IMAGES[name](x))
    shapes = {"x": ((2, 4, 8, 9), (2, 4, 16, 12), (2, 4, 23, 30))}
    x = torch.randn(shapes["x"][1])
    compiled = trt.compile(module, target, tf32=False, shapes=shapes, example_inputs=x)
    for shape in shapes["x"]:
        check(compiled, module, target, x=torch.randn(shape))


def test_embedding_bag_with_a_dynamic_batch(target):
    module, shapes = nn.EmbeddingBag(20, 4).eval(), {"input": ((2, 5), (3, 5), (9, 5))}
    example = torch.ones(3, 5, dtype=torch.int64)
    compiled = trt.compile(module, target, shapes=shapes, example_inputs=example)
    check(compiled, module, target, input=torch.randint(20, (7, 5)))


@pytest.mark.parametrize("least", [8, 16])
def test_a_convolution_reads_an_upsampled_image_where_it_lies(least):
    convolutions = [nn.Conv2d(64, 64, 3, padding=1) for _ in range(2)]
    x, shapes = torch.randn(1, 64, 16, 16), {"input": [(1, 64, n, n) for n in (least, 16, 16)]}
    plain, upsampling = (
        trt.compile(module.eval(), "sm_90", "fp16", shapes=shapes, example_inputs=x)
        for module in (
            nn.Sequential(*convolutions),
            nn.Sequential(convolutions[0], nn.Upsample(scale_factor=2), convolutions[1]),
        )
    )
    assert len(upsampling.layers) == len(plain.layers)


@pytest.mark.kernel
@pytest.mark.parametrize(
    "layer", [nn.GroupNorm(8, 64), nn.InstanceNorm2d(64, affine=True), nn.ReflectionPad2d(1)]
)
def test_a_layer_between_convolutions_keeps_channels_last(target, layer):
    module = nn.Sequential(nn.Conv2d(64, 64, 3), layer, nn.SiLU(), nn.Conv2d(64, 64, 3)).eval()
    x = torch.randn(2, 64, 18, 18)
    compiled = trt.compile(module, target, "fp16", example_inputs=x)
    if target != "host":
        # The input and the output need theirs.
        assert sum(schedule.startswith("transpose") for _, schedule in compiled.layers) <= 2
    check(compiled, module, target, "fp16", input=x)
