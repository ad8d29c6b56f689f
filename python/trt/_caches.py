"""Caches that grow in place, where nothing that the caller holds could tell."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import _arrays
from ._arrays import Shape
from ._errors import Error
from ._trt import DataType, ICudaEngine, IExecutionContext
from ._types import NAMES

# How the assertions of `trt-grow-caches` begin.
_REFUSALS = "to grow in place, expected", "with a capacity, expected"


class Caches:
    """The outputs of an engine that extend an input."""

    def __init__(self, engine: ICudaEngine) -> None:
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        pairs = {name: past for name in names if (past := engine.get_cache_input(name))}
        self.presents = {name: index for index, name in enumerate(pairs)}
        self.pasts = list(pairs.values())
        self.kinds = [(engine.get_cache_axis(x), engine.get_tensor_dtype(x)) for x in pairs]
        self.device, self.limit = engine.device, engine.max_cache_capacity


class Block(NamedTuple):
    """The memory of the caches at `members`, which have one shape and type."""

    owner: Any
    axis: int
    members: list[int]


@dataclass(eq=False)
class Store:
    """Holds the caches of several steps, each of which is the start of the next."""

    caches: Caches
    # The rows that it has room for. With 0, the caches are dense, and lie elsewhere.
    capacity: int = 0
    blocks: list[Block] = field(default_factory=list)
    addresses: dict[int, int] = field(default_factory=dict)
    # Those of the latest step. Only that one can grow in place.
    shapes: list[Shape] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def claim(self, shapes: list[Shape]) -> bool:
        """Whether the step with these shapes may grow in place. Of several models, only one may."""
        with self._lock:
            if shapes != self.shapes:
                return False
            self.shapes = []
            return True


class Keeper(ABC):
    """Arrays whose outputs can lie in a `Store`."""

    @abstractmethod
    def keeps(self, names: Sequence[str]) -> bool:
        """Whether these outputs can."""

    @abstractmethod
    def remember(self, outputs: Sequence[Any], store: Store) -> None:
        """Notes the caches that one step returns."""

    @abstractmethod
    def find_store(self, values: Sequence[Any]) -> Store | None:
        """The store of `values`, if they are the caches of one step, and have not changed."""

    @abstractmethod
    def reserve(self, count: int, shape: Shape, dtype: DataType) -> tuple[Any, Sequence[int]]:
        """The owner of memory for so many tensors, and their addresses."""

    @abstractmethod
    def view(self, block: Block, length: int) -> Sequence[Any]:
        """The first rows of each of a block's tensors."""


