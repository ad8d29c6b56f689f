"""The calibrator behind `compile`, which takes its batches from arrays or a folder of them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _files
from ._arrays import _to_plan
from ._errors import Error
from ._files import PathLike
from ._trt import CalibrationAlgoType, IInt8Calibrator, INetworkDefinition

_METHODS = {
    "entropy": CalibrationAlgoType.ENTROPY_CALIBRATION_2,
    "minmax": CalibrationAlgoType.MINMAX_CALIBRATION,
}


def _load(path: Path) -> Any:
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"cannot read '{path}' as a .npy file: {error}") from error


def list_batch_files(folder: Path) -> list[Path]:
    """Every file that `_read_folder` might read."""
    return [path for path in (*folder.glob("*"), *folder.glob("*/*")) if _is_npy(path)]


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and not path.is_dir()


def _read_folder(folder: Path, names: list[str]) -> Iterator[Any]:
    """A batch is a folder with `<input>.npy` for each input or, with one input, any such file."""
    if not folder.is_dir():
        raise Error(f"expected a folder of calibration data, got '{folder}'")
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    files = list(filter(_is_npy, paths))
    folders = [path for path in paths if path.is_dir()]
    if not files and not folders:
        raise Error(f"no calibration data: '{folder}' has no .npy file")
    if len(names) == 1:
        yield from map(_load, files)
    elif files:
        folders.append(folder)
    for path in folders:
        yield {name: _load(path / f"{name.replace('/', '_')}.npy") for name in names}


class ArrayCalibrator(IInt8Calibrator):
    """Measures `data` and writes `cache` or, without data, reads it."""

    def __init__(
        self,
        network: INetworkDefinition,
        data: PathLike | Iterable[Any] | None,
        method: str,
        cache: PathLike | None,
    ) -> None:
        super().__init__()
        if method not in _METHODS:
            raise Error(f"expected the calibration method 'entropy' or 'minmax', got {method!r}")
        inputs = filter(None, map(network.get_input, range(network.num_inputs)))
        self._types = {tensor.name: tensor.dtype for tensor in inputs}
        if isinstance(data, str | os.PathLike):
            data = _read_folder(Path(data), list(self._types))
        elif isinstance(data, Mapping | np.ndarray):
            data = [data]
        self._batches = iter(() if data is None else data)
        self._method, self._cache = _METHODS[method], cache
        self._stored = _files.read(cache) if data is None and cache else None
        self._batch: dict[str, Any] = {}
        self._measured: bytes | None = None
        self._failure: BaseException | None = None

    def get_algorithm(self) -> CalibrationAlgoType:
        return self._method

    def get_batch(self, names: list[str]) -> list[int] | None:
        try:
            self._batch = self._convert(next(self._batches))
        except StopIteration:
            return None
        except BaseException as failure:
            # It cannot cross the builder, so `finish` raises it.
            self._failure = failure
            return [0] * len(names)
        return [self._batch[name][0].ctypes.data for name in names]

    def _convert(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, Mapping) and len(self._types) == 1:
            batch = dict.fromkeys(self._types, batch)
        if not isinstance(batch, Mapping) or batch.keys() != self._types.keys():
            found = list(batch) if isinstance(batch, Mapping) else type(batch).__name__
            raise Error(f"expected calibration data for {list(self._types)}, got {found}")
        return {name: _to_plan(name, batch[name], dtype) for name, dtype in self._types.items()}

    def describe_batch(self, name: str) -> tuple[tuple[int, ...], bool]:
        return self._batch[name][1], True

    def read_calibration_cache(self) -> bytes | None:
        return self._stored

    def write_calibration_cache(self, cache: bytes) -> None:
        self._measured = cache

    def finish(self, is_built: bool) -> None:
        """Does, after the build, what may raise an exception."""
        if self._failure:
            raise self._failure
        if is_built and self._cache and self._measured:
            _files.write_atomically(self._cache, self._measured)
