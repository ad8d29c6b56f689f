"""The names of tensors, as users give them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from ._errors import Error

T = TypeVar("T")


def summarize(items: Collection[str]) -> str:
    """A decoder has too many inputs to list them all."""
    shown = ", ".join([*items][:6])
    return shown if len(items) <= 6 else f"{shown} and {len(items) - 6} more"


def quote(names: Iterable[object]) -> str:
    return summarize([*map(repr, names)])


def check_inputs(expected: Collection[str], given: Collection[str]) -> None:
    faults = []
    if missing := [name for name in expected if name not in given]:
        faults.append(f"expected a value for the input {quote(missing)}")
    if unknown := [name for name in given if name not in expected]:
        faults.append(f"the model has no input {quote(unknown)}, only {quote(expected)}")
    if faults:
        raise Error("; ".join(faults))


def match(pattern: str, names: Collection[str]) -> list[str]:
    """`*` stands for any text, unless the pattern is itself one of the names."""
    if pattern in names:
        return [pattern]
    expression = re.compile(".*".join(map(re.escape, str(pattern).split("*"))))
    return [*filter(expression.fullmatch, names)]


def expand(values: Mapping[str, T], names: Collection[str]) -> dict[str, T]:
    """The last match wins. A pattern without a match stays, for the caller to refuse."""
    return {name: x for key, x in values.items() for name in match(key, names) or [key]}
