"""The console entry points, which hand over to the tools inside the package."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import NoReturn


def path(tool: str) -> Path:
    return Path(__file__).parent / "bin" / tool


def _run(tool: str) -> NoReturn:
    os.environ.setdefault("TRT_PYTHON", sys.executable)
    os.execv(path(tool), [str(path(tool)), *sys.argv[1:]])


trt_exec = partial(_run, "trt-exec")
trt_lsp_server = partial(_run, "trt-lsp-server")
trt_opt = partial(_run, "trt-opt")
trt_translate = partial(_run, "trt-translate")
