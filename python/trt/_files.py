"""Reading and writing whole files."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from ._errors import Error

PathLike = str | os.PathLike[str]


def read(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from error


def _replace(path: Path, buffers: tuple[Any, ...]) -> None:
    partial = path.with_name(f"trt-{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(buffers)
        # There may be no earlier file, and not every file system has permissions.
        with contextlib.suppress(OSError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: PathLike, *buffers: Any) -> None:
    """Writes the whole file or nothing, also through a link. A pipe or a device is not replaced."""
    file = Path(path)
    try:
        if file.exists() and not file.is_file():
            with file.open("wb") as stream:
                stream.writelines(buffers)
        else:
            _replace(file.resolve(), buffers)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from error
