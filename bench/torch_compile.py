"""Checks and times `torch.compile(backend="trt")` beside Inductor, by the wall clock in a loop.

All take the same FP16 module, but for the plan from ONNX that run.py times. Several of these may
run at once; they take turns to measure.
"""

import argparse
import fcntl
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import torch

import cases
import contenders
import timing
import workloads

CALLS, ROUNDS = 50, 3
BACKENDS: dict[str, dict[str, Any]] = {
    "inductor": {"mode": "reduce-overhead"},
    "trt": {"backend": "trt", "options": {"fallback": False}},
    "frozen": {"backend": "trt", "options": {"fallback": False, "freeze": True}},
}


class Contender(NamedTuple):
    label: str
    call: Callable[[], object]
    first_s: float
    error: float


def _loop_ms(call: Callable[[], object]) -> tuple[float, float]:
    """The wall time of a call, and the part of it that the host is busy."""
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    enqueued = time.perf_counter()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3 / CALLS, (enqueued - start) * 1e3 / CALLS


def _compile(name: str, labels: list[str]) -> Iterator[Contender]:
    model, inputs = workloads.make(name)
    model, inputs = model.cuda(), [x.cuda() for x in inputs]
    torch.backends.cudnn.allow_tf32 = False
    expected = model(*inputs)
    model, inputs = workloads.to_half(model, inputs)
    print(f"{name}: eager FP16 has the error {cases.relative_error(model(*inputs), expected):.1e}.")
    # No contender is to pay for starting Dynamo.
    torch.compile(lambda x: x + 1, backend="aot_eager")(expected)
    torch.cuda.empty_cache()
    torch._dynamo.config.allow_rnn = True
    for label in labels:
        # By default, Inductor leaves an LSTM to cuDNN.
        is_eager = label == "inductor" and name.startswith("lstm")
        call = partial(model if is_eager else torch.compile(model, **BACKENDS[label]), *inputs)
        start = time.perf_counter()
        error = cases.relative_error(call(), expected)
        yield Contender(label, call, time.perf_counter() - start, error)


def _build_from_onnx(name: str, folder: Path) -> Contender:
    plan = contenders.Plan(cases.network_case(name, folder), folder)
    return Contender("onnx", plan.enqueue, plan.build_s, plan.error(timing.capture(plan.enqueue)))


def main(lock: TextIO, folder: Path) -> None:
    labels = [*BACKENDS, "onnx"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a workload, such as resnet50-b128 or bert-b32-s384")
    parser.add_argument("--only", nargs="+", choices=labels, default=labels)
    arguments = parser.parse_args()
    name = arguments.name
    fcntl.flock(lock, fcntl.LOCK_SH)

    rows = [*_compile(name, [label for label in BACKENDS if label in arguments.only])]
    if "onnx" in arguments.only:
        rows.append(_build_from_onnx(name, folder))
    for row in rows:
        _loop_ms(row.call)
    torch.cuda.empty_cache()

    fcntl.flock(lock, fcntl.LOCK_EX)
    # The process before this one is still ending.
    time.sleep(1)
    # They alternate, since the chip's clock sinks under load.
    rounds = [[_loop_ms(row.call) for row in rows] for _ in range(ROUNDS)]
    print("| Workload | Backend | First call, s | Error | Call, ms | Host, ms |")
    for row, *times in zip(rows, *rounds, strict=True):
        call_ms, host_ms = map(statistics.median, zip(*times, strict=True))
        first = f"{row.first_s:.1f} | {row.error:.1e}"
        print(f"| {name} | {row.label} | {first} | {call_ms:.3f} | {host_ms:.3f} |", flush=True)


if __name__ == "__main__":
    with torch.no_grad(), Path(__file__).open() as file, tempfile.TemporaryDirectory() as work:
        for variable in "XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR":
            os.environ[variable] = f"{work}/{variable}"
        main(file, Path(work))
