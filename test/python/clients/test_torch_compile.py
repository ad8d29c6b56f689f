"""torch.compile(backend="trt"), against PyTorch's eager mode."""

import copy
import logging

import numpy as np
import pytest
import scipy.special
import torch
import transformers
from torch import nn
from torch.autograd import forward_ad

import networks
import trt
from support import BOUNDS, assert_close, needs_h100
from trt._dynamo import cache, plans, progress


@pytest.fixture(autouse=True)
def _fresh(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "_root", lambda: tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.compiler.reset()
    plans._models.clear()
    with torch.no_grad():
        yield


@pytest.fixture
def builds(monkeypatch):
    """Grows by one for each plan that is built."""
    calls, build = [], trt.compile

    def count(*args, **options):
        calls.append(args)
        return build(*args, **options)

    monkeypatch.setattr(trt._compile, "compile", count)
    return calls


def compiled(function, dynamic=None, **options):
    options = {"fallback": False, "tf32": False} | options
    return torch.compile(function, backend="trt", dynamic=dynamic, options=options)


def assert_same(actual, expected, precision="fp32"):
    assert actual.dtype == expected.dtype
    assert actual.device == expected.device
    arrays = (tensor.detach().cpu().double().numpy() for tensor in (actual, expected))
    assert_close(*arrays, BOUNDS[precision])


def perceptron(device):
    return nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.ReLU()).to(device).eval()


def test_a_fault_is_raised_and_the_plan_stays_in_use(monkeypatch):
    def fail(*args):
        raise trt.Fault("an earlier run gave wrong results")

    function, x = compiled(lambda x: x + 1, fallback=True), torch.ones(4)
    monkeypatch.setattr(trt.Model, "_call", fail)
    for _ in range(2):
        with pytest.raises(trt.Fault):
            function(x)


def test_resnet_in_channels_last(device):
    model, inputs = networks.make("resnet")
    model = model.to(device, memory_format=torch.channels_last)
    x = inputs["x"].to(device, memory_format=torch.channels_last)
    assert_same(compiled(model)(x), model(x), "tf32")


def test_bert_with_dynamic_shapes(device, builds):
    model = networks.make("bert", layers=1)[0].to(device)
    fast = compiled(model, dynamic=True)
    for shape in ((3, 24), (2, 9), (5, 40)):
        inputs = {name: x.to(device) for name, x in networks.tokens(*shape).items()}
        assert_same(fast(**inputs), model(**inputs))
    assert len(builds) == 1


def test_pytorchs_own_transformer_layers(device):
    options = {"batch_first": True, "device": device}
    first = nn.TransformerEncoderLayer(32, 2, 48, **options).eval()
    second = nn.TransformerEncoderLayer(32, 2, 48, activation="gelu", norm_first=True, **options)
    attention, second = nn.MultiheadAttention(32, 4, **options).eval(), second.eval()
    x = torch.randn(2, 5, 32, device=device)
    padding = (torch.arange(5) >= torch.tensor([[5], [3]])).to(device)
    future = torch.ones(5, 5, dtype=torch.bool, device=device).triu(1)

    def function(x):
        x = second(first(x, src_key_padding_mask=padding), future)
        return attention(x, x, x)

    for pair in zip(compiled(function)(x), function(x), strict=True):
        assert_same(*pair, "tf32")


@pytest.mark.parametrize(
    ("bias", "dynamic"), [(None, None), ((5, 7), True), ((2, 6, 5, 7), None), ((2, 6, 5, 7), True)]
)
def test_masked_attention_keeps_nan_and_empty_rows(device, bias, dynamic):
    q, (k, v) = torch.randn(2, 6, 5, 16), torch.randn(2, 2, 3, 7, 16)
    q[0, 0, 2, 0] = torch.nan
    mask = torch.ones(5, 7, dtype=torch.bool).tril()
    mask[1] = False
    if bias:
        mask = torch.randn(bias).masked_fill(~mask, -torch.inf)
        mask[..., 3, :] = torch.finfo(mask.dtype).min

    def function(q, k, v, mask):
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    actual = compiled(function, dynamic)(*(x.to(device) for x in (q, k, v, mask)))
    assert_same(actual.cpu(), function(q, k, v, mask))