class Growth:
    """Where the caches of one run lie.

    They are dense until the caller hands the outputs back. Then they move to memory with room to
    spare, and move again when that is full or when a step starts from an older one's outputs.
    """

    def __init__(self, caches: Caches, inputs: Mapping[str, Any], keeper: Keeper) -> None:
        self._caches, self._keeper = caches, keeper
        self._is_kept = keeper.keeps(list(caches.presents))
        self._source = self._target = Store(caches)
        # The address and the shape of each input that is read with a capacity.
        self.pasts: dict[str, tuple[int, Shape]] = {}
        # By position, the shapes of the outputs that lie in the target.
        self._stored: dict[int, Shape] = {}

        values = [*map(inputs.__getitem__, caches.pasts)]
        source = keeper.find_store(values) if self._is_kept else None
        if not source or source.capacity > caches.limit:
            return
        if (source.caches.kinds, source.caches.device) != (caches.kinds, caches.device):
            return
        shapes = [x.shape for x in values]
        longest = max(shape[axis] for shape, (axis, _) in zip(shapes, caches.kinds, strict=True))
        if source.capacity:
            self._source = source
            places = zip(map(source.addresses.__getitem__, range(len(shapes))), shapes, strict=True)
            self.pasts = dict(zip(caches.pasts, places, strict=True))
        if longest < source.capacity and source.claim(shapes):
            self._target = source
        else:
            self._target = self._make_store(shapes, (3 * longest // 2 + 128) // 64 * 64)

    def _make_store(self, shapes: Sequence[Shape], capacity: int) -> Store:
        store, groups = Store(self._caches, min(capacity, self._caches.limit)), defaultdict(list)
        for index, (shape, (axis, dtype)) in enumerate(
            zip(shapes, self._caches.kinds, strict=True)
        ):
            groups[(*shape[:axis], store.capacity, *shape[axis + 1 :]), axis, dtype].append(index)
        for (shape, axis, dtype), members in groups.items():
            owner, addresses = self._keeper.reserve(len(members), shape, dtype)
            store.blocks.append(Block(owner, axis, members))
            store.addresses.update(zip(members, addresses, strict=True))
        return store

    def give_up(self, error: Error) -> bool:
        """Makes the outputs dense, if `error` is the plan's refusal to keep them otherwise."""
        if not self._target.capacity or not any(words in str(error) for words in _REFUSALS):
            return False
        self._target, self._stored = Store(self._caches), {}
        return True

    def tell(self, context: IExecutionContext) -> bool:
        if self._target.capacity and self._target is self._source:
            return context.set_caches_in_place(self._target.capacity)
        return context.set_cache_capacities(self._source.capacity, self._target.capacity)

    def place(self, name: str, shape: Shape) -> int | None:
        """The address of an output, unless it is to be dense."""
        index, capacity = self._caches.presents.get(name), self._target.capacity
        if index is None or not capacity or shape[self._caches.kinds[index][0]] > capacity:
            return None
        self._stored[index] = shape
        return self._target.addresses[index]

    def finish(self, arrays: _arrays.Arrays) -> dict[str, Any]:
        """The outputs that are caches, once the run is enqueued."""
        store, stored, outputs = self._target, self._stored, {}
        for block in store.blocks:
            lengths = [stored[i][block.axis] if i in stored else None for i in block.members]
            views = {n: self._keeper.view(block, n) for n in set(lengths) if n is not None}
            for place, (index, length) in enumerate(zip(block.members, lengths, strict=True)):
                if length is not None:
                    outputs[index] = views[length][place]
        results = {
            name: outputs[index] if index in outputs else arrays.result(name)
            for name, index in self._caches.presents.items()
        }
        # If some have outgrown the store, no step goes on in it.
        is_whole = len(stored) == len(results)
        store.shapes = [*map(stored.__getitem__, range(len(stored)))] if is_whole else []
        if self._is_kept:
            self._keeper.remember([*results.values()], store if is_whole else Store(self._caches))
        return results


class _Step(NamedTuple):
    store: Store
    tensors: list[weakref.ref[Any]]
    layouts: list[Any]


# By the identity of the first tensor, for as long as that lives.
_steps: dict[int, _Step] = {}


class TorchCaches(_arrays.Torch, Keeper):
    """The outputs are copy-on-write views, so a write to one step's does not reach another's."""

    def keeps(self, names: Sequence[str]) -> bool:
        # PyTorch makes those copies on the default stream.
        return not self.queue.stream

    def unshare(self, inputs: Mapping[str, Any], names: Sequence[str]) -> Mapping[str, Any]:
        """Taking a view's address copies it on the default stream, which others do not wait for."""
        is_view = self._torch._C._is_cow_tensor
        return {**inputs, **{n: inputs[n].clone() for n in names if is_view(inputs[n])}}

    def _describe(self, tensors: Sequence[Any]) -> list[Any]:
        # `data_ptr` would count as a write.
        kind = self._torch.Tensor
        getters = self._torch._C._data_address, kind.storage_offset, kind.size, kind.stride
        return [[*map(get, tensors)] for get in getters]

    def remember(self, outputs: Sequence[Any], store: Store) -> None:
        key, steps = id(outputs[0]), _steps
        first = weakref.ref(outputs[0], lambda _: steps.pop(key, None))
        _steps[key] = _Step(store, [first, *map(weakref.ref, outputs[1:])], self._describe(outputs))

    def find_store(self, values: Sequence[Any]) -> Store | None:
        step = _steps.get(id(values[0]))
        if not step or [id(tensor()) for tensor in step.tensors] != [*map(id, values)]:
            return None
        return step.store if step.layouts == self._describe(values) else None

    def reserve(self, count: int, shape: Shape, dtype: DataType) -> tuple[Any, Sequence[int]]:
        kind, device = getattr(self._torch, NAMES[dtype]), self._device
        block = self._torch.empty(count, *shape, dtype=kind, device=device)
        return block, [block.data_ptr() + i * block.nbytes // count for i in range(count)]

    def view(self, block: Block, length: int) -> Sequence[Any]:
        rows = self._torch._lazy_clone(block.owner).narrow(block.axis + 1, 0, length)
        return tuple(rows.unbind())
