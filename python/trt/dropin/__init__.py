"""Makes `import tensorrt` give this package, for those who ask.

    trt-dropin polygraphy run model.onnx --trt    # for a command and all that it starts

    import trt.dropin; trt.dropin.install()       # for this process

Installing trt does neither, so a real TensorRT beside it is left alone.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import trt

__all__ = ["install"]

# Holds the module `tensorrt` and the program `trtexec`.
_PATH = str(Path(__file__).parent / "path")


def install() -> None:
    """Makes `tensorrt` another name of `trt`, unless the real one has been imported already."""
    if sys.modules.setdefault("tensorrt", trt) is not trt:
        raise trt.Error("another tensorrt has been imported already; call install() before that")


def main() -> NoReturn:
    """Runs a command in which `import tensorrt` gives trt, and `trtexec` is `trt-exec`."""
    command = sys.argv[1:]
    if not command or command[0].startswith("-"):
        asked = command[:1] in (["-h"], ["--help"])
        usage = f"usage: trt-dropin COMMAND [ARGUMENT]...\n\n{main.__doc__}"
        print(usage, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    for name in ("PATH", "PYTHONPATH"):
        os.environ[name] = os.pathsep.join(filter(None, [_PATH, os.environ.get(name)]))
    # Python ignores these, and so would the command.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"trt-dropin: cannot run '{command[0]}': {error.strerror}", file=sys.stderr)
        sys.exit(127)