@pytest.mark.parametrize("width", [512, 800])
def test_attention_with_wide_heads_keeps_large_scores(device, width):
    q, k, v = (torch.randn(3, 1, 1, 40, width, device=device) + 12).half()
    function = nn.functional.scaled_dot_product_attention
    expected = function(q.double(), k.double(), v.double()).half()
    assert_same(compiled(function)(q, k, v), expected, "fp16")


@pytest.mark.parametrize("dynamic", [False, True])
def test_tables_that_are_made_on_the_cpu(device, dynamic):
    """They need no fallback, and one that is returned stays on the CPU."""

    def function(x):
        distance = torch.arange(len(x))[:, None] * 1.0 - torch.arange(3) + torch.tensor([0, 1, 0])
        return x[distance.long()] + distance.to(x.device), distance

    x = torch.randn(7, device=device)
    for actual, expected in zip(compiled(function, dynamic)(x), function(x), strict=True):
        assert_same(actual, expected)


def test_a_view_of_no_elements_may_change_the_rows_of_a_matmul(device):
    x, w = torch.ones(2, 3, 0, device=device), torch.ones(0, 4, device=device)
    assert_same(compiled(lambda: x.view(5, 0) @ w)(), x.view(5, 0) @ w)


class GatedUnit(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(64, 96), nn.Linear(64, 96)

    def forward(self, x):
        return nn.functional.silu(self.gate(x)) * self.up(x)


def test_the_views_around_a_linear_layer_hide_no_fusion():
    x = torch.randn(3, 50, 64).half()
    assert len(trt.compile(GatedUnit().half().eval(), "sm_90", example_inputs=x).layers) == 1


def test_a_convolution_absorbs_a_resize_in_fp16(device):
    model = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(32, 32, 3, padding=1))
    model, x = model.to(device).half(), torch.randn(1, 32, 9, 9, device=device).half()
    assert_same(compiled(model, freeze=True)(x), model(x), "fp16")
    (built,) = plans._models.values()
    assert not any("_to_copy" in name for name, _ in built.layers)


def test_grouped_matmul_with_an_empty_group(device):
    x, weights = (
        torch.randn(*shape, device=device).bfloat16() for shape in ((70, 32), (4, 32, 48))
    )
    ends = torch.tensor([9, 9, 60, 70], dtype=torch.int32, device=device)
    function = torch._grouped_mm
    assert_same(compiled(function)(x, weights, ends), function(x, weights, ends), "bf16")


@pytest.mark.parametrize("dynamic", [False, True])
def test_adaptive_pools_keep_channels_last(device, dynamic):
    x = torch.randn(2, 4, 8, 10, device=device).to(memory_format=torch.channels_last)
    for pool in nn.AdaptiveAvgPool2d(3), nn.AdaptiveMaxPool2d(3):
        actual, expected = compiled(pool, dynamic=dynamic)(x), pool(x)
        assert_same(actual, expected)
        assert actual.stride() == expected.stride()


def test_histogram_in_fp16(device):
    x = (torch.arange(500, device=device) * 2 + 0.5).half()
    counts = compiled(lambda x: torch.histc(x, 100, 0, 1000))(x)
    assert_same(counts, torch.histc(x.float(), 100, 0, 1000).half())


def test_a_graph_of_weights_alone(device):
    model = perceptron(device)
    assert_same(compiled(lambda: model[0].bias.exp())(), model[0].bias.exp())


def test_sizes_outgrow_the_plan(device, builds):
    model = perceptron(device)
    fast = compiled(model, dynamic=True)
    for rows in (3, 12, 2, 100, 3, 400):
        x = torch.randn(rows, 16, device=device)
        assert_same(fast(x), model(x))
    assert len(builds) == 2


def test_sizes_that_only_a_decomposition_assumes(device):
    """Dynamo leaves the length open, but the pool turns it into a window."""

    def function(x):
        return nn.functional.adaptive_avg_pool1d(x, 4).amax(-1)

    fast = compiled(function, dynamic=True)
    for shape in ((2, 3, 8), (2, 3, 12), (4, 3, 9)):
        x = torch.randn(shape, device=device)
        assert_same(fast(x), function(x))


