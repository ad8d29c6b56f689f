"""Special functions, from their series in FP64."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .formulas import decomposes
from .importer import Converter


def _in_fp64(names: str) -> Callable[[Converter], Converter]:
    """For a formula that loses some digits, and so serves only narrower types."""

    def register(formula: Converter) -> Converter:
        def decompose(*operands: Any) -> Any:
            dtype = torch.result_type(operands[0], operands[-1])
            if dtype == torch.float64:
                return NotImplemented
            like = next(x for x in operands if torch.is_tensor(x))
            tensors = (
                x if torch.is_tensor(x) else like.new_full((), x, dtype=torch.float64)
                for x in operands
            )
            result = formula(*(x.double() for x in tensors))
            return result.to(dtype if dtype.is_floating_point else torch.get_default_dtype())

        decomposes(names)(decompose)
        return formula

    return register


_in_fp64("hypot")(lambda a, b: torch.where(a.isinf() | b.isinf(), math.inf, (a * a + b * b).sqrt()))


def _scaled_tail(x: Tensor) -> Tensor:
    """`erfcx` from 4 on, by its continued fraction."""
    fraction = x
    for k in range(12, 0, -1):
        fraction = x + k / 2 / fraction
    return 1 / math.sqrt(math.pi) / fraction


_in_fp64("erfc")(lambda x: torch.where(x < 4, 1 - x.erf(), _scaled_tail(x) * (-x * x).exp()))


@_in_fp64("special_erfcx")
def _erfcx(x: Tensor) -> Tensor:
    return torch.where(x < 4, (1 - x.erf()) * (x * x).exp(), _scaled_tail(x))


@_in_fp64("erfinv")
def _erfinv(y: Tensor) -> Tensor:
    """Winitzki's estimate, which three of Halley's steps refine."""
    log = torch.log1p(-y * y)
    middle = 2 / (math.pi * 0.147) + log / 2
    x = y.sign() * ((middle * middle - log / 0.147).sqrt() - middle).clamp(min=0).sqrt()
    for _ in range(3):
        step = (x.erf() - y) * (x * x).exp() * (math.sqrt(math.pi) / 2)
        x = x - step / (1 + x * step)
    return torch.where(y.abs() == 1, y * math.inf, x)


_SHIFT = 8


@_in_fp64("lgamma")
def _lgamma(x: Tensor) -> Tensor:
    """Stirling's series, after a reflection and a shift that make the argument large."""
    y = torch.where(x < 0.5, 1 - x, x)
    z, w = y + _SHIFT, (y + _SHIFT) ** -2
    series = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w / 1188)))) / z
    shifted = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series
    result = shifted - sum((y + k).log() for k in range(_SHIFT))
    sine = (math.pi * (x - x.round())).sin().abs()
    result = torch.where(x < 0.5, (math.pi / sine).log() - result, result)
    return torch.where(x.isinf(), math.inf, torch.where((x == 1) | (x == 2), 0, result))


@_in_fp64("digamma")
def _digamma(x: Tensor) -> Tensor:
    y = torch.where(x < 0, 1 - x, x)
    z, w = y + _SHIFT, (y + _SHIFT) ** -2
    series = w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))
    result = z.log() - 0.5 / z - series - sum(1 / (y + k) for k in range(_SHIFT))
    reflected = result - math.pi / (math.pi * (x - x.round())).tan()
    return torch.where(x < 0, torch.where(x == x.round(), math.nan, reflected), result)


