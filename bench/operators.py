"""The sweep's cases: single operators and common pairs, at shapes that no network was tuned for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision import ops

Shape = tuple[int, ...]


@dataclass
class Operator:
    # A function of the inputs, or with `partial` the class of a module that has weights.
    code: Callable[..., Any]
    # A shape stands for normal values.
    inputs: tuple[Shape | Callable[[], Tensor], ...]

    def make(self) -> tuple[nn.Module, list[Tensor]]:
        torch.manual_seed(0)
        code = self.code() if isinstance(self.code, partial) else self.code
        return _Module(code).eval(), [x() if callable(x) else torch.randn(x) for x in self.inputs]


class _Module(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        result = self.function(*inputs)
        return result[0] if isinstance(result, tuple) else result


OPERATORS: dict[str, Operator] = {}


def add(name: str, code: Callable[..., Any], *inputs: Shape | Callable[[], Tensor]) -> None:
    shapes = ["x".join(map(str, x)) for x in inputs if isinstance(x, tuple)]
    OPERATORS["-".join([name, *shapes[:2]])] = Operator(code, inputs)


def indices(limit: int, *shape: int) -> Callable[[], Tensor]:
    return lambda: torch.randint(limit, shape)


def chain(*layers: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
    return partial(lambda: nn.Sequential(*(layer() for layer in layers)))


def boxes(count: int, side: int) -> Callable[[], Tensor]:
    def make() -> Tensor:
        corners = (torch.rand(count, 2, 2) * side).round().sort(1).values.flatten(1)
        return F.pad(corners, (1, 0))

    return make


def _reductions() -> None:
    for rows, columns in (1, 5000011), (7, 300007), (3001, 3001), (300007, 33), (1000003, 3):
        shape = rows, columns
        add("sum-rows", lambda x: x.mean(1), shape)
        add("softmax-rows", lambda x: (4 * x).softmax(1), shape)
        add("argmax-rows", lambda x: x.argmax(1), shape)
        add("cumsum-rows", lambda x: (x / 16).cumsum(1), shape)
        if rows > 1:
            add("max-columns", lambda x: x.amax(0), shape)
            add("softmax-columns", lambda x: (4 * x).softmax(0), shape)
    add("cumsum-columns", lambda x: x.cumsum(0), (3001, 3001))
    add("cumsum-middle", lambda x: x.cumsum(1), (3, 1201, 77))
    add("mean-outer", lambda x: x.mean((0, 2, 3)), (17, 37, 111, 113))
    add("mean-pixels", lambda x: x.mean((2, 3)), (3, 1283, 7, 7))
    add("softmax-channels", lambda x: x.softmax(1), (2, 21, 513, 513))
    add("argmax-channels", lambda x: x.argmax(1), (1, 150, 512, 512))
    add("log_softmax", lambda x: x.log_softmax(-1), (61, 50257))
    add("variance", lambda x: x.var(-1), (1201, 4099))
    add("l2-normalize", lambda x: F.normalize(x, dim=1), (1, 256, 121, 161))
    for shape in (50021, 33), (1501, 1283), (5, 200003):
        add("layer_norm", partial(nn.LayerNorm, shape[1]), shape)
    add("group_norm", partial(nn.GroupNorm, 32, 96), (3, 96, 97, 131))
    add("group_norm", partial(nn.GroupNorm, 1, 17), (1, 17, 160001))
    add("instance_norm", partial(nn.InstanceNorm2d, 3), (1, 3, 1081, 1921))
    add("batch_norm", partial(nn.BatchNorm2d, 37), (5, 37, 111, 113))
    for shape, k in ((1, 151936), 50), ((4099, 65), 8), ((3, 672000), 300), ((33, 3001), 1000):
        add(f"top{k}", lambda x, k=k: x.topk(k).values, shape)
    for shape in (1, 300007), (1001, 1001):
        add("sort", lambda x: x.sort().values, shape)


def _movements() -> None:
    add("transpose", lambda x: x.T.contiguous(), (3001, 4099))
    add("transpose", lambda x: x.T.contiguous(), (1000003, 3))
    add("to-channels-last", lambda x: x.permute(0, 2, 3, 1).contiguous(), (3, 37, 211, 223))
    add("to-channels-first", lambda x: x.permute(0, 3, 1, 2).contiguous(), (3, 211, 223, 37))
    add("reverse-axes", lambda x: x.permute(4, 3, 2, 1, 0).contiguous(), (17, 19, 23, 29, 31))
    add("pixel_shuffle", lambda x: F.pixel_shuffle(x, 3), (1, 27, 361, 641))
    add("pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 2), (3, 3, 722, 1282))
    add("concat", lambda x, y: torch.cat([x, y, x], 1), (100003, 33), (100003, 1))
    add("concat-many", lambda x: torch.cat([x * i for i in range(1, 41)], 1), (30011, 7))
    add("stack", lambda x, y: torch.stack([x, y], -1), (2003, 2003), (2003, 2003))
    add("slice-strided", lambda x: x[..., 1::2, ::3].contiguous(), (5, 7, 701, 703))
    add("roll", lambda x: x.roll((3, 3), (1, 2)), (9, 57, 57, 97))
    add("flip", lambda x: x.flip(-1), (3001, 3001))
    add("tile", lambda x: x.repeat(1, 7, 5), (3, 301, 303))
    add("tril", lambda x: x.tril(), (3, 2003, 2003))
    for mode in "constant", "reflect", "replicate":
        add(f"pad-{mode}", lambda x, mode=mode: F.pad(x, (3, 3, 3, 3), mode), (3, 19, 301, 303))
    add("unfold", lambda x: F.unfold(x, 3, padding=1), (2, 33, 97, 101))
    add("fold", lambda x: F.fold(x, (97, 101), 3, padding=1), (2, 297, 9797))
    add("embedding", lambda x, i: x[i], (50021, 257), indices(50021, 30011))
    add("take-columns", lambda x, i: x[:, i], (1001, 3001), indices(3001, 2003))
    add("gather", lambda x, i: x.gather(1, i), (1001, 3001), indices(3001, 1001, 2003))
    add("one_hot", lambda i: F.one_hot(i, 1001).half(), indices(1001, 5003))
    add(
        "scatter_add",
        lambda x, y, i: x.scatter_add(0, i[:, None].expand_as(y), y),
        (5003, 65),
        (50021, 65),
        indices(5003, 50021),
    )
    add("broadcast", lambda x, y: x * y, (301, 1, 303), (1, 107, 303))
    add("where", lambda x, y: torch.where(x > y, x.sin(), y), (3001, 3001), (3001, 1))
    add("gelu", F.gelu, (3001, 3001))
    add("mish", F.mish, (3001, 3001))
    add("pow", lambda x, y: x.abs() ** y.sigmoid(), (2003, 2003), (2003, 2003))


def _sampling() -> None:
    image = 2, 19, 131, 173
    for mode in "nearest", "bilinear", "bicubic":
        add(f"up-{mode}", lambda x, mode=mode: F.interpolate(x, (401, 499), mode=mode), image)
    add(
        "down-antialias",
        lambda x: F.interpolate(x, (224, 224), mode="bilinear", antialias=True),
        (3, 3, 1081, 1921),
    )
    add(
        "up-trilinear",
        lambda x: F.interpolate(x, scale_factor=2, mode="trilinear"),
        (1, 7, 41, 43, 47),
    )
    add(
        "grid_sample",
        lambda x, g: F.grid_sample(x, g / 2, align_corners=True),
        image,
        (2, 201, 203, 2),
    )
    add("max_pool", lambda x: F.max_pool2d(x, 3, 2, 1), (5, 67, 213, 215))
    add("max_pool-13", lambda x: F.max_pool2d(x, 13, 1, 6), (3, 259, 41, 43))
    add("max_pool3d", lambda x: F.max_pool3d(x, 3, 2, 1), (2, 33, 17, 113, 113))
    add("avg_pool-wide", lambda x: F.avg_pool1d(x, 401, 160), (3, 5, 160001))
    add("avg_pool-31", lambda x: F.avg_pool2d(x, 31, 31), (1, 515, 93, 93))
    add("local_response_norm", lambda x: F.local_response_norm(x, 5), (9, 96, 55, 55))
    for ratio in 0, 2:
        add(
            f"roi_align-ratio{ratio}",
            lambda x, b, ratio=ratio: ops.roi_align(x, b, 7, 0.25, ratio, aligned=True),
            (1, 256, 200, 200),
            boxes(300, 800),
        )


def _contractions() -> None:
    for m, k, n in (
        (1, 4099, 4099),
        (17, 1001, 30011),
        (3001, 3001, 3001),
        (100003, 33, 35),
        (33, 100003, 35),
        (100003, 257, 1),
        (2003, 3, 2003),
    ):
        add(f"linear{n}", partial(nn.Linear, k, n), (m, k))
        add("matmul", lambda x, y: x @ y / 16, (m, k), (k, n))
    add("matmul-transposed", lambda x, y: x.T @ y / 16, (4099, 1001), (4099, 1003))
    add("bmm", torch.bmm, (30011, 4, 4), (30011, 4, 4))
    add("bmm", torch.bmm, (3001, 49, 33), (3001, 33, 49))
    add("bmm", torch.bmm, (1001, 1, 1001), (1001, 1001, 33))
    add(
        "einsum",
        lambda x, y: torch.einsum("bqc,bchw->bqhw", x, y),
        (1, 100, 256),
        (1, 256, 131, 133),
    )
    add("cdist", lambda x, y: (x[:, None] - y).square().sum(-1), (2003, 3), (2003, 3))

    def conv(
        name: str, kind: Callable[..., nn.Module], shape: Shape, *args: Any, **options: Any
    ) -> None:
        add(name, partial(kind, shape[1], *args, **options), shape)

    conv("conv3x3", nn.Conv2d, (3, 37, 111, 113), 41, 3, padding=1)
    conv("conv3x3-to-3", nn.Conv2d, (1, 64, 541, 961), 3, 3, padding=1)
    conv("conv9x9", nn.Conv2d, (1, 1, 541, 961), 64, 9, padding=4)
    conv("conv1x1", nn.Conv2d, (1, 2051, 7, 9), 1001, 1)
    conv("conv-dilated", nn.Conv2d, (1, 1024, 65, 65), 256, 3, padding=36, dilation=36)
    conv("conv-patches", nn.Conv2d, (3, 3, 518, 518), 384, 14, 14)
    conv("conv-grouped", nn.Conv2d, (9, 168, 57, 57), 168, 3, padding=1, groups=7)
    conv("conv1x7", nn.Conv2d, (9, 160, 17, 17), 192, (1, 7), padding=(0, 3))
    conv("depthwise3x3", nn.Conv2d, (5, 97, 111, 113), 97, 3, padding=1, groups=97)
    conv("depthwise31x31", nn.Conv2d, (3, 128, 56, 56), 128, 31, padding=15, groups=128)
    conv("depthwise1d", nn.Conv1d, (3, 1537, 1001), 1537, 4, padding=3, groups=1537)
    conv("conv1d-wide", nn.Conv1d, (1, 1, 160001), 514, 512, 160)
    conv("conv1d-dilated", nn.Conv1d, (1, 32, 120001), 32, 11, padding=25, dilation=5)
    conv("conv1d-grouped", nn.Conv1d, (1, 768, 499), 768, 128, padding=64, groups=16)
    conv("conv3d", nn.Conv3d, (1, 17, 33, 65, 67), 33, 3, padding=1)
    conv("deconv4x4", nn.ConvTranspose2d, (3, 129, 65, 67), 65, 4, 2, 1)
    conv("deconv1d", nn.ConvTranspose1d, (1, 256, 3001), 128, 16, 8, 4)
    conv("deconv-depthwise", nn.ConvTranspose2d, (1, 64, 65, 67), 64, 8, 4, 2, groups=64)
    add("lstm", partial(nn.LSTM, 257, 129, bidirectional=True), (101, 3, 257))
    add("gru", partial(nn.GRU, 65, 257), (301, 1, 65))


def _attention() -> None:
    attend = F.scaled_dot_product_attention
    for queries, keys in (
        ((3, 5, 1001, 40), (3, 5, 1001, 40)),
        ((2, 8, 4099, 72), (2, 8, 77, 72)),
        ((1, 1, 4099, 512), (1, 1, 4099, 512)),
        ((1, 3, 1001, 320), (1, 3, 1001, 320)),
        ((3, 7, 1, 128), (3, 7, 30011, 128)),
        ((3001, 3, 17, 32), (3001, 3, 17, 32)),
    ):
        add("attention", attend, queries, keys, keys)
    # The exporter would round this head's own scale by more than a result may err.
    add("attention", lambda *qkv: attend(*qkv, scale=0.25), *3 * [(1, 4, 2003, 12)])
    shape = 3, 7, 1501, 64
    add("attention-causal", lambda q, k, v: attend(q, k, v, is_causal=True), shape, shape, shape)
    add("attention-biased", attend, shape, shape, shape, (7, 1501, 1501))
    add(
        "attention-padded",
        lambda q, k, v, n: attend(q, k, v, torch.arange(1501, device=q.device) <= n),
        *(shape, shape, shape, indices(1501, 3, 1, 1, 1)),
    )


def _pairs() -> None:
    def conv(inputs: int, outputs: int, size: int = 3, **options: Any) -> Callable[[], nn.Module]:
        return partial(nn.Conv2d, inputs, outputs, size, padding=size // 2, **options)

    image = 3, 40, 111, 113
    add("conv-group_norm", chain(conv(40, 40), partial(nn.GroupNorm, 8, 40), nn.SiLU), image)
    add("conv-instance_norm", chain(conv(40, 40), partial(nn.InstanceNorm2d, 40), nn.ReLU), image)
    add("conv-max_pool", chain(conv(40, 72), nn.ReLU, partial(nn.MaxPool2d, 2)), image)
    add("conv-mean", chain(conv(40, 72, 1), partial(nn.AdaptiveAvgPool2d, 1)), image)
    add("conv-softmax", chain(conv(40, 21, 1), partial(nn.Softmax, 1)), image)
    add("conv-pixel_shuffle", chain(conv(40, 48), partial(nn.PixelShuffle, 4)), image)
    add("reflect-conv", chain(conv(40, 40, padding_mode="reflect")), image)
    add("up-conv", chain(partial(nn.Upsample, None, 2, "bilinear"), conv(40, 24)), image)
    add("separable", chain(conv(40, 40, 5, groups=40), nn.Hardswish, conv(40, 72, 1)), image)
    add(
        "linear-softmax", chain(partial(nn.Linear, 257, 6625), partial(nn.Softmax, -1)), (1001, 257)
    )
    add("norm-linear", chain(partial(nn.LayerNorm, 97), partial(nn.Linear, 97, 291)), (30011, 97))
    add("linear-glu", chain(partial(nn.Linear, 513, 2050), nn.GLU), (3001, 513))
    add("matmul-top10", lambda x, y: (x @ y.T).topk(10).values, (3, 384), (100003, 384))
    add("transpose-softmax", lambda x: x.transpose(1, 2).softmax(-1), (7, 1001, 1003))


for _family in _reductions, _movements, _sampling, _contractions, _attention, _pairs:
    _family()
