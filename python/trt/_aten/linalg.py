"""Factorizations of small matrices, such as cameras and covariances, with their loops unrolled.

The results are LAPACK's, with its pivots and its `info`. Larger matrices are left to PyTorch.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .formulas import are_fixed, decomposes
from .importer import Converter, find_tensors

# Each row takes a few launches.
MAX_SIZE = 16
_TYPES = torch.float32, torch.float64, torch.int32


def _if_small(names: str, matrix: int = 0) -> Callable[[Converter], Converter]:
    """`matrix` says which argument that is."""

    def register(formula: Converter) -> Converter:
        def decompose(*args: Any, **kwargs: Any) -> Any:
            sizes = args[matrix].shape[-2:]
            if not are_fixed(*sizes) or max(sizes) > MAX_SIZE or kwargs.pop("check_errors", False):
                return NotImplemented
            if any(x.dtype not in _TYPES for x in find_tensors(args)):
                return NotImplemented
            return formula(*args, **kwargs)

        decomposes(names)(decompose)
        return formula

    return register


def _check_matrices(info: Tensor, name: str, is_matrix: bool) -> None:
    """As `_linalg_check_errors`, which PyTorch's tracing would drop for having no result."""
    torch._linalg_check_errors(info, name, is_matrix=is_matrix)


torch.library.custom_op("trt::check_matrices", _check_matrices, mutates_args=()).register_fake(
    lambda *_: None
)
CHECK_MATRICES = torch.fx.has_side_effect(torch.ops.trt.check_matrices.default)
decomposes("_linalg_check_errors")(
    lambda info, name, *, is_matrix: CHECK_MATRICES(info, name, is_matrix)
)


def _count(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, device=like.device)


def _identity(rows: int, columns: int, like: Tensor) -> Tensor:
    identity = torch.eye(rows, columns, dtype=like.dtype, device=like.device)
    return identity.expand(*like.shape[:-2], rows, columns)


def _find_first(flags: Tensor) -> Tensor:
    """Counts from 1, and gives 0 if there is none."""
    return torch.where(flags.any(-1), (flags.cumsum(-1) == 0).sum(-1) + 1, 0).int()


def _swap(size: int, row: int, other: Tensor) -> Tensor:
    """The order of `size` rows after two of them have changed places."""
    rows = _count(size, other)
    return torch.where(rows == row, other, torch.where(rows == other, row, rows))


def _take_rows(x: Tensor, order: Tensor) -> Tensor:
    x, order = torch.broadcast_tensors(x, order[..., None])
    return x.gather(-2, order)