def _evaluate(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """A polynomial, whose constant term comes first."""
    result = torch.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


@_in_fp64("special_ndtri")
def _ndtri(p: Tensor) -> Tensor:
    """An estimate for the tail, which Newton's method refines on the logarithm of the tail."""
    log = torch.minimum(p, 1 - p).log()
    x = (-log - (-2 * log).clamp(min=1).log() / 2 - math.log(2)).clamp(min=0).sqrt()
    for _ in range(5):
        scaled = _erfcx(x)
        x = x + ((scaled / 2).log() - x * x - log) * scaled * (math.sqrt(math.pi) / 2)
    return torch.where(log == -math.inf, math.inf, x) * math.sqrt(2) * (p - 0.5).sign()


def _hurwitz(s: Any, q: Tensor) -> Tensor:
    """Euler and Maclaurin's formula, for a positive `q`."""
    z = q + _SHIFT
    term, tail = s / z, z / (s - 1) + 0.5
    for k, factor in enumerate([12, -720, 30240, -1209600, 47900160]):
        tail = tail + term / factor
        term = term * (s + 2 * k + 1) * (s + 2 * k + 2) / (z * z)
    return torch.where(q == math.inf, 0, sum((q + k) ** -s for k in range(_SHIFT)) + tail * z**-s)


@_in_fp64("special_zeta special_zeta.self_scalar special_zeta.other_scalar")
def _zeta(s: Tensor, q: Tensor) -> Tensor:
    """The terms below 0 are the difference of two series."""
    part = torch.where(q > 0, q, q - q.floor())
    below = (_hurwitz(s, 1 - part) - _hurwitz(s, 1 - q)) * (1 - s % 2 * 2)
    below = torch.where(part == 0, math.inf, torch.where(s == s.floor(), below, math.nan))
    result = _hurwitz(s, part) + torch.where(q > 0, 0, below)
    return torch.where(s == 1, math.inf, torch.where(s < 1, math.nan, result))


@decomposes("polygamma")
def _polygamma(n: int, x: Tensor) -> Any:
    if n == 0:
        return x.digamma()
    # At the poles of order 2, eager mode gives whatever its sine rounds to.
    if n == 1 and not x.is_floating_point():
        return NotImplemented
    wide = x.float() if x.is_floating_point() and x.dtype.itemsize < 4 else x
    result = torch.special.zeta(n + 1.0, wide) * ((-1.0) ** (n + 1) * math.factorial(n))
    return result.to(x.dtype) if x.is_floating_point() else result


def _chebyshev(weight: Callable[[Tensor], Any], x: Tensor, n: Tensor) -> Tensor:
    """Each kind is `U(n) + weight(x) * U(n - 1)`, where `U` is the second kind."""
    n, size = n.trunc(), x.abs()

    def second_kind(count: Tensor) -> Tensor:
        angle, growth = size.acos(), size.acosh()
        outside = torch.where(size == 1, count, (count * growth).sinh() / growth.sinh())
        value = torch.where(size < 1, (count * angle).sin() / angle.sin(), outside)
        return torch.where((x < 0) & (count % 2 == 0), -value, value)

    result = second_kind(n + 1) + weight(x) * second_kind(n)
    return torch.where(n < 0, 0, torch.where(n == 0, 1, result))


def _add_chebyshev(kind: str, weight: Callable[[Tensor], Any]) -> None:
    def name(prefix: str) -> str:
        stem = f"special_{prefix}chebyshev_polynomial_{kind}"
        return f"{stem} {stem}.x_scalar {stem}.n_scalar"

    _in_fp64(name(""))(partial(_chebyshev, weight))
    _in_fp64(name("shifted_"))(lambda x, n: _chebyshev(weight, 2 * x - 1, n))


_add_chebyshev("t", lambda x: -x)
_add_chebyshev("u", lambda x: 0)
_add_chebyshev("v", lambda x: -1)
_add_chebyshev("w", lambda x: 1)

# Bessel functions of the orders 0 and 1 take their power series up to here, and then Hankel's.
_LARGE, _TERMS, _HANKEL_TERMS = 9, 24, 14
_EULER = 0.5772156649015329


def _power_series(order: int, sign: int, x: Tensor, with_digammas: bool = False) -> Tensor:
    """Of I for a positive `sign`, and else of J. K and Y also need that `with_digammas`."""

    def digamma(k: int) -> float:
        return sum(1 / j for j in range(1, k)) - _EULER

    coefficients = [
        (digamma(k + 1) + digamma(k + order + 1) if with_digammas else 1)
        / (math.factorial(k) * math.factorial(k + order))
        for k in range(_TERMS)
    ]
    return _evaluate(coefficients, x * x * (sign / 4)) * (x / 2 if order else 1)


def _hankel(order: int) -> list[float]:
    steps = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _HANKEL_TERMS)]
    return [math.prod(steps[:k]) for k in range(_HANKEL_TERMS)]


def _modified_first(order: int, x: Tensor, is_scaled: bool) -> Tensor:
    size = x.abs()
    near = _power_series(order, 1, size)
    far = _evaluate(_hankel(order), -1 / size) / (2 * math.pi * size).sqrt()
    near, far = (near * (-size).exp(), far) if is_scaled else (near, far * size.exp())
    return torch.where(size < _LARGE, near, far) * (x.sign() if order else 1)


def _modified_second(order: int, x: Tensor, is_scaled: bool) -> Tensor:
    near = _power_series(order, 1, x, True) / 2 - (x / 2).log() * _power_series(order, 1, x)
    near = torch.where(x == 0, math.inf, 1 / x - near if order else near)
    far = _evaluate(_hankel(order), 1 / x) * (math.pi / 2 / x).sqrt()
    near, far = (near * x.exp(), far) if is_scaled else (near, far * (-x).exp())
    return torch.where(x < _LARGE, near, far)


def _oscillate(order: int, x: Tensor, quarter_turns: int) -> Tensor:
    """J for a large `x`, or Y, which is a quarter turn behind."""
    coefficients, w = _hankel(order), -1 / (x * x)
    angle = x - (order + quarter_turns + 0.5) * math.pi / 2
    even, odd = _evaluate(coefficients[::2], w), _evaluate(coefficients[1::2], w) / x
    return (even * angle.cos() - odd * angle.sin()) * (2 / math.pi / x).sqrt()


def _first(order: int, x: Tensor) -> Tensor:
    far = _oscillate(order, x.abs(), 0) * (x.sign() if order else 1)
    return torch.where(x.abs() < _LARGE, _power_series(order, -1, x), far)


def _second(order: int, x: Tensor) -> Tensor:
    near = 2 * (x / 2).log() * _power_series(order, -1, x) - _power_series(order, -1, x, True)
    near = torch.where(x == 0, -math.inf, (near - 2 / x if order else near) / math.pi)
    return torch.where(x < _LARGE, near, _oscillate(order, x, 1))


for _n, _name in enumerate(["i0", "special_i1"]):
    for _names, _formula in {
        f"{_name} special_modified_bessel_i{_n}": partial(_modified_first, is_scaled=False),
        f"special_i{_n}e": partial(_modified_first, is_scaled=True),
        f"special_modified_bessel_k{_n}": partial(_modified_second, is_scaled=False),
        f"special_scaled_modified_bessel_k{_n}": partial(_modified_second, is_scaled=True),
        f"special_bessel_j{_n}": partial(_first),
        f"special_bessel_y{_n}": partial(_second),
    }.items():
        _in_fp64(_names)(partial(_formula, _n))
_in_fp64("special_spherical_bessel_j0")(
    lambda x: torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))
)
