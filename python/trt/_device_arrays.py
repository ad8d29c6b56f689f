"""Outputs that stay on the device, to be the inputs of a later run."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from . import _arrays
from ._caches import Keeper, Memory, with_size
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
    """A buffer of a pool, for as long as any array lies in it."""

    def __init__(self, pool: Pool, buffer: _Buffer) -> None:
        self.pool, self.buffer = pool, buffer

    def __del__(self) -> None:
        self.pool.give_back(self.buffer)


class DeviceArray:
    """An output of `Model.run` that has not been copied. Any model on its device takes it."""

    __module__ = "trt"

    def __init__(self, memory: Memory, shape: _arrays.Shape, dtype: DataType) -> None:
        self.shape, self.dtype = shape, np.dtype(nptype(dtype))
        self._memory, self._type = memory, dtype
        self._device: int = memory.owner.pool.engine.device

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy in the host's memory."""
        axis, capacity = self._memory.axis, self._memory.capacity
        stored = with_size(self.shape, axis, capacity) if capacity else self.shape
        output = _arrays.Output(stored, self._type)
        self._memory.owner.buffer.download(output.data)
        array = output.finish()
        return array.take(range(self.shape[axis]), axis) if capacity else array


class Mixed(_arrays.NumPyOnGpu, Keeper):
    """NumPy arrays beside `DeviceArray`s. The outputs in `keep` are of the second kind."""

    def __init__(self, pool: Pool, buffers: dict[str, _Buffer], keep: Collection[str]) -> None:
        super().__init__(pool.engine, buffers)
        self._pool, self._keep = pool, keep
        self._kept: dict[str, DeviceArray] = {}

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, _arrays.Shape]:
        if not isinstance(value, DeviceArray):
            return super().borrow(name, value, dtype)
        if value._device != self._engine.device:
            raise Error(f"input '{name}' is on another device than the model")
        _arrays.check_type(name, dtype, value.dtype.name)
        if value._memory.capacity:
            # This run cannot read it as a cache, so it needs a dense copy.
            return super().borrow(name, value.numpy(), dtype)
        return value._memory.address, value.shape

    def allocate(self, name: str, shape: _arrays.Shape, dtype: DataType) -> int:
        if not self.keeps(name):
            return super().allocate(name, shape, dtype)
        memory = self.reserve(shape, dtype)
        self.set_output(name, shape, dtype, memory)
        return memory.address

    def keeps(self, name: str) -> bool:
        return name.removeprefix(_arrays.ECHO) in self._keep

    def find_memory(self, value: Any, dtype: DataType) -> Memory | None:
        if not isinstance(value, DeviceArray):
            return None
        return (
            value._memory if (value._type, value._device) == (dtype, self._engine.device) else None
        )

    def reserve(self, shape: _arrays.Shape, dtype: DataType) -> Memory:
        buffer = self._pool.take(int(np.prod(shape)) * np.dtype(nptype(dtype)).itemsize)
        return Memory(_Lease(self._pool, buffer), buffer.address)

    def set_output(self, name: str, shape: _arrays.Shape, dtype: DataType, memory: Memory) -> None:
        self._kept[name] = DeviceArray(memory, shape, dtype)

    def result(self, name: str) -> Any:
        if name not in self._kept:
            return super().result(name)
        _synchronize(self._engine)
        return self._kept[name]
