"""Outputs that stay on the device, to be the inputs of a later run."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from . import _arrays
from ._caches import Block, Keeper, Store
from ._errors import Error
from ._trt import DataType, ICudaEngine, _Buffer, _synchronize
from ._types import nptype


class Pool:
    """Keeps freed memory, since a cache that grows would allocate in every step."""

    def __init__(self, engine: ICudaEngine) -> None:
        self.engine = engine
        self._unused: dict[int, list[_Buffer]] = defaultdict(list)

    def take(self, size: int) -> _Buffer:
        """Sizes are rounded up to four steps between powers of 2."""
        step = 1 << max(size.bit_length() - 3, 8)
        size = -(-size // step) * step
        if self._unused[size]:
            return self._unused[size].pop()
        # What the arrays have outgrown would otherwise add up.
        self._unused.clear()
        return _Buffer(self.engine, size)

    def give_back(self, buffer: _Buffer) -> None:
        self._unused[buffer.size].append(buffer)


class _Lease:
    """The memory of a dense tensor, from a pool, for as long as any array lies in it."""

    def __init__(self, pool: Pool, shape: _arrays.Shape, dtype: DataType) -> None:
        self.pool, self.shape, self.type = pool, shape, dtype
        self.buffer = pool.take(int(np.prod(shape)) * np.dtype(nptype(dtype)).itemsize)

    def __del__(self) -> None:
        if buffer := getattr(self, "buffer", None):
            self.pool.give_back(buffer)


class DeviceArray:
    """An output of `Model.run` that has not been copied. Any model on its device takes it."""

    __module__ = "trt"

    def __init__(self, lease: _Lease, shape: _arrays.Shape) -> None:
        self.shape, self.dtype = shape, np.dtype(nptype(lease.type))
        self._lease = lease
        # Of a cache: what stands for its step, its position among that step's, and their store.
        self._origin: tuple[object, int, Store] | None = None

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy in the host's memory."""
        output = _arrays.Output(self._lease.shape, self._lease.type)
        self._lease.buffer.download(output.data)
        array = output.finish()
        return array if array.shape == self.shape else array[tuple(map(slice, self.shape))].copy()


class Mixed(_arrays.NumPyOnGpu, Keeper):
    """NumPy arrays beside `DeviceArray`s. The outputs in `keep` are of the second kind."""

    def __init__(self, pool: Pool, buffers: dict[str, _Buffer], keep: Collection[str]) -> None:
        super().__init__(pool.engine, buffers)
        self._pool, self._keep = pool, keep
        self._kept: dict[str, DeviceArray] = {}

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, _arrays.Shape]:
        if not isinstance(value, DeviceArray):
            return super().borrow(name, value, dtype)
        if value._lease.pool.engine.device != self._engine.device:
            raise Error(f"input '{name}' is on another device than the model")
        _arrays.check_type(name, dtype, value.dtype.name)
        if value.shape != value._lease.shape:
            # This run cannot read it as a cache, so it needs a dense copy.
            return super().borrow(name, value.numpy(), dtype)
        return value._lease.buffer.address, value.shape

    def allocate(self, name: str, shape: _arrays.Shape, dtype: DataType) -> int:
        if not self.keeps([name]):
            return super().allocate(name, shape, dtype)
        self._kept[name] = DeviceArray(_Lease(self._pool, shape, dtype), shape)
        return self._kept[name]._lease.buffer.address

    def result(self, name: str) -> Any:
        if name not in self._kept:
            return super().result(name)
        _synchronize(self._engine)
        return self._kept[name]

    def keeps(self, names: Sequence[str]) -> bool:
        return all(name.removeprefix(_arrays.ECHO) in self._keep for name in names)

    def remember(self, outputs: Sequence[DeviceArray], store: Store) -> None:
        step = object()
        for index, array in enumerate(outputs):
            array._origin = step, index, store

    def find_store(self, values: Sequence[Any]) -> Store | None:
        origins = [x._origin if isinstance(x, DeviceArray) else None for x in values]
        if not origins[0]:
            return None
        step, _, store = origins[0]
        return store if origins == [(step, i, store) for i in range(len(values))] else None

    def reserve(self, count: int, shape: _arrays.Shape, dtype: DataType) -> tuple[Any, list[int]]:
        leases = [_Lease(self._pool, shape, dtype) for _ in range(count)]
        return leases, [lease.buffer.address for lease in leases]

    def view(self, block: Block, length: int) -> list[DeviceArray]:
        _synchronize(self._engine)
        stored = block.owner[0].shape
        shape = *stored[: block.axis], length, *stored[block.axis + 1 :]
        return [DeviceArray(lease, shape) for lease in block.owner]
