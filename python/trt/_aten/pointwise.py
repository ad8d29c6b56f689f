"""Arithmetic, comparisons and activations, with PyTorch's promotion of types."""

import math
from collections.abc import Callable
from typing import Any

import torch

from .importer import CONVERTERS, Call, converts, example, find_operator
from .program import Value, type_code

_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def _promote(call: Call, *operands: Any, dtype: torch.dtype | None = None) -> list[Value]:
    """In the type that the operator computes in. A number is not rounded to 16 bits first."""
    dtype = dtype or call.dtype
    is_narrow = dtype.is_floating_point and dtype.itemsize < 4
    if is_narrow and not all(_fits_16_bits(x, dtype) for x in operands):
        dtype = torch.float32
    values = [call.program.value(x, dtype) for x in operands]
    return [x.to(torch.uint8) for x in values] if dtype == torch.bool else values


def _fits_16_bits(x: Any, dtype: torch.dtype) -> bool:
    if isinstance(x, Value):
        return x.dtype == dtype or x.rank > 0
    # Both FP16 and BF16 hold these exactly.
    return (
        isinstance(x, int | float)
        and abs(x) <= 256
        and (math.frexp(x)[0] * 256).is_integer()
        and (x == 0 or abs(x) >= 2**-14)
    )


def _unary(names: str, formula: Callable[[Value], Value]) -> None:
    converts(names)(lambda call, x: formula(x.to(call.dtype)))


def _wide(names: str, formula: Callable[[Value], Value]) -> None:
    _unary(names, lambda x: formula(x.widen()))


def _by_name(kind: str) -> Callable[[Value], Value]:
    return lambda x: x.apply(kind)


