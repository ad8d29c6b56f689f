"""Arrays that offer only `__cuda_array_interface__`, as Numba's and PyCUDA's do."""

import ctypes
from typing import Any

import numpy as np

from . import _arrays
from ._errors import Error
from ._trt import DataType, ICudaEngine, _activate, _Buffer, _synchronize
from ._types import nptype, volume

_POINTER_DEVICE_ORDINAL = 9


def _call_driver(function: str, name: str, *arguments: Any) -> None:
    if status := getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments):
        raise Error(f"input '{name}' is no valid array on a GPU: {function} gave {status}")


class CudaArray:
    """An output that such libraries can wrap, as `numba.cuda.as_cuda_array` does."""

    def __init__(self, engine: ICudaEngine, shape: _arrays.Shape, dtype: DataType) -> None:
        self._buffer = _Buffer(engine, volume(shape) * dtype.itemsize)
        self.__cuda_array_interface__: dict[str, Any] = {
            "shape": shape,
            "typestr": np.dtype(nptype(dtype)).str,
            "data": (self._buffer.address if volume(shape) else 0, False),
            "version": 3,
        }


class CudaArrays(_arrays.Arrays):
    """The run waits for each input's stream, and its results wait for the run."""

    def __init__(self, engine: ICudaEngine) -> None:
        self._engine = engine
        self._outputs: dict[str, CudaArray] = {}

    def borrow(self, name: str, value: Any, dtype: DataType) -> tuple[int, _arrays.Shape]:
        found = getattr(value, "__cuda_array_interface__", None)
        if found is None or found.get("mask") is not None:
            raise Error(f"input '{name}' expects an array on a GPU without a mask")
        if self._engine.device < 0:
            raise Error(f"input '{name}' is on a GPU, but the model runs on cpu")
        _arrays.check_type(name, dtype, str(np.dtype(found["typestr"])))
        address, shape = found["data"][0], tuple(found["shape"])
        if not volume(shape):
            return address, shape
        for axis, stride in enumerate(found.get("strides") or ()):
            if shape[axis] > 1 and stride != volume(shape[axis + 1 :]) * dtype.itemsize:
                raise Error(f"input '{name}' must be contiguous")
        device = ctypes.c_int()
        arguments = ctypes.byref(device), _POINTER_DEVICE_ORDINAL, ctypes.c_uint64(address)
        _call_driver("cuPointerGetAttribute", name, *arguments)
        _arrays.check_device(name, self._engine.device, f"cuda:{device.value}")
        if stream := found.get("stream"):
            # The default streams are those of the current context.
            handle = ctypes.c_void_p(stream)
            _activate(self._engine, lambda: _call_driver("cuStreamSynchronize", name, handle))
        return address, shape

    def allocate(self, name: str, shape: _arrays.Shape, dtype: DataType) -> int:
        output = self._outputs[name] = CudaArray(self._engine, shape, dtype)
        return output._buffer.address

    def result(self, name: str) -> Any:
        _synchronize(self._engine)
        return self._outputs[name]