@_if_small("linalg_lu_factor_ex")
def _factor(x: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    rows, columns = _count(x.shape[-2], x), _count(x.shape[-1], x)
    pivots = [rows.new_zeros(*x.shape[:-2], 0)]
    for k in range(min(x.shape[-2:])):
        sizes = torch.where(rows >= k if pivot else rows == k, x[..., k].abs(), -1)
        pivots.append(sizes.argmax(-1, keepdim=True))
        x = _take_rows(x, _swap(x.shape[-2], k, pivots[-1]))
        top, column = x[..., k : k + 1, :], x[..., k : k + 1]
        corner = top[..., k : k + 1]
        column = torch.where(corner == 0, column, column / corner)
        rest = torch.where(columns == k, column, x - column * top)
        x = torch.where((rows[:, None] > k) & (columns >= k), rest, x)
    return x.clone(), torch.cat(pivots, -1).int() + 1, _find_first(x.diagonal(0, -2, -1) == 0)


def _find_order(pivots: Tensor, size: int) -> Tensor:
    order = _count(size, pivots).expand(*pivots.shape[:-1], size)
    for k in range(pivots.shape[-1]):
        order = order.gather(-1, _swap(size, k, pivots[..., k : k + 1].long() - 1))
    return order


@_if_small("lu_unpack")
def _unpack(
    lu: Tensor, pivots: Tensor, has_data: bool = True, has_pivots: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    rows, rank, nothing = lu.shape[-2], min(lu.shape[-2:]), lu.new_empty(0)
    order = _find_order(pivots, rows)[..., None, :] == _count(rows, lu)[:, None]
    lower, upper = lu[..., :rank].tril(-1) + _identity(rows, rank, lu), lu[..., :rank, :].triu()
    return (
        order.to(lu.dtype) if has_pivots else nothing,
        lower if has_data else nothing.clone(),
        upper if has_data else nothing.clone(),
    )


@_if_small("linalg_lu")
def _lu(x: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    return _unpack(*_factor(x, pivot=pivot)[:2], has_pivots=pivot)


@_if_small("linalg_solve_triangular")
def _substitute(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        return _substitute(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    rows = _count(a.shape[-1], a)[:, None]
    b = b.expand(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    for k in range(a.shape[-1])[:: -1 if upper else 1]:
        row = b[..., k : k + 1, :] / (1 if unitriangular else a[..., k : k + 1, k : k + 1])
        rest = torch.where(rows < k if upper else rows > k, b - a[..., k : k + 1] * row, b)
        b = torch.where(rows == k, row, rest)
    return b.clone()


@_if_small("triangular_solve", matrix=1)
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    matrix = a.mT if transpose else a
    x = _substitute(matrix, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, a.expand(*x.shape[:-2], -1, -1).clone()


@_if_small("linalg_lu_solve")
def _lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return _lu_solve(lu, pivots, b.mT, adjoint=not adjoint).mT
    order = _find_order(pivots, lu.shape[-1])
    if adjoint:
        x = _substitute(lu.mT, _substitute(lu.mT, b, upper=False), upper=True, unitriangular=True)
        return _take_rows(x, order.argsort())
    x = _substitute(lu, _take_rows(b, order), upper=False, unitriangular=True)
    return _substitute(lu, x, upper=True)


@_if_small("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, *, left: bool = True) -> Any:
    is_vector = b.dim() == 1 or (b.dim() == a.dim() - 1 and b.shape == a.shape[:-1])
    lu, pivots, info = _factor(a)
    x = _lu_solve(lu, pivots, b[..., None] if is_vector else b, left=left)
    return x[..., 0] if is_vector else x, lu, pivots, info


@_if_small("linalg_inv_ex")
def _invert(a: Tensor) -> tuple[Tensor, Tensor]:
    lu, pivots, info = _factor(a)
    return _lu_solve(lu, pivots, _identity(a.shape[-1], a.shape[-1], a)), info


def _list_factors(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The numbers whose product is the determinant, and then the factorization."""
    lu, pivots, _ = _factor(a)
    diagonal = lu.diagonal(0, -2, -1)
    return torch.where(pivots == _count(a.shape[-1], a) + 1, diagonal, -diagonal), lu, pivots


@_if_small("_linalg_det")
def _determinant(a: Tensor) -> Any:
    factors, *rest = _list_factors(a)
    return factors.prod(-1), *rest


@_if_small("_linalg_slogdet")
def _log_determinant(a: Tensor) -> Any:
    factors, *rest = _list_factors(a)
    return factors.sign().prod(-1), factors.abs().log().sum(-1), *rest


@_if_small("linalg_cholesky_ex")
def _cholesky(x: Tensor, *, upper: bool = False) -> tuple[Tensor, Tensor]:
    x = x.mT if upper else x
    columns = _count(x.shape[-1], x)
    for k in range(x.shape[-1]):
        column = x[..., k : k + 1] / x[..., k : k + 1, k : k + 1].sqrt()
        x = torch.where(columns == k, column, torch.where(columns > k, x - column * column.mT, x))
    x = x.tril()
    return x.mT if upper else x, _find_first(~(x.diagonal(0, -2, -1) > 0))


@_if_small("cholesky_solve", matrix=1)
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    lower = factor.mT if upper else factor
    return _substitute(lower.mT, _substitute(lower, b, upper=False), upper=True)


def _reflect(x: Tensor, reflectors: Tensor, scales: Tensor, k: int) -> Tensor:
    """Applies the `k`th of Householder's reflections, as `geqrf` stores them."""
    rows = _count(reflectors.shape[-2], x)[:, None]
    v = torch.where(rows > k, reflectors[..., k : k + 1], (rows == k).to(x.dtype))
    return x - scales[..., k, None, None] * v * (v * x).sum(-2, keepdim=True)


@_if_small("geqrf")
def _geqrf(x: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = _count(x.shape[-2], x)[:, None], _count(x.shape[-1], x)
    scales = x.new_zeros(*x.shape[:-2], 0)
    for k in range(min(x.shape[-2:])):
        column, corner = x[..., k : k + 1], x[..., k : k + 1, k : k + 1]
        # Squares in FP64 neither overflow nor vanish.
        rest = torch.where(rows > k, column, 0).double().square().sum(-2, keepdim=True)
        norm = (rest + corner.double().square()).sqrt().to(x.dtype)
        top = torch.where(rest == 0, corner, -norm.copysign(corner))
        scales = torch.cat([scales, torch.where(rest == 0, 0, (top - corner) / top)[..., 0]], -1)
        column = torch.where((rows > k) & (rest != 0), column / (corner - top), column)
        x = torch.where(columns == k, torch.where(rows == k, top, column), x)
        x = torch.where(columns > k, _reflect(x, x, scales, k), x)
    return x.clone(), scales


@_if_small("ormqr")
def _apply_q(
    reflectors: Tensor, scales: Tensor, x: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    if not left:
        return _apply_q(reflectors, scales, x.mT, transpose=not transpose).mT
    steps = range(scales.shape[-1])[:: 1 if transpose else -1]
    return functools.reduce(lambda y, k: _reflect(y, reflectors, scales, k), steps, x).clone()


@_if_small("linalg_householder_product")
def _form_q(reflectors: Tensor, scales: Tensor) -> Tensor:
    return _apply_q(
        reflectors, scales, _identity(reflectors.shape[-2], reflectors.shape[-1], reflectors)
    )


@_if_small("linalg_qr")
def _qr(x: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    reflectors, scales = _geqrf(x)
    rank = x.shape[-2] if mode == "complete" else min(x.shape[-2:])
    q = _apply_q(reflectors, scales, _identity(x.shape[-2], rank, x))
    return x.new_empty(0) if mode == "r" else q, reflectors[..., :rank, :].triu()
