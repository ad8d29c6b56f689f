"""How one run borrows its inputs from an array library, and makes its outputs."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ._errors import Error
from ._trt import DataType, ICudaEngine, _Borrowed, _Buffer, _synchronize
from ._types import NAMES, PACKED, dlpack_type, nptype, volume

Shape = tuple[int, ...]

# In a plan, this sets an output apart from an input that has its name.
ECHO = "trt.output:"


class Event(Protocol):
    """A point in the work on a stream."""

    def query(self) -> bool:
        """Whether the device has passed it."""

    def synchronize(self) -> None:
        """Waits until it has."""


class Queue:
    """Where a run goes. This one is the default stream, and its results wait."""

    stream = 0
    waits = True

    def allocate_scratch(self, size: int) -> Any:
        """Returns a tensor of working memory for a run that is being captured."""
        raise Error("only a call with PyTorch's tensors can be captured in a CUDA graph")

    def follow(self, event: Event) -> None:
        """Makes the run start after `event`."""
        event.synchronize()

    def mark(self, last: Event | None) -> Event | None:
        """Returns an event that follows the runs so far, given the one for those before this."""
        return last


class Arrays(ABC):
    """The tensors of one run. It holds whatever must live until the run is enqueued."""

    queue = Queue()

    @abstractmethod
    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, Shape]:
        """Returns the address and the shape of an input."""

    @abstractmethod
    def allocate(self, name: str, shape: Shape, dtype: DataType) -> int:
        """Returns the address of a new output."""

    @abstractmethod
    def result(self, name: str) -> Any:
        """Returns an output, once the run is enqueued."""


def check_type(name: str, dtype: DataType, found: str) -> None:
    if found != NAMES[dtype]:
        raise Error(f"input '{name}' expects {NAMES[dtype]}, got {found}")


def check_device(name: str, ordinal: int, found: str) -> None:
    expected = "cpu" if ordinal < 0 else f"cuda:{ordinal}"
    if found != expected:
        raise Error(f"input '{name}' is on {found}, but the model runs on {expected}")


def _bytes(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A view that has the buffer protocol, which the types of ml_dtypes lack."""
    return array.reshape(-1).view(np.uint8)


def _to_plan(name: str, value: Any, dtype: DataType) -> tuple[np.ndarray[Any, Any], Shape]:
    """An input's bytes as a plan reads them, and its shape."""
    array = np.asarray(value, order="C")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    check_type(name, dtype, str(array.dtype))
    data = _bytes(array)
    if dtype in PACKED:
        bits = np.unpackbits(data[:, None], axis=1, count=PACKED[dtype], bitorder="little")
        data = np.packbits(bits, bitorder="little")
    return data, array.shape


class Output:
    """The bytes that a plan writes, and the array that they mean."""

    def __init__(self, shape: Shape, dtype: DataType) -> None:
        self._array = np.empty(shape, nptype(dtype))
        self._width = PACKED.get(dtype)
        self.data = _bytes(self._array)
        if self._width:
            self.data = self.data[: (self._array.size * self._width + 7) // 8]

    def finish(self) -> np.ndarray[Any, Any]:
        if self._width:
            bits = np.unpackbits(self.data, count=self._array.size * self._width, bitorder="little")
            fields = np.packbits(bits.reshape(-1, self._width), axis=1, bitorder="little")
            _bytes(self._array)[:] = fields[:, 0]
        return self._array


class NumPyOnHost(Arrays):
    """NumPy arrays, used in place."""

    def __init__(self) -> None:
        self._inputs: list[np.ndarray[Any, Any]] = []
        self._outputs: dict[str, Output] = {}

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, Shape]:
        data, shape = _to_plan(name, value, dtype)
        self._inputs.append(data)
        return data.ctypes.data, shape

    def allocate(self, name: str, shape: Shape, dtype: DataType) -> int:
        output = self._outputs[name] = Output(shape, dtype)
        return output.data.ctypes.data

    def result(self, name: str) -> Any:
        return self._outputs[name].finish()


class NumPyOnGpu(Arrays):
    """NumPy arrays, copied through `buffers`, which later runs use again."""

    def __init__(self, engine: ICudaEngine, buffers: dict[str, _Buffer]) -> None:
        self._engine = engine
        self._buffers = buffers
        self._outputs: dict[str, Output] = {}

    def _buffer(self, name: str, size: int) -> _Buffer:
        if name not in self._buffers or self._buffers[name].size < size:
            self._buffers[name] = _Buffer(self._engine, size)
        return self._buffers[name]

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, Shape]:
        data, shape = _to_plan(name, value, dtype)
        buffer = self._buffer(name, data.size)
        buffer.upload(data)
        return buffer.address, shape

    def allocate(self, name: str, shape: Shape, dtype: DataType) -> int:
        output = self._outputs[name] = Output(shape, dtype)
        return self._buffer(name, output.data.size).address

    def result(self, name: str) -> Any:
        self._buffers[name].download(self._outputs[name].data)
        return self._outputs[name].finish()