def test_python_numbers(device, builds):
    def function(x, start, scale):
        return x[start:] * scale + start, len(x) * 2

    fast, x = compiled(function, dynamic=True), torch.randn(9, 4, device=device)
    for numbers in ((3, 0.5), (4, 0.5), (2, 0.5), (3, 1.5)):
        (y, size), expected = fast(x, *numbers), function(x, *numbers)
        assert_same(y, expected[0])
        assert size == 18
    assert len(builds) == 1


def test_weights_are_read_where_they_are(device, builds):
    model, x = perceptron(device), torch.randn(4, 16, device=device)
    fast = compiled(model)
    changes = [
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model[0].weight.data[0].add_(1),
        lambda: model[0].weight.detach().cpu().numpy().fill(0.5),
        lambda: model[1].running_mean.fill_(0.5),
        lambda: setattr(model[0].bias, "data", torch.randn_like(model[0].bias)),
        lambda: setattr(model[0], "bias", nn.Parameter(torch.randn_like(model[0].bias))),
        lambda: model.load_state_dict(perceptron(device).state_dict()),
    ]
    for change in changes:
        change()
        assert_same(fast(x), model(x))
    assert len(builds) == 1


def test_weights_that_move_within_their_storage(device):
    model, x = nn.Linear(4, 4, device=device), torch.randn(2, 4, device=device)
    fast, bank = compiled(model), torch.randn(2, 4, 4, device=device)
    expected = [x @ weight.T + model.bias for weight in bank]
    for weight, y in zip(bank, expected, strict=True):
        model.weight.data = weight
        assert_same(fast(x), y)


def test_frozen_weights_belong_to_their_module(device, builds, monkeypatch, caplog):
    monkeypatch.setattr(plans, "_MAX_FREEZES", 2)
    models, x = [perceptron(device) for _ in range(5)], torch.randn(4, 16, device=device)
    fast = compiled(lambda model, x: model(x), freeze=True)
    for model in models[:2] + models:
        assert_same(fast(model, x), model(x))
    assert len(builds) == 3
    assert "keep changing" in caplog.text


def test_equal_blocks_share_a_plan(device, builds):
    blocks, x = [perceptron(device) for _ in range(3)], torch.randn(4, 16, device=device)
    for block in blocks:
        assert_same(compiled(block)(x), block(x))
    assert len(builds) == 1


def test_writes_to_inputs_and_buffers(device):
    model, x = perceptron(device), torch.randn(4, 16, device=device)
    twin, twin_x = copy.deepcopy(model), x.clone()

    def function(model, x):
        x[1:].mul_(2)
        model[1].running_mean.add_(x[0, :8])
        return model(x)

    fast = compiled(function)
    for _ in range(2):
        assert_same(fast(model, x), function(twin, twin_x))
    assert_same(x, twin_x)
    for actual, expected in zip(model.buffers(), twin.buffers(), strict=True):
        assert_same(actual, expected)


def write_rows(cache, x):
    cache.index_copy_(0, x[:, 0].argmax()[None], x[:1])
    return cache.sum(0)


def return_the_old_value(cache, x):
    old = cache.T * 1
    cache.copy_(cache.flip(0) + x)
    return old


def return_the_new_value(cache, x):
    new = cache + x
    cache.copy_(new)
    return new


def read_between_plans(cache, x):
    new = cache + x
    old = torch.fft.fft(cache.T + torch.fft.fft(new).real.T).real + cache.T
    cache.copy_(new)
    return old


@pytest.mark.parametrize(
    "function", [write_rows, return_the_old_value, return_the_new_value, read_between_plans]
)
@pytest.mark.parametrize(
    "view",
    [lambda x: x[:4], lambda x: x[:4].T, lambda x: x[::2]],
    ids=["dense", "transposed", "gaps"],
)
def test_updates_in_place_spoil_no_other_value(device, function, view):
    memory, x = torch.randn(8, 4, device=device), torch.randn(4, 4, device=device)
    twin, fast = memory.clone(), compiled(function, fallback=True)
    pairs = [(fast(view(memory), x + step), function(view(twin), x + step)) for step in range(3)]
    for pair in [*pairs, (memory, twin)]:
        assert_same(*pair)


