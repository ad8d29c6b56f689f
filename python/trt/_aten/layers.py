"""Contractions, attention, normalizations and pools, which stay whole."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._sympy.functions import FloorDiv

from .importer import CONVERTERS, Call, converts
from .program import Shape, UnsupportedError, Value
from .symbols import to_size
from .views import pad

aten = torch.ops.aten


def _contraction(call: Call, kind: str, *operands: Value | None, **attributes: Any) -> Value:
    return call.program.add(kind, *operands, is_exact="matmul" in call.rules.exact, **attributes)


@converts("bmm mv dot _int_mm")
def _matmul(call: Call, a: Value, b: Value) -> Value:
    dtype = call.dtype if a.is_float or call.dtype.itemsize >= 4 else torch.int32
    return _contraction(call, "MatMul", a.to(dtype), b.to(dtype))


@converts("baddbmm addmv")
def _addmm(call: Call, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1) -> Value:
    product = _matmul(call, a, b)
    product = product if alpha == 1 else product.widen() * alpha
    if beta == 0:
        return product
    return product + bias if beta == 1 else product.widen() + bias.widen() * beta


def _unflatten(call: Call, position: int, rows: Value) -> Value:
    """PyTorch flattens a linear layer's batch. The views around it would hide what can fuse."""
    whole = call.look_through(position, aten.view.default, aten._unsafe_view.default)
    return whole if whole and whole.rank > 2 and whole.shape[-1] == rows.shape[-1] != 0 else rows


@converts("mm")
def _linear(call: Call, a: Value, b: Value) -> Value:
    return _matmul(call, _unflatten(call, 0, a), b).reshape(call.shape)


@converts("addmm")
def _biased_linear(call: Call, bias: Value, a: Value, b: Value, **factors: Any) -> Value:
    a = _unflatten(call, 1, a) if bias.rank < 2 else a
    return _addmm(call, bias, a, b, **factors).to(call.dtype).reshape(call.shape)


@converts("_grouped_mm")
def _grouped_matmul(
    call: Call, x: Value, weights: Value, ends: Value | None = None, bias: Any = None, *_: Any
) -> Value:
    """The rows from each of `ends` to the next share a matrix. Any after the last give 0."""
    if (x.rank, weights.rank) != (2, 3) or bias or not ends:
        raise UnsupportedError("it has a bias, or groups along another axis than the rows")
    rows, last = call.program.iota(x.shape[0]).reshape([x.shape[0], 1]), weights.shape[0] - 1
    group = (~(rows < ends.to(torch.int64))).to(torch.int64).reduce("ReduceSum", [1])
    y = _contraction(call, "trt.GroupedMatMul", x, weights, group.apply("Min", last))
    return y.where(~(group > last), 0)


# Transformers' stand-in for the types that PyTorch does not trace that operator in.
CONVERTERS["transformers.grouped_mm_fallback.default"] = _grouped_matmul


def _per_axis(values: Sequence[Any], rank: int) -> list[Any]:
    return list(values) * rank if len(values) == 1 else list(values)


@converts("convolution")
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Value:
    rank = weight.rank - 2
    if not x.is_float or 0 in weight.shape:
        raise UnsupportedError("it convolves integers, or no channels")
    extra = {"output_padding": _per_axis(output_padding, rank)} if transposed else {}
    return call.program.add(
        "ConvTranspose" if transposed else "Conv",
        x,
        weight,
        bias,
        strides=_per_axis(stride, rank),
        pads=_per_axis(padding, rank) * 2,
        dilations=_per_axis(dilation, rank),
        group=groups,
        **extra,
    )


@converts("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu")
@converts("_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention")
@converts("_scaled_dot_product_cudnn_attention")
def _attention(call: Call, q: Value, k: Value, v: Value, *args: Any, **kwargs: Any) -> Any:
    names = [argument.name for argument in call.node.target._schema.arguments[3:]]
    given = dict(zip(names, args, strict=False)) | kwargs
    if given.get("dropout_p"):
        raise UnsupportedError("it draws random numbers")
    if {q.rank, k.rank, v.rank} != {4}:
        raise UnsupportedError("its tensors do not have four axes")
    width, mask = q.shape[3], given.get("attn_mask") or given.get("attn_bias")
    # The compiler keeps scores in FP32 only if heads have fixed sizes.
    if not all(isinstance(n, int) for n in (width, v.shape[3])):
        q, k, v = q.widen(), k.widen(), v.widen()
    if mask:
        mask = mask.expand([*mask.shape[:-1], k.shape[2]])
    scale = given.get("scale")
    if scale is None:
        scale = width**-0.5 if isinstance(width, int) else None
    elif not isinstance(scale, int | float):
        q, scale = (q.widen() * scale).to(q.dtype), 1
    options = {"is_causal": int(given.get("is_causal", False)), "trt_keeps_nan": 1} | (
        {} if scale is None else {"scale": float(scale)}
    )
    result = _contraction(call, "Attention", q, k, v, mask, **options)
    return result if len(call.node.target._schema.returns) == 1 else [result]


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    if any(parameter and parameter.dtype != x.dtype for parameter in (weight, bias)):
        x = x.widen()
    x = x * weight if weight else x
    return x + bias if bias else x


