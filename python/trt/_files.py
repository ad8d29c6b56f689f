"""Reading and writing whole files."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ._errors import Error

PathLike = str | os.PathLike[str]


def read(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from error


def _is_same_file(first: PathLike, second: PathLike) -> bool:
    """Whether two paths lead to one file, by any links, or will once it exists."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def check_output(path: PathLike, others: Iterable[PathLike]) -> None:
    """Raises an error if writing `path` would replace one of `others`."""
    for other in others:
        if _is_same_file(path, other):
            raise Error(f"cannot write '{path}', which would replace '{other}'")


def _copy_access(old: os.stat_result, descriptor: int) -> None:
    """Lets nobody read the new file who could not read the old one."""
    mode = stat.S_IMODE(old.st_mode)
    # Only root may give a file away, and not every file system has owners and permissions.
    for owner in (old.st_uid, -1):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
            break
    else:
        mode &= ~stat.S_IRWXG
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, mode)


def _replace(path: Path, buffers: tuple[Any, ...], mode: int) -> None:
    unfinished = path.with_name(f"trt-{uuid.uuid4().hex}.partial")
    old = path.stat() if path.exists() else None
    try:
        with open(unfinished, "xb", opener=partial(os.open, mode=0o600 if old else mode)) as file:
            if old:
                _copy_access(old, file.fileno())
            file.writelines(buffers)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_atomically(path: PathLike, *buffers: Any, mode: int = 0o666) -> None:
    """Writes the whole file or nothing, also through a link. A pipe or a device is not replaced.

    A file keeps its permissions, and a new one gets `mode`, less the umask.
    """
    file = Path(path)
    try:
        if file.exists() and not file.is_file():
            with file.open("wb") as stream:
                stream.writelines(buffers)
        else:
            _replace(file.resolve(), buffers, mode)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from error