def test_a_cache_is_updated_in_place(device):
    cache, x = torch.zeros(4096, 64, device=device), torch.ones(3, 64, device=device)
    fast = compiled(write_rows)
    fast(cache, x)
    with torch.profiler.profile(profile_memory=True) as profile:
        fast(cache, x)
    sizes = [event.cpu_memory_usage + event.device_memory_usage for event in profile.events()]
    assert 0 < max(sizes) < cache.nbytes


def test_a_write_to_a_copy_leaves_the_input_alone():
    x = torch.ones(3, 8)
    y = compiled(lambda x: x.contiguous().mul_(2) + x, fallback=True)(x[:, :4])
    assert_same(y, torch.full((3, 4), 3.0))
    assert_same(x, torch.ones(3, 8))


def test_outputs_keep_their_strides_and_share_memory(device):
    def function(x):
        y = x.exp()
        return y, y[1:, 2], x[:, 1:], x + 1

    fast = compiled(function, dynamic=True)
    for shape in ((4, 5), (6, 3)):
        x = torch.randn(shape, device=device).T
        outputs, expected = fast(x), function(x)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same(actual, wanted)
            assert actual.stride() == wanted.stride()
        assert outputs[1].data_ptr() == outputs[0][1:, 2].data_ptr()
        assert outputs[2].data_ptr() == x[:, 1:].data_ptr()


def test_gradients(device):
    model, x = perceptron(device), torch.randn(4, 16, device=device, requires_grad=True)
    leaves = x, *model.parameters()
    with torch.enable_grad():
        losses = (f(x).square().sum() for f in (compiled(model), model))
        actual, expected = (torch.autograd.grad(loss, leaves) for loss in losses)
    for pair in zip(actual, expected, strict=True):
        assert_same(*pair)


def test_gradients_of_a_graph_that_writes_to_its_input():
    def function(w, count):
        return (w * count.add_(1).exp()).sum()

    with torch.enable_grad():
        w = torch.ones(1, requires_grad=True)
        assert_same(*torch.autograd.grad(compiled(function)(w, torch.zeros(1)), w), w.exp())


def test_upsampling_by_a_factor_with_dynamic_sizes(device):
    module, x = nn.Upsample(scale_factor=2), torch.randn(1, 2, 5, 8, device=device)
    assert_same(compiled(module, dynamic=True)(x), module(x))


def test_detached_outputs_and_the_mode_of_autograd():
    def function(x):
        y = x.exp()
        outputs = y, y.detach(), x.detach(), x[1:]
        torch.set_grad_enabled(False)
        return outputs

    with torch.enable_grad():
        outputs = compiled(function)(torch.randn(3, requires_grad=True))
        assert not torch.is_grad_enabled()
    assert [y.requires_grad for y in outputs] == [True, False, False, True]


def test_autograd_sees_a_write_to_an_input():
    def function(y):
        y.mul_(3)

    with torch.enable_grad():
        x = torch.ones(2, requires_grad=True)
        compiled(function, fallback=True)(y := x + 1)
        y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_autocast_in_inference_mode(device):
    with torch.inference_mode(), torch.autocast(device, torch.bfloat16):
        model, x = perceptron(device), torch.randn(4, 16, device=device)
        assert_same(compiled(model)(x), model(x), "bf16")


def test_cache_on_disk(builds, tmp_path):
    model, x = perceptron("cpu"), torch.randn(4, 16)

    def run_afresh():
        torch.compiler.reset()
        plans._models.clear()
        fast = compiled(copy.deepcopy(model), freeze=True, cache_weights=True)
        assert_same(fast(x), model(x))

    run_afresh()
    run_afresh()
    assert len(builds) == 1
    model[0].bias.add_(1)
    run_afresh()
    assert len(builds) == 2

    for entry in (tmp_path / "trt/torch").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    run_afresh()
    assert len(builds) == 3


def test_cache_drops_what_has_gone_unused(monkeypatch, tmp_path):
    monkeypatch.setenv("TRT_CACHE_MIB", "1")
    for age, name in enumerate("ab"):
        cache.write(name, bytes(400_000))
        cache.os.utime(tmp_path / "trt/torch" / name, (age, age))
    cache.read("a")
    cache.write("c", bytes(400_000))
    cache.write("d", bytes(2_000_000))
    assert [name for name in "abcd" if cache.read(name)] == ["a", "c"]


