"""Builds a plan with any release of trt, in a process of its own and with an empty cache."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# Release 0.1 has no option for fast accumulation, and always accumulates so.
_PROGRAM = """import inspect, pickle, sys, trt
model, plan, options = pickle.load(sys.stdin.buffer)
if "fast_accumulation" not in inspect.signature(trt.compile).parameters:
    options.pop("fast_accumulation", None)
trt.compile(model, **options).save(plan)"""


def build(release: Path | None, model: Path, plan: Path, options: dict[str, Any]) -> float:
    """Returns the CPU time, which other builds disturb less than they do the clock."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    environment = os.environ | ({"PYTHONPATH": str(release)} if release else {})
    before, arguments = used(), pickle.dumps((model, plan, options))
    with tempfile.TemporaryDirectory() as cache:
        environment["XDG_CACHE_HOME"] = cache
        command = [sys.executable, "-c", _PROGRAM]
        subprocess.run(command, input=arguments, env=environment, check=True)
    return used() - before
