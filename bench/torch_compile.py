"""Checks and times `torch.compile(backend="trt")` beside Inductor, by the wall clock in a loop.

All take the same FP16 module. Several of these may run at once; they take turns to measure.
"""

import argparse
import fcntl
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import torch

import workloads
from cases import relative_error

CALLS, ROUNDS = 50, 3
CONTENDERS: dict[str, dict[str, Any]] = {
    "Inductor": {"mode": "reduce-overhead"},
    "trt": {"backend": "trt", "options": {"fallback": False}},
    "trt, frozen": {"backend": "trt", "options": {"fallback": False, "freeze": True}},
}


def _loop_ms(call: Callable[[], object]) -> tuple[float, float]:
    """The wall time of a call, and the part of it that the host is busy."""
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    enqueued = time.perf_counter()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3 / CALLS, (enqueued - start) * 1e3 / CALLS


def main(lock: TextIO) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a workload, such as resnet50-b128 or bert-b32-s384")
    name = parser.parse_args().name
    fcntl.flock(lock, fcntl.LOCK_SH)

    model, inputs = workloads.make(name)
    model, inputs = model.cuda(), [x.cuda() for x in inputs]
    torch.backends.cudnn.allow_tf32 = False
    expected = model(*inputs)
    model, inputs = workloads.to_half(model, inputs)
    print(f"{name}: eager FP16 has the error {relative_error(model(*inputs), expected):.1e}.")
    # No contender is to pay for starting Dynamo.
    torch.compile(lambda x: x + 1, backend="aot_eager")(expected)
    torch.cuda.empty_cache()
    torch._dynamo.config.allow_rnn = True

    calls, rows = {}, {}
    for label, options in CONTENDERS.items():
        # By default, Inductor leaves an LSTM to cuDNN.
        is_eager = label == "Inductor" and name.startswith("lstm")
        calls[label] = partial(model if is_eager else torch.compile(model, **options), *inputs)
        start = time.perf_counter()
        error = relative_error(calls[label](), expected)
        rows[label] = f"| {name} | {label} | {time.perf_counter() - start:.1f} | {error:.1e}"
        _loop_ms(calls[label])
    torch.cuda.empty_cache()

    fcntl.flock(lock, fcntl.LOCK_EX)
    # The process before this one is still ending.
    time.sleep(1)
    # They alternate, since the chip's clock sinks under load.
    rounds = [{label: _loop_ms(call) for label, call in calls.items()} for _ in range(ROUNDS)]
    print("| Workload | Backend | First call, s | Error | Call, ms | Host, ms |")
    for label, row in rows.items():
        call_ms, host_ms = map(statistics.median, zip(*(x[label] for x in rounds), strict=True))
        print(f"{row} | {call_ms:.3f} | {host_ms:.3f} |", flush=True)


if __name__ == "__main__":
    with torch.no_grad(), Path(__file__).open() as file, tempfile.TemporaryDirectory() as cache:
        for variable in "XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR":
            os.environ[variable] = f"{cache}/{variable}"
        main(file)