@pytest.mark.parametrize("cache_weights", [False, True])
def test_cache_is_private_and_holds_weights_only_if_asked(tmp_path, cache_weights):
    folder = tmp_path / "trt/torch"
    folder.mkdir(parents=True)
    (folder / "old").write_text("a plan that release 0.1 has left")
    for path in folder.parent, folder, folder / "old":
        path.chmod(0o755)
    model, x = nn.LayerNorm(256), torch.randn(4, 256)
    model.weight.normal_()
    assert_same(compiled(model, freeze=True, cache_weights=cache_weights)(x), model(x))
    assert_same(compiled(model)(x), model(x))

    entries = list(folder.iterdir())
    assert not any(path.stat().st_mode & 0o77 for path in [folder.parent, folder, *entries])
    secret = model.weight.numpy().tobytes()
    assert any(secret in entry.read_bytes() for entry in entries) == cache_weights


@pytest.mark.parametrize("switch", ["option", "environment", "pytorch"])
def test_cache_can_be_switched_off(monkeypatch, tmp_path, switch):
    monkeypatch.setenv("TRT_CACHE_MIB", "0" if switch == "environment" else "")
    model, x = perceptron("cpu"), torch.randn(4, 16)
    with torch.compiler.config.patch(force_disable_caches=switch == "pytorch"):
        assert_same(compiled(model, cache=switch != "option", cache_weights=True)(x), model(x))
    assert not (tmp_path / "trt").exists()


def test_cache_tells_plans_without_tf32_apart(builds, monkeypatch):
    x = torch.randn(8, 8)
    for value, count in ("", 1), ("0", 2), ("1", 2):
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", value)
        torch.compiler.reset()
        assert_same(compiled(lambda x: x @ x, tf32=True)(x), x @ x)
        assert len(builds) == count


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: torch.linalg.matrix_exp(x), "matrix_exp"),
        (lambda x: x.exp() + torch.rand_like(x) * torch.randn(8), "random numbers"),
        (lambda x: nn.functional.dropout(x.sin()).cos(), "random numbers"),
        (lambda x: torch.fft.rfft(x * 2).abs() + 1, "fft"),
        (
            lambda x: (
                torch.cond(x.sum() > 0, lambda y: y.matrix_exp().contiguous(), torch.cos, (x + 1,))
                * 2
            ),
            "cond",
        ),
    ],
)
def test_pytorch_runs_what_a_plan_cannot(function, reason, caplog):
    x = torch.randn(8, 8)
    with pytest.raises(trt.Error, match=reason):
        compiled(function)(x)
    with caplog.at_level(logging.WARNING, "trt"):
        torch.manual_seed(1)
        y = compiled(function, fallback=True)(x)
    torch.manual_seed(1)
    assert_same(y, function(x))
    assert reason in caplog.text


