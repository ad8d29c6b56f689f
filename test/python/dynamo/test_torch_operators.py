"""Networks and operators under torch.compile, against PyTorch's eager mode."""

import numpy as np
import pytest
import scipy.special
import torch
import transformers
from torch import nn
from torch.autograd import forward_ad

import networks
import trt
from eager import assert_same, compiled
from trt._dynamo import plans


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


def test_upsampling_by_a_factor_with_dynamic_sizes(device):
    module, x = nn.Upsample(scale_factor=2), torch.randn(1, 2, 5, 8, device=device)
    assert_same(compiled(module, dynamic=True)(x), module(x))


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
