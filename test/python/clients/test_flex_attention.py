"""PyTorch's FlexAttention becomes one attention kernel, and gives what eager mode does."""

import pytest
import torch
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

import trt
from support import BOUNDS, assert_close, build

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
LENGTH, LOWEST = 200, torch.finfo(torch.float32).min


class Attention(torch.nn.Module):
    def __init__(self, kind, length=LENGTH, device="cpu"):
        super().__init__()
        torch.manual_seed(0)
        slopes, table = (torch.randn(4) / 20).to(device), torch.randn(4, 2 * length).to(device)
        document = torch.arange(length, device=device) // 70
        self.score, mask = {
            "plain": (None, None),
            "alibi": (lambda s, b, h, i, j: s + slopes[h] * (j - i), lambda b, h, i, j: i >= j),
            # The first query of each document sees no key.
            "soft cap": (
                lambda s, b, h, i, j: 5 * torch.tanh(s / 5),
                lambda b, h, i, j: (document[i] == document[j]) & (i > j),
            ),
            "half": (lambda s, b, h, i, j: s.half() + slopes[h].half(), lambda b, h, i, j: i > j),
            "finite mask": (lambda s, b, h, i, j: torch.where(i > j, s, LOWEST), None),
            "table": (lambda s, b, h, i, j: s + table[h][i - j + length], None),
            "hidden by score": (lambda s, b, h, i, j: torch.where(i > j + b, s, -torch.inf), None),
        }[kind]
        self.mask = mask and create_block_mask(mask, None, None, length, length, device=device)

    def forward(self, q, k, v):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        y = flex_attention(q, k, v, self.score, self.mask, enable_gqa=True)
        # This view needs the result to lie as the queries do.
        return y.transpose(1, 2).view(len(q), q.shape[2], -1)


def make_inputs(length=LENGTH, dtype=torch.float32):
    q, k, v = (torch.randn(2, length, heads, 64).to(dtype) for heads in (4, 2, 2))
    return q, k, v


def compiled(function, **options):
    return torch.compile(function, backend="trt", options={"fallback": False} | options)


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.mark.kernel
@pytest.mark.parametrize(
    "kind", ["plain", "alibi", "soft cap", "half", "finite mask", "table", "hidden by score"]
)
def test_exported(target, kind):
    module, inputs = Attention(kind).eval(), make_inputs(dtype=torch.half)
    inputs[0][1, 90, 2, 3] = torch.nan
    model = build(module, target, "attention", example_inputs=inputs)
    actual = model.run({name: x.numpy() for name, x in zip("qkv", inputs, strict=True)})["output"]
    expected = module(*(x.float() for x in inputs))
    assert_close(actual.astype("float32"), expected.numpy(), BOUNDS["fp16"])


@pytest.mark.kernel
def test_narrowed_by_the_builder(target):
    module, inputs = Attention("soft cap").eval(), make_inputs()
    model = build(module, target, "attention", precision="fp16", example_inputs=inputs)
    actual = model.run({name: x.numpy() for name, x in zip("qkv", inputs, strict=True)})["output"]
    assert_close(actual, module(*inputs).numpy(), BOUNDS["fp16"])


@pytest.mark.parametrize("kind", ["alibi", "soft cap", "finite mask"])
def test_compiled(device, kind):
    inputs = make_inputs()
    actual = compiled(Attention(kind, device=device), tf32=False)(*(x.to(device) for x in inputs))
    assert_close(actual.cpu().numpy(), Attention(kind)(*inputs).numpy())


def test_lengths_that_change_under_autocast(device):
    module = Attention("hidden by score")
    function = compiled(module)
    for length in 30, 50, 140:
        inputs = make_inputs(length)
        with torch.autocast(device, torch.bfloat16):
            actual = function(*(x.to(device) for x in inputs))
        assert actual.dtype == torch.bfloat16
        assert_close(actual.float().cpu().numpy(), module(*inputs).numpy(), BOUNDS["bf16"])


def test_shared_queries_in_a_branch(device):
    def attend(q, k, v):
        def run(q, k, v):
            return flex_attention(q.expand(2, -1, -1, -1), k, v).permute(1, 2, 0, 3).view(-1, 16)

        return torch.cond(q.sum() > 0, run, lambda *x: -run(*x), (q, k, v))

    inputs = torch.rand(1, 4, 10, 16), torch.randn(2, 4, 30, 16), torch.randn(2, 4, 30, 16)
    actual = compiled(attend, tf32=False)(*(x.to(device) for x in inputs))
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs).permute(1, 2, 0, 3)
    assert_close(actual.cpu().numpy(), expected.reshape(-1, 16).numpy())


def test_log_sum_exp(device):
    def attend(q, k, v):
        return flex_attention(q, k, v, return_aux=AuxRequest(lse=True))[1].lse

    q, k, v = torch.randn(3, 2, 4, 40, 16)
    actual = compiled(attend, tf32=False)(*(x.to(device) for x in (q, k, v)))
    assert_close(actual.cpu().numpy(), (q @ k.mT / 4).logsumexp(-1).numpy())


def test_gradients(device, monkeypatch):
    # PyTorch itself has no backward pass for the CPU.
    monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)

    def flex(q, k, v, slopes):
        return flex_attention(q, k, v, lambda s, b, h, i, j: s + slopes[h] * j)

    def dense(q, k, v, slopes):
        return (q @ k.mT / 4 + slopes[:, None, None] * torch.arange(40)).softmax(-1) @ v

    def differentiate(function, device):
        own = [x.to(device).requires_grad_() for x in inputs]
        with torch.enable_grad():
            return torch.autograd.grad(function(*own).square().sum(), own)

    inputs = [*(torch.randn(2, 4, 40, 16) for _ in "qkv"), torch.randn(4) / 10]
    actual = differentiate(compiled(flex, tf32=False), device)
    for gradient, expected in zip(actual, differentiate(dense, "cpu"), strict=True):
        assert_close(gradient.cpu().numpy(), expected.numpy())


@pytest.mark.parametrize("kind", ["alibi", "soft cap"])
def test_a_long_mask_is_not_stored(kind, tmp_path):
    module, inputs = Attention(kind, 2000).eval(), make_inputs(2000, torch.half)
    trt.compile(module, "sm_90", example_inputs=inputs).save(tmp_path / "plan")
    assert (tmp_path / "plan").stat().st_size < 2**20