def test_pytorch_runs_only_the_nodes_that_it_must(builds, caplog):
    @torch.library.custom_op("test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy() * 2)

    twice.register_fake(torch.empty_like)

    def function(x):
        y = x.T.exp()
        return twice(y[1:]).sum(0) + y.as_strided((4,), (2,), 1) + twice(x[0])

    x, fast = torch.randn(4, 4), compiled(function, fallback=True)
    for _ in range(2):
        assert_same(fast(x), function(x))
    assert len(builds) == 2
    assert caplog.text.count("test.twice.default: trt lacks this operator (2 of them") == 1


def test_sizes_that_depend_on_data():
    def function(x):
        kept = x[x > 0]
        return (kept * 2).cumsum(0) + len(kept)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        fast = compiled(function, fallback=True)
        for x in torch.randn(9), -torch.ones(9), torch.ones(9):
            assert_same(fast(x), function(x))


def test_a_part_that_does_not_build_runs_in_pytorch(caplog):
    x = torch.randn([2] * 9)
    assert_same(compiled(lambda x: x.exp() + 1, fallback=True)(x), x.exp() + 1)
    assert "PyTorch runs a part" in caplog.text


def test_python_assertions_hold():
    def function(x):
        assert (x > 0).all(), "not positive"
        return x + 1

    fast, x = compiled(function), torch.ones(2)
    assert_same(fast(x), x + 1)
    with pytest.raises(RuntimeError, match="not positive"):
        fast(-x)


@pytest.mark.parametrize("allows_matmul", [False, True])
def test_tf32_follows_pytorchs_switches(monkeypatch, request, allows_matmul):
    def build_for_both(model, target, *options, progress):
        layers.extend(trt.compile(model, "sm_90", *options).layers)
        return trt.compile(model, target, *options)

    layers, linears = [], [nn.Linear(64, 64) for _ in range(2)]
    convolution = nn.Conv2d(64, 64, 3)
    monkeypatch.setattr(trt._compile, "compile", build_for_both)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.backends.cuda.matmul.allow_tf32 = allows_matmul
    function = lambda x, y: (convolution(x), *(linear(y) for linear in linears))  # noqa: E731
    compiled(function, tf32=None, freeze=True)(torch.randn(2, 64, 9, 9), torch.randn(128, 64))
    on_tensor_cores = [name for name, schedule in layers if schedule.startswith("wgmma")]
    assert any("convolution" in name for name in on_tensor_cores)
    assert any("addmm" in name for name in on_tensor_cores) == allows_matmul


@torch._dynamo.config.patch(allow_rnn=True)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_are_loops(device, kind):
    model = kind(8, 16, 2, bidirectional=True, batch_first=True).to(device).eval()
    x = torch.randn(3, 50, 8, device=device)
    assert_same(compiled(model)(x)[0], model(x)[0])
    (built,) = plans._models.values()
    assert len(built.layers) < 50


def test_llama_generates_with_a_static_cache(device):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 64}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.LlamaForCausalLM(config).to(device).eval()
    prompt = torch.tensor([[5, 9, 3, 7]], device=device)
    options = {"max_new_tokens": 5, "cache_implementation": "static", "disable_compile": True}
    options |= {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    expected = model.generate(prompt, **options)
    model.forward = compiled(model.forward)
    assert_same(torch.stack(model.generate(prompt, **options).logits), torch.stack(expected.logits))


@pytest.mark.parametrize(("interval", "asked"), [(0, True), (0, False), (1000, True)])
def test_a_long_build_shows_its_progress(monkeypatch, capsys, interval, asked):
    monkeypatch.setattr(progress, "_INTERVAL_S", interval)
    compiled(lambda x: x.exp() + 1, progress=asked)(torch.ones(2))
    printed = capsys.readouterr().err
    assert ("2 nodes" in printed and "compiling kernels, 1 of 1" in printed) == (
        asked and not interval
    )


def test_the_options_of_the_first_release(device):
    model, x = perceptron(device), torch.randn(4, 16, device=device)
    options = {"precision": "fp16", "tf32": True, "optimization_level": 3}
    fast = torch.compile(model, backend="trt", options=options | {"freeze": True, "fallback": True})
    assert_same(fast(x), model(x), "fp16")


@pytest.mark.parametrize("option", [{"fp16": True}, {"precision": "fp61"}])
def test_unknown_option(option):
    with pytest.raises(Exception, match=r"expected .* among .* got \[?'fp"):
        compiled(lambda x: x + 1, fallback=True, **option)(torch.ones(2))


@needs_h100
def test_current_stream_and_capture_beside_triton():
    model, source = perceptron("cuda"), torch.randn(4, 16, device="cuda")
    fast, x = compiled(model), torch.zeros_like(source)
    assert_same(torch.compile(lambda x: x.exp() + 1)(source), source.exp() + 1)
    fast(x)
    torch.cuda.synchronize()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        y = fast(x.copy_(source)).clone()
    torch.cuda.synchronize()
    assert_same(y, model(source))

    fast(x)
    with torch.cuda.graph(graph, stream=stream):
        y = fast(x)
    x.normal_()
    graph.replay()
    assert_same(y, model(x))


INDEXED = {
    "embedding": (lambda x, i: nn.functional.embedding(i, x), [4, -1]),
    "gather": (lambda x, i: x.gather(0, i[None]), [4, -1]),
    "index_copy": (lambda x, i: x.index_copy(0, i, x[:2]), [4, -1]),
    "one_hot": (lambda x, i: nn.functional.one_hot(i, 4) + x[:2], [4, -1]),
    "subscript": (lambda x, i: x[i], [4, -5]),
}


@pytest.mark.parametrize("case", INDEXED)
def test_an_index_that_eager_mode_refuses(device, case):
    function, wild = INDEXED[case]
    fast, x = compiled(function), torch.randn(4, 4, device=device)
    good = torch.tensor([3, 0], device=device)

    def call_twice(indices):
        """On a GPU, a fault may show only in the next call."""
        fast(x, indices).cpu()
        fast(x, good)

    for index in wild:
        with pytest.raises((IndexError, RuntimeError)):
            function(x.cpu(), torch.tensor([0, index]))
        with pytest.raises(trt.Fault, match="out of range"):
            call_twice(torch.tensor([0, index], device=device))
        assert_same(fast(x, good), function(x, good))


@pytest.mark.parametrize("dynamic", [False, True])
def test_branches_and_loops_run_in_the_plan(device, dynamic):
    weight, table = torch.randn(8, 8, device=device), torch.randn(4, 8, device=device)

    def function(x, index):
        # The branch that is not taken would index out of range.
        x = torch.cond(index < 4, lambda y: y + table[index[None]], lambda y: y @ weight, (x,))
        steps, x = torch.while_loop(
            lambda n, y: y.abs().max() > 0.5, lambda n, y: (n + 1, y / 2), (index * 0, x)
        )
        return x * steps

    fast = compiled(function, dynamic)
    for rows, index in (3, 1), (3, 9), (5, 2):
        arguments = torch.randn(rows, 8, device=device), torch.tensor(index, device=device)
        assert_same(fast(*arguments), function(*arguments))


def test_a_singular_matrix_raises(device):
    fast = compiled(torch.linalg.inv)
    x = torch.randn(5, 4, 4, device=device) + 4 * torch.eye(4, device=device)
    assert_same(fast(x), torch.linalg.inv(x))
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        fast(x * 0)


@pytest.mark.parametrize(
    "name",
    [
        *("i0e", "i1", "i1e", "bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "ndtri"),
        *("modified_bessel_k0", "modified_bessel_k1", "scaled_modified_bessel_k1"),
    ],
)
def test_special_functions_over_their_range(device, name):
    """SciPy's, since PyTorch's own Bessel functions of the first two kinds have few digits."""
    sizes = torch.cat([torch.logspace(-30, 0, 99), torch.linspace(1, 80, 400)])
    x = torch.cat([-sizes, sizes, torch.tensor([0, torch.nan])])
    short = name.replace("scaled_modified_bessel_k1", "k1e")
    expected = getattr(scipy.special, short.rpartition("_")[2])(x.double().numpy())
    actual = compiled(getattr(torch.special, name))(x.to(device)).cpu().numpy()
    np.testing.assert_allclose(actual, expected, 3e-7, 2e-8 * name.startswith("bessel"))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("scale", "is_whole"), [(2, True), (1.5, True), (1.3, False)])
def test_a_bilinear_resize_stays_whole(device, builds, layout, scale, is_whole):
    """It cannot if its sizes are rounded, since the scale then decides the positions."""

    def resize(x):
        return nn.functional.interpolate(x, scale_factor=scale, mode="bilinear")

    x = torch.randn(2, 8, 6, 14, device=device).contiguous(memory_format=layout)
    actual, expected = compiled(resize)(x), resize(x)
    assert_same(actual, expected)
    assert any(step.kind == "Resize" for step in builds[0][0]._steps) == is_whole
    assert not is_whole or actual.stride() == expected.stride()


def test_a_resize_keeps_its_tangent(device):
    def resize(x):
        return nn.functional.interpolate(x, scale_factor=2, mode="bilinear")

    def differentiate(x, tangent):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(resize(forward_ad.make_dual(x, tangent))).tangent

    x, tangent = torch.randn(2, 1, 3, 5, 7, device=device)
    assert_same(compiled(differentiate, fallback=True)(x, tangent), resize(tangent))
