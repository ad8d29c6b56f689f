"""Exports and plans on disk, under a hash of all that went into them."""

import contextlib
import functools
import hashlib
import logging
import os
from pathlib import Path
from typing import Any

from .._errors import Error
from .._files import write_atomically

# Beyond this, the entries that have gone unused the longest are deleted.
MAX_BYTES = 8 << 30

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trt", "torch")


@functools.cache
def _build() -> bytes:
    """Differs between any two builds of trt, released or not."""
    here = Path(__file__).parent
    files = [here.parent / "lib" / "libtrt_compiler.so", *sorted(here.glob("*.py"))]
    return repr([(s.st_size, s.st_mtime_ns) for s in map(Path.stat, files)]).encode()


def key(*parts: str | bytes) -> str:
    hashes = (hashlib.sha256(p.encode() if isinstance(p, str) else p) for p in (_build(), *parts))
    return hashlib.sha256(b"".join(part.digest() for part in hashes)).hexdigest()


def read(key: str) -> bytes | None:
    """An entry that is missing or damaged is None."""
    path = _folder() / key
    try:
        with path.open("rb") as file:
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data if hashlib.sha256(data).digest() == checksum else None


def write(key: str, data: Any) -> None:
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        write_atomically(_folder() / key, hashlib.sha256(data).digest(), data)
    except (OSError, Error) as error:
        logging.getLogger("trt").warning("the cache is not in use: %s", error)
        return
    # Another process may be deleting the same entries, or another user may own them.
    with contextlib.suppress(OSError):
        total = 0
        for entry in sorted(os.scandir(_folder()), key=lambda entry: -entry.stat().st_mtime_ns):
            total += entry.stat().st_size
            if total > MAX_BYTES:
                Path(entry).unlink()
