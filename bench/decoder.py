"""One token of a decoder with Llama-3.2-1B's sizes, over a cache of 1024 slots."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, KV_HEADS, HEAD_SIZE, HIDDEN = 2048, 32, 8, 64, 8192
LAYERS, VOCABULARY, SLOTS = 16, 128256, 1024

# `Tensor.index_copy` or its in-place form.
CacheWrite = Callable[[Tensor, int, Tensor, Tensor], Tensor]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.mlp_norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.qkv = nn.Linear(WIDTH, WIDTH + 2 * KV_HEADS * HEAD_SIZE, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.gate_up = nn.Linear(WIDTH, 2 * HIDDEN, bias=False)
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(
        self,
        x: Tensor,
        keys: Tensor,
        values: Tensor,
        position: Tensor,
        cos: Tensor,
        sin: Tensor,
        mask: Tensor,
        write: CacheWrite,
    ) -> tuple[Tensor, Tensor, Tensor]:
        def rotate(t: Tensor) -> Tensor:
            half = HEAD_SIZE // 2
            return t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin

        qkv = self.qkv(self.attention_norm(x)).view(1, 1, -1, HEAD_SIZE).transpose(1, 2)
        q, k, v = qkv.split([HEADS, KV_HEADS, KV_HEADS], 1)
        keys, values = write(keys, 2, position, rotate(k)), write(values, 2, position, v)
        a = functional.scaled_dot_product_attention(rotate(q), keys, values, mask, enable_gqa=True)
        x = x + self.out(a.transpose(1, 2).reshape(1, 1, -1))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up), keys, values


class Decoder(nn.Module):
    """(token, position) -> logits, updating its own caches."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        for i in range(2 * LAYERS):
            self.register_buffer(f"cache{i}", torch.randn(1, KV_HEADS, SLOTS, HEAD_SIZE))
        frequencies = 5e5 ** (-torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
        angle = torch.arange(SLOTS)[:, None] * frequencies.repeat(2)
        self.register_buffer("cos", angle.cos())
        self.register_buffer("sin", angle.sin())

    def caches(self) -> list[Tensor]:
        return [getattr(self, f"cache{i}") for i in range(2 * LAYERS)]

    def step(
        self, token: Tensor, position: Tensor, caches: Sequence[Tensor], write: CacheWrite
    ) -> tuple[Tensor, ...]:
        x, updated = self.embed(token), []
        mask = (torch.arange(SLOTS, device=position.device) <= position).view(1, 1, 1, -1)
        for layer, keys, values in zip(self.layers, caches[::2], caches[1::2], strict=True):
            cos, sin = self.cos[position], self.sin[position]
            x, keys, values = layer(x, keys, values, position, cos, sin, mask, write)
            updated += [keys, values]
        return functional.linear(self.norm(x), self.embed.weight), *updated

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        return self.step(token, position, self.caches(), Tensor.index_copy_)[0]


class DecoderWithCaches(nn.Module):
    """The decoder as ONNX can hold it: (token, position, *caches) -> (logits, *caches)."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, token: Tensor, position: Tensor, *caches: Tensor) -> tuple[Tensor, ...]:
        return self.decoder.step(token, position, caches, Tensor.index_copy)
