"""The Q/DQ that PT2E inserts, and matmuls of FP8, in the forms that the builder folds."""

from typing import Any

import torch
import torch.ao.quantization.fx._decomposed

from .importer import Call, converts
from .program import UnsupportedError, Value

_BYTES = (torch.int8, torch.uint8)


def _parameter(x: Value, given: Any, dtype: torch.dtype, axis: int | None) -> Value:
    """A number or a tensor, as one value or as one for each index of `axis`."""
    return x.program.value(given, dtype).reshape([] if axis is None else [x.shape[axis]])


def _quantize(
    x: Value, scale: Any, zero: Any, axis: int | None, least: int, most: int, dtype: torch.dtype
) -> Value:
    if dtype not in (*_BYTES, torch.int16, torch.uint16):
        raise UnsupportedError(f"it quantizes to {dtype}")
    codes = x.program.add(
        "QuantizeLinear",
        x.widen(),
        _parameter(x, scale, torch.float32, axis),
        _parameter(x, zero, dtype, axis),
        dtype=dtype,
        axis=axis or 0,
    )
    limits = torch.iinfo(dtype)
    return codes if (least, most) == (limits.min, limits.max) else codes.apply("Clip", least, most)


def _dequantize(x: Value, scale: Any, zero: Any, axis: int | None) -> Value:
    return x.program.add(
        "DequantizeLinear",
        x,
        _parameter(x, scale, torch.float32, axis),
        None if zero is None else _parameter(x, zero, x.dtype, axis),
        dtype=torch.float32,
        axis=axis or 0,
    )


@converts("quantized_decomposed::quantize_per_tensor")
@converts("quantized_decomposed::quantize_per_tensor.tensor")
def _quantize_tensor(call: Call, x: Value, scale: Any, zero: Any, *rest: Any) -> Value:
    return _quantize(x, scale, zero, None, *rest)


@converts("quantized_decomposed::quantize_per_channel")
def _quantize_channels(call: Call, x: Value, *rest: Any) -> Value:
    return _quantize(x, *rest)


@converts("quantized_decomposed::dequantize_per_tensor")
@converts("quantized_decomposed::dequantize_per_tensor.tensor")
def _dequantize_tensor(call: Call, x: Value, scale: Any, zero: Any, *_: Any, **__: Any) -> Value:
    return _dequantize(x, scale, zero, None)


@converts("quantized_decomposed::dequantize_per_channel")
def _dequantize_channels(
    call: Call, x: Value, scale: Value, zero: Value | None, axis: int, *_: Any, **__: Any
) -> Value:
    return _dequantize(x, scale, zero, axis)


@converts("quantized_decomposed::choose_qparams.tensor")
def _choose_parameters(
    call: Call, x: Value, least: int, most: int, epsilon: float, dtype: torch.dtype
) -> list[Value]:
    """The scale and the zero point that cover the values of `x`, and 0."""
    axes = list(range(x.rank))
    low = x.widen().reduce("ReduceMin", axes).apply("Min", 0).reshape([1])
    high = x.widen().reduce("ReduceMax", axes).apply("Max", 0).reshape([1])
    scale = ((high - low) / (most - least)).apply("Max", epsilon)
    zero = -(low / scale).apply("Round") + least
    return [scale, zero.apply("Clip", least, most)]


@converts("_scaled_mm")
def _scaled_matmul(
    call: Call,
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None = None,
    scale_result: Value | None = None,
    *_: Any,
    **__: Any,
) -> Value:
    """Each scale is one number, or one for each row of `a` or column of `b`."""
    if scale_result or call.dtype.itemsize == 1:
        raise UnsupportedError("it quantizes its result")
    operands = []
    for axis, (x, scale) in enumerate([(a, scale_a), (b, scale_b)]):
        is_single = all(size == 1 for size in scale.shape)
        each = (x.shape[0], 1) if axis == 0 else (1, x.shape[1])
        if scale.dtype != torch.float32 or not (is_single or scale.shape == each):
            raise UnsupportedError("it has scales for blocks")
        operands.append(_dequantize(x, scale, None, None if is_single else axis))
    product = call.program.add("MatMul", *operands)
    return product + bias if bias else product