def _fill_affine(
    x: Value, weight: Value | None, bias: Value | None, shape: Shape
) -> tuple[Value, Value]:
    """For operators that need both: one that is left out changes nothing."""
    return weight or x.program.full(shape, 1, x.dtype), bias or x.program.full(shape, 0, x.dtype)


def _normalize(x: Value, axis: int, epsilon: float) -> list[Value]:
    """The result, the mean and the reciprocal of the deviation."""
    types = [x.dtype, torch.float32, torch.float32]
    return x.program.add_all(
        "LayerNormalization", types, x, x.like(1), axis=axis, epsilon=float(epsilon)
    )


@converts("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, shape: Any, weight: Value | None, bias: Value | None, epsilon: float
) -> list[Value]:
    y, *statistics = _normalize(x, -len(shape), epsilon)
    return [_affine(y, weight, bias), *([] if x.dtype == torch.float64 else statistics)]


@converts("native_group_norm")
def _group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Any,
    channels: Any,
    area: Any,
    groups: int,
    epsilon: float,
) -> list[Value]:
    weight, bias = _fill_affine(x, weight, bias, [channels])
    wide = x if weight.dtype == x.dtype else x.widen()
    y = wide.apply("GroupNormalization", weight, bias, num_groups=groups, epsilon=float(epsilon))
    _, *statistics = _normalize(
        x.reshape([batch, groups, to_size(FloorDiv(channels, groups) * area)]), -1, epsilon
    )
    return [y, *(s.reshape([batch, groups]) for s in statistics if x.dtype != torch.float64)]


@converts("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    weight, bias = _fill_affine(x, weight, bias, mean.shape)
    return [
        call.program.add(
            "BatchNormalization", x, weight, bias, mean, variance, epsilon=float(epsilon)
        )
    ]


@converts("_native_batch_norm_legit.no_stats")
def _batch_norm_by_own_statistics(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Value]:
    """An instance normalization comes as this, with a batch of 1."""
    channels = [x.shape[1]] + [1] * (x.rank - 2)
    if x.shape[0] == 1 and x.rank > 2:
        y, *statistics = _normalize(x, 2, epsilon)
    else:
        swapped = [1, 0, *range(2, x.rank)]
        y, *statistics = _normalize(x.permute(swapped), 1, epsilon)
        y = y.permute(swapped)
    y = _affine(y, weight and weight.reshape(channels), bias and bias.reshape(channels))
    return [y, *(s.reshape(channels[:1]) for s in statistics if x.dtype != torch.float64)]


def _window(rank: int, kernel: Any, stride: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    return {
        "kernel_shape": _per_axis(kernel, rank),
        "strides": _per_axis(stride or kernel, rank),
        "pads": _per_axis(padding, rank) * 2,
        "ceil_mode": int(ceil_mode),
    }


def _batched(call: Call, x: Value) -> tuple[Value, int]:
    """`x` with a batch axis, and the number of axes that the operator pools."""
    rank = 3 if "3d" in str(call.node.target) else 2
    return x.reshape([1] * (rank + 2 - x.rank) + list(x.shape)), rank


@converts("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    call: Call,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil_mode: bool = False,
) -> list[Value]:
    x, rank = _batched(call, x)
    window = _window(rank, kernel, stride, padding, ceil_mode) | {
        "dilations": _per_axis(dilation, rank)
    }
    values, indices = call.program.add_all("MaxPool", [x.dtype, torch.int64], x, **window)
    return [values.reshape(call.shape), (indices % math.prod(x.shape[2:])).reshape(call.shape)]


@converts("avg_pool2d avg_pool3d")
def _average_pool(
    call: Call,
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Value:
    if not x.is_float:
        raise UnsupportedError("it averages integers")
    x, rank = _batched(call, x)
    window = _window(rank, kernel, stride, padding, ceil_mode)
    if divisor is None:
        return x.apply("AveragePool", count_include_pad=int(count_include_pad), **window).reshape(
            call.shape
        )
    # With all of the padding spelled out, each mean is the sum over one and the same count.
    amounts = []
    for axis in range(-1, -rank - 1, -1):
        reach = (call.shape[axis] - 1) * window["strides"][axis] + window["kernel_shape"][axis]
        amounts += [window["pads"][axis], reach - window["pads"][axis] - x.shape[axis]]
    means = pad(x.widen(), amounts).apply(
        "AveragePool", **_window(rank, kernel, stride, (0,), False)
    )
    return (means * (math.prod(window["kernel_shape"]) / divisor)).reshape(call.shape)


@converts("grid_sampler_2d grid_sampler_3d")
def _grid_sample(
    call: Call, x: Value, grid: Value, mode: int, padding: int, align_corners: bool
) -> Value:
    if (mode, padding) == (1, 2):
        raise UnsupportedError("it rounds a coordinate after reflecting it")
    return x.apply(
        "GridSample",
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=int(align_corners),
    )
