"""Caches that grow in place, where nothing that the caller holds could tell."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from . import _arrays
from ._arrays import Shape
from ._trt import DataType, ICudaEngine, IExecutionContext
from ._types import NAMES


class Cache(NamedTuple):
    past: str
    axis: int
    dtype: DataType


def find_caches(engine: ICudaEngine) -> dict[str, Cache]:
    """By the names of their outputs."""
    return {
        name: Cache(past, engine.get_cache_axis(name), engine.get_tensor_dtype(name))
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
        if (past := engine.get_cache_input(name))
    }


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@dataclass(eq=False, slots=True)
class Memory:
    """Holds the outputs of several steps, each of which is the start of the next."""

    owner: Any
    address: int
    axis: int = 0
    # The rows that it has room for, or 0 if it holds one dense tensor.
    capacity: int = 0
    # The rows of the longest output. Only that one can grow in place.
    length: int = 0


class Keeper(ABC):
    """Arrays whose outputs can lie in a `Memory`."""

    @abstractmethod
    def keeps(self, name: str) -> bool:
        """Whether this output can."""

    @abstractmethod
    def find_memory(self, value: Any, dtype: DataType) -> Memory | None:
        """The memory of `value`, if it is an unchanged output of this type and device."""

    @abstractmethod
    def reserve(self, shape: Shape, dtype: DataType) -> Memory:
        """New memory for a dense tensor."""

    @abstractmethod
    def set_output(self, name: str, shape: Shape, dtype: DataType, memory: Memory) -> None:
        """Makes the first rows of `memory` an output."""


class Growth:
    """Where the caches of one run lie.

    They are dense until the caller hands the outputs back. Then they move to memory with room to
    spare, and move again when that is full or when a step starts from an older output.
    """

    def __init__(
        self, caches: dict[str, Cache], inputs: Mapping[str, Any], keeper: Keeper, limit: int
    ) -> None:
        self._caches, self._keeper = caches, keeper
        # By the name of the input, for those that are read with a capacity.
        self.pasts: dict[str, Memory] = {}
        self._past_capacity = self._capacity = 0
        self._is_in_place = False

        memories, lengths = {}, []
        for present, (past, axis, dtype) in caches.items():
            memory = keeper.find_memory(inputs[past], dtype) if keeper.keeps(present) else None
            if not memory or len(inputs[past].shape) <= axis:
                return
            if memory.capacity and (memory.axis != axis or memory.capacity > limit):
                return
            memories[past] = memory
            lengths.append(inputs[past].shape[axis])
        capacity, *others = {memory.capacity for memory in memories.values()}
        if capacity and not others:
            self.pasts, self._past_capacity = memories, capacity
            self._is_in_place = len(set(memories.values())) == len(memories) and all(
                memory.length == length < capacity
                for memory, length in zip(memories.values(), lengths, strict=True)
            )
        roomy = min((3 * max(lengths) // 2 + 128) // 64 * 64, limit)
        self._capacity = capacity if self._is_in_place else roomy

    def tell(self, context: IExecutionContext) -> bool:
        if self._is_in_place:
            return context.set_caches_in_place(self._capacity)
        return context.set_cache_capacities(self._past_capacity, self._capacity)

    def allocates(self, name: str) -> bool:
        return name in self._caches and self._keeper.keeps(name)

    def allocate(self, name: str, shape: Shape) -> int:
        past, axis, dtype = self._caches[name]
        capacity = self._capacity if shape[axis] <= self._capacity else 0
        if self._is_in_place and capacity:
            memory = self.pasts[past]
        else:
            memory = self._keeper.reserve(with_size(shape, axis, capacity or shape[axis]), dtype)
            memory.axis, memory.capacity = axis, capacity
        memory.length = shape[axis]
        self._keeper.set_output(name, shape, dtype, memory)
        return memory.address


@cache
def _get_outputs() -> Any:
    """For each of PyTorch's tensors that is a cache: its memory, and the layout that it had."""
    return sys.modules["torch"].utils.weak.WeakIdKeyDictionary()


class TorchCaches(_arrays.Torch, Keeper):
    """Each output is a copy-on-write view, so a write to one does not reach the others."""

    def keeps(self, name: str) -> bool:
        # PyTorch makes those copies on the default stream.
        return not self.stream

    def _describe(self, tensor: Any) -> tuple[Any, ...]:
        # `data_ptr` would count as a write.
        address = self._torch._C._data_address(tensor)
        return address, tensor.storage_offset(), tensor.shape, tensor.stride()

    def find_memory(self, value: Any, dtype: DataType) -> Memory | None:
        memory, *made = _get_outputs().get(value, [None])
        return memory if memory and made == [dtype, self._ordinal, self._describe(value)] else None

    def reserve(self, shape: Shape, dtype: DataType) -> Memory:
        device = "cpu" if self._ordinal < 0 else self._ordinal
        tensor = self._torch.empty(shape, dtype=getattr(self._torch, NAMES[dtype]), device=device)
        return Memory(tensor, tensor.data_ptr())

    def set_output(self, name: str, shape: Shape, dtype: DataType, memory: Memory) -> None:
        if memory.capacity:
            tensor = self._torch._lazy_clone(memory.owner).narrow(memory.axis, 0, memory.length)
        else:
            # The entry must not keep its own key alive.
            tensor, memory.owner = memory.owner, None
        self._tensors[name] = tensor
        _get_outputs()[tensor] = memory, dtype, self._ordinal, self._describe(tensor)
