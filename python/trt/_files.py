"""Reading and writing whole files."""

import os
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


def write_atomically(path: PathLike, *buffers: Any) -> None:
    """Writes the whole file or nothing."""
    partial = Path(f"{os.fspath(path)}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            try:
                file.writelines(buffers)
                file.close()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from error