class _TorchQueue(Queue):
    """PyTorch's current stream. Its allocator makes a run capturable."""

    waits = False

    def __init__(self, ordinal: int, stream: int) -> None:
        self._torch, self.stream = sys.modules["torch"], stream
        self._stream = self._torch.cuda.current_stream(ordinal)

    def allocate_scratch(self, size: int) -> Any:
        # The graph's pool keeps this for as long as the graph lives, and no longer.
        return self._torch.empty(size, dtype=self._torch.uint8, device=self._stream.device)

    def follow(self, event: Event) -> None:
        self._stream.wait_event(event)

    def mark(self, last: Event | None) -> Event | None:
        return self._stream.record_event(last)


# PyTorch takes longer to describe a stream than a graph takes to launch.
_get_torch_queue = functools.lru_cache(_TorchQueue)


def find_torch_queue(ordinal: int) -> Queue:
    if ordinal < 0:
        return Arrays.queue
    return _get_torch_queue(ordinal, sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal))


class Torch(Arrays):
    """PyTorch tensors on its current stream."""

    def __init__(self, ordinal: int) -> None:
        self._torch = sys.modules["torch"]
        self._ordinal = ordinal
        self._device = "cpu" if self._ordinal < 0 else self._ordinal
        self._tensors: dict[str, Any] = {}
        self.queue = find_torch_queue(ordinal)

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, Shape]:
        check_device(name, self._ordinal, str(value.device))
        check_type(name, dtype, str(value.dtype).removeprefix("torch."))
        tensor = self._tensors[name] = value.resolve_neg().contiguous()
        return tensor.data_ptr(), tuple(tensor.shape)

    def allocate(self, name: str, shape: Shape, dtype: DataType) -> int:
        self._tensors[name] = self._torch.empty(
            shape, dtype=getattr(self._torch, NAMES[dtype]), device=self._device
        )
        return int(self._tensors[name].data_ptr())

    def result(self, name: str) -> Any:
        return self._tensors[name]


class DLPack(Arrays):
    """Tensors of any other library, whose stream DLPack does not reveal.

    So the producer orders its work before the default stream, and the run waits for that stream.
    """

    _DEVICE_CPU, _DEVICE_CUDA = 1, 2
    _LEGACY_DEFAULT_STREAM = 1

    def __init__(self, engine: ICudaEngine, example: Any) -> None:
        self._engine = engine
        self._ordinal = engine.device
        self._inputs: list[_Borrowed] = []
        self._outputs: dict[str, object] = {}
        if hasattr(example, "__array_namespace__"):
            library = example.__array_namespace__()
        else:
            library = sys.modules.get(type(example).__module__.partition(".")[0])
        self._convert = getattr(library, "from_dlpack", lambda tensor: tensor)

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, Shape]:
        if not hasattr(value, "__dlpack__"):
            raise Error(f"input '{name}' expects a tensor with DLPack, got {type(value).__name__}")
        kind, index = value.__dlpack_device__()
        devices = {self._DEVICE_CPU: "cpu", self._DEVICE_CUDA: f"cuda:{index}"}
        check_device(name, self._ordinal, devices.get(kind, f"DLPack device type {kind}"))

        stream = None if self._ordinal < 0 else self._LEGACY_DEFAULT_STREAM
        try:
            # Only a versioned capsule can hold a tensor that is read-only.
            capsule = value.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__(stream=stream)
        tensor = _Borrowed(capsule)
        if tensor.dlpack_type != dlpack_type(dtype):
            found = getattr(value, "dtype", "another type")
            raise Error(f"input '{name}' expects {NAMES[dtype]}, got {found}")
        if not tensor.is_contiguous:
            raise Error(f"input '{name}' must be contiguous")
        self._inputs.append(tensor)
        return tensor.address, tuple(tensor.shape or ())

    def allocate(self, name: str, shape: Shape, dtype: DataType) -> int:
        buffer = _Buffer(self._engine, volume(shape) * dtype.itemsize)
        self._outputs[name] = buffer.share(shape, dlpack_type(dtype))
        return buffer.address

    def result(self, name: str) -> Any:
        _synchronize(self._engine)
        return self._convert(self._outputs[name])


def to_weights(name: str, value: Any, dtype: DataType, shape: Sequence[int]) -> Any:
    """A copy of a NumPy array or a PyTorch tensor, in the type of the weights that it replaces."""
    if are_torch([value]):
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    array = np.asarray(value)
    if array.shape != tuple(shape):
        raise Error(f"the weights '{name}' have the shape {tuple(shape)}, got {array.shape}")
    if "float" not in NAMES[dtype] or "float" not in array.dtype.name:
        check_type(name, dtype, array.dtype.name)
    return array.astype(nptype(dtype), order="C")


def are_numpy(values: Sequence[Any]) -> bool:
    return all(isinstance(value, np.ndarray | np.generic) for value in values)


def are_torch(values: Sequence[Any]) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and all(isinstance(value, torch.Tensor) for value in values)
