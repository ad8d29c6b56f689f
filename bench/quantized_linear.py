"""Linear layers with FP8 or INT4 weights, which export as quantizers write them."""

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

BLOCK = 128


def to_blocks(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The INT4 values and the scales of the blocks in each row.

    A scale has 8 significant bits. So FP16 holds the rounded weights exactly, and rounding them
    again changes nothing.
    """
    blocks = matrix.float().unflatten(1, (-1, BLOCK))
    scales = (blocks.abs().amax(2, keepdim=True) / 7).bfloat16().float()
    return (blocks / scales).round(), scales


def pack(values: Tensor) -> Tensor:
    """Two INT4 values to a byte, as ONNX Runtime's operators take them."""
    fields = (values + 8).byte()
    return fields[..., ::2] | fields[..., 1::2] << 4


class Int4Linear(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        values, scales = to_blocks(weight)
        self.values, self.scales = nn.Buffer(pack(values)), nn.Buffer(scales[..., 0].half())

    def forward(self, x: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            values = torch.stack([self.values & 15, self.values >> 4], 3).flatten(2).half() - 8
            return x @ (values * self.scales[..., None]).flatten(1).T
        sizes = {"N": len(self.values), "K": x.shape[-1], "bits": 4, "block_size": BLOCK}
        inputs, shape = (x, self.values, self.scales), (*x.shape[:-1], len(self.values))
        y = symbolic("com.microsoft::MatMulNBits", inputs, sizes, dtype=x.dtype, shape=shape)
        # A symbolic result is on the CPU.
        return y.to(x.device)


class Fp8Linear(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.scales = nn.Buffer(weight.abs().amax(1) / 440)
        self.values = nn.Buffer((weight.T / self.scales).to(torch.float8_e4m3fn).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return x @ (self.values.half() * self.scales)
        inputs = self.values, self.scales
        weight = symbolic("DequantizeLinear", inputs, dtype=x.dtype, shape=self.values.shape)
        return x @ weight.to(x.device)


FORMATS = {"fp8": Fp8Linear, "int4": Int4Linear}


def quantize(model: nn.Module, weights: str) -> None:
    """Replaces each linear layer, none of which may have a bias."""
    for name, layer in [*model.named_modules()]:
        if isinstance(layer, nn.Linear):
            model.set_submodule(name, FORMATS[weights](layer.weight))
