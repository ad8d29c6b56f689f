"""`torch.cond` and `torch.while_loop`, as a network's conditionals and loops."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from .importer import CONVERTERS, Call, example
from .program import UnsupportedError, Value


def _check_results(call: Call) -> None:
    results = example(call.node)
    if not all(torch.is_tensor(x) and not free_unbacked_symbols(x) for x in results):
        raise UnsupportedError("it gives numbers, or tensors whose shapes depend on data")


def _cond(
    call: Call, condition: Any, first: GraphModule, second: GraphModule, operands: Sequence[Any]
) -> list[Value]:
    _check_results(call)
    program = call.program
    choice = program.construct("conditional", program.value(condition, torch.bool).reshape([]))
    inside = [
        program.construct("add_input", choice, x, like=x) if isinstance(x, Value) else x
        for x in operands
    ]
    return [
        program.construct("add_output", choice, a, b, like=a)
        for a, b in zip(call.inline(first, inside), call.inline(second, inside), strict=True)
    ]


def _while_loop(
    call: Call, test: GraphModule, body: GraphModule, first: Sequence[Value], others: Sequence[Any]
) -> list[Value]:
    _check_results(call)
    program = call.program
    loop = program.construct("loop")
    state = [program.construct("add_recurrence", loop, x, like=x) for x in first]
    (goes_on,) = call.inline(test, [*state, *others])
    program.construct("while", loop, goes_on.to(torch.bool).reshape([]))
    for old, new in zip(state, call.inline(body, [*state, *others]), strict=True):
        program.construct("next", old, new)
    return [program.construct("last", loop, x, like=x) for x in state]


CONVERTERS[torch.ops.higher_order.cond] = _cond
CONVERTERS[torch.ops.higher_order.while_loop] = _while_loop
