"""Builds a plan with any release of trt, in a process of its own and with an empty cache."""

import os
import pickle
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

_PROGRAM = """import pickle, sys, trt
model, plan, options = pickle.load(sys.stdin.buffer)
trt.compile(model, **options).save(plan)"""


def build(release: Path | None, model: Path, plan: Path, options: dict[str, Any]) -> float:
    """Returns the CPU time, which other builds disturb less than they do the clock."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    environment = os.environ | {"TRT_CACHE_MIB": "0"}
    if release:
        environment["PYTHONPATH"] = str(release)
    before, arguments = used(), pickle.dumps((model, plan, options))
    subprocess.run([sys.executable, "-c", _PROGRAM], input=arguments, env=environment, check=True)
    return used() - before