def _on_floats(formula: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: formula(x) if x.is_float else x


def _log1p(x: Value) -> Value:
    """The factor undoes the rounding of the sum."""
    u = x + 1
    return x.where(u.equals(1) | u.equals(math.inf), u.apply("Log") * (x / (u - 1)))


def _expm1(x: Value) -> Value:
    negative = (-x.apply("Abs")).apply("Elu")
    return (-negative * x.apply("Exp")).where(x > 0, negative)


def _trunc(x: Value) -> Value:
    return x.apply("Ceil").where(x < 0, x.apply("Floor"))


def _sign_bit(x: Value) -> Value:
    if not x.is_float:
        return x.to(torch.int64) < 0
    x = x.widen()
    bits = _BITS[x.dtype.itemsize]
    return x.program.add("BitCast", x, dtype=bits, to=type_code(bits)) < 0


def _sign(x: Value) -> Value:
    return (
        x.like(1).where(x > 0, x.like(-1).where(x < 0, 0))
        if x.dtype.is_signed
        else x.to(torch.bool)
    )


_SAME_NAMES = """acos acosh asin asinh atan atanh cos cosh erf exp log mish reciprocal relu sigmoid
    sin sinh sqrt tan tanh"""
for _name in _SAME_NAMES.split():
    _unary(_name, _by_name(_name.capitalize()))
for _name in "ceil", "floor", "round":
    _unary(_name, _on_floats(_by_name(_name.capitalize())))
_unary("abs", lambda x: x.apply("Abs") if x.dtype.is_signed else x)
_unary("neg", lambda x: -x if x.dtype.is_signed else x.like(0) - x)
_unary("trunc", _on_floats(_trunc))
_unary("sign sgn", _sign)
_unary("silu", _by_name("Swish"))
_unary("hardswish", _by_name("HardSwish"))
_unary("hardsigmoid", lambda x: x.apply("HardSigmoid", alpha=1 / 6, beta=0.5))
_unary("logical_not", lambda x: ~x)
_unary("bitwise_not", lambda x: ~x if x.dtype == torch.bool else x.apply("BitwiseNot"))
_wide("rsqrt", lambda x: x.apply("Sqrt").apply("Reciprocal"))
_wide("exp2", lambda x: x.like(2).apply("Pow", x))
_wide("log2", lambda x: x.apply("Log") / math.log(2))
_wide("log10", lambda x: x.apply("Log") / math.log(10))
_wide("log1p", _log1p)
_wide("expm1", _expm1)
converts("signbit")(lambda call, x: _sign_bit(x))
converts("isnan")(lambda call, x: (x if x.is_float else x.to(torch.float32)).test("IsNaN"))
converts("isinf")(lambda call, x: (x if x.is_float else x.to(torch.float32)).test("IsInf"))


@converts("gelu")
def _gelu(call: Call, x: Value, *, approximate: str = "none") -> Value:
    return x.apply("Gelu", approximate=approximate)


@converts("leaky_relu")
def _leaky_relu(call: Call, x: Value, slope: Any = 0.01) -> Value:
    if x.dtype == torch.float64:
        return x.where(x > 0, x * slope)
    return x.apply("LeakyRelu", alpha=float(slope))


@converts("hardtanh")
def _hardtanh(call: Call, x: Value, low: Any = -1, high: Any = 1) -> Value:
    return x.apply("Clip", low, high)


@converts("clamp clamp.Tensor clamp_min clamp_min.Tensor")
def _clamp(call: Call, x: Value, low: Any = None, high: Any = None) -> Value:
    x = _promote(call, x)[0]
    x = x if low is None else x.apply("Max", low)
    return x if high is None else x.apply("Min", high)


converts("clamp_max clamp_max.Tensor")(lambda call, x, high: _clamp(call, x, None, high))


def _scaled_sum(kind: str) -> Callable[..., Value]:
    def convert(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
        a, b, factor = _promote(call, a, b, alpha)
        return a.apply(kind, b if alpha == 1 else b * factor)

    return convert


converts("add.Tensor add.Scalar")(_scaled_sum("Add"))
converts("sub.Tensor sub.Scalar")(_scaled_sum("Sub"))


def _binary(names: str, kind: str, **attributes: Any) -> None:
    def convert(call: Call, a: Any, b: Any) -> Value:
        a, b = _promote(call, a, b)
        return a.apply(kind, b, **attributes)

    converts(names)(convert)


_binary("mul.Tensor mul.Scalar", "Mul")
_binary("maximum", "Max")
_binary("minimum", "Min")
for _name in "and", "or", "xor":
    _binary(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar", f"Bitwise{_name.capitalize()}")
    converts(f"logical_{_name}")(
        lambda call, a, b, kind=_name: a.to(torch.bool).apply(kind.capitalize(), b)
    )
for _name, _short in ("left", "__lshift__"), ("right", "__rshift__"):
    _overloads = f"bitwise_{_name}_shift.Tensor bitwise_{_name}_shift.Tensor_Scalar"
    _binary(f"{_overloads} {_short}.Tensor {_short}.Scalar", "BitShift", direction=_name.upper())


@converts("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def _pow(call: Call, base: Any, exponent: Any) -> Value:
    a, b = _promote(call, base, exponent)
    if isinstance(exponent, float) and abs(exponent) == 0.5:
        root = a.widen().apply("Sqrt")
        return root if exponent > 0 else root.apply("Reciprocal")
    return a.apply("Pow", b)


def _divisor(call: Call, a: Any, b: Any) -> list[Value]:
    """As on the CPU, an integer divisor must not be 0."""
    x, y = _promote(call, a, b)
    if y.is_float or (isinstance(b, int) and b):
        return [x, y]
    return [x, y * (~y.equals(0)).check(1, 1, "an integer is divided by zero")]


def _floor_divide(a: Value, b: Value) -> Value:
    """Python's rule, under which 1 // 0.1 is 9."""
    if not a.is_float:
        return a // b
    a, b = a.widen(), b.widen()
    rest = a.apply("Mod", b, fmod=1)
    whole = (a - rest) / b
    whole = (whole - 1).where(~rest.equals(0) & (b < 0).apply("Xor", rest < 0), whole)
    return (a / b).where(b.equals(0), whole.apply("Round"))


@converts("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode prims::div")
@converts("true_divide.Tensor true_divide.Scalar")
def _divide(call: Call, a: Any, b: Any, *, rounding_mode: str | None = None) -> Value:
    a, b = _divisor(call, a, b)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    return _trunc(a / b) if rounding_mode and a.is_float else a / b


converts("floor_divide")(lambda call, a, b: _floor_divide(*_divisor(call, a, b)))


@converts("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor fmod.Tensor fmod.Scalar")
def _remainder(call: Call, a: Any, b: Any) -> Value:
    a, b = (
        call.program.value(x, call.dtype) if call.dtype.is_floating_point else x for x in (a, b)
    )
    a, b = _divisor(call, a, b)
    return a.apply("Mod", b, fmod=int("fmod" in str(call.node.target)))


@converts("atan2")
def _atan2(call: Call, y: Value, x: Value) -> Value:
    y, x = (operand.widen() for operand in _promote(call, y, x))
    rise, run = y.apply("Abs"), x.apply("Abs")
    diagonal = rise.where(rise.equals(0), math.pi / 4)
    angle = diagonal.where(rise.equals(run), (rise / run).apply("Atan"))
    angle = (angle.like(math.pi) - angle).where(_sign_bit(x), angle)
    return (-angle).where(_sign_bit(y), angle)


def _comparison(name: str, test: Callable[[Value, Value], Value]) -> None:
    def convert(call: Call, a: Value, b: Any) -> Value:
        first, second = (example(x) if isinstance(x, torch.fx.Node) else x for x in call.node.args)
        stand_ins = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
        dtype = torch.result_type(first, stand_ins.get(type(second), second))
        return test(*_promote(call, a.to(dtype), call.program.value(b, dtype), dtype=dtype))

    converts(f"{name}.Tensor {name}.Scalar")(convert)


_comparison("eq", Value.equals)
_comparison("ne", lambda a, b: ~a.equals(b))
_comparison("lt", lambda a, b: a < b)
_comparison("gt", lambda a, b: a > b)
_comparison("le", lambda a, b: a.test("LessOrEqual", b))
_comparison("ge", lambda a, b: a.test("GreaterOrEqual", b))


@converts("where.self prims::where")
def _where(call: Call, condition: Value, a: Any, b: Any) -> Value:
    return call.program.value(a, call.dtype).where(condition.to(torch.bool), b)


@converts("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(call: Call, x: Value, mask: Value, filler: Any) -> Value:
    return x.like(filler).where(mask, x)


# Some of PyTorch's decompositions call its primitives, which mean the same.
_PRIMITIVES = """abs add.Tensor atan2 ceil cos eq.Tensor erf exp expm1 floor ge.Tensor gt.Tensor
    le.Tensor log log1p lt.Tensor maximum minimum mul.Tensor ne.Tensor neg pow.Tensor_Tensor
    reciprocal round rsqrt sign signbit sin sqrt sub.Tensor tanh trunc"""
for _name in _PRIMITIVES.split():
    converts(f"prims::{_name.partition('.')[0]}")(CONVERTERS[find_operator(_name)])
