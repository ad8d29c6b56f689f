"""Compiles ONNX and PyTorch models to plans, and runs them on NVIDIA GPUs or on the host.

`compile` and `load` are the short way. The classes beside them have TensorRT's names, and like
TensorRT's they report failure by returning None or False and logging why.
"""

from ._compile import compile as compile
from ._device_arrays import DeviceArray as DeviceArray
from ._errors import Error as Error
from ._errors import Fault as Fault
from ._errors import Logger as Logger
from ._errors import Profiler as Profiler
from ._model import Model as Model
from ._model import TensorInfo as TensorInfo
from ._model import check_faults as check_faults
from ._model import load as load
from ._plugins import *
from ._streams import IStreamReaderV2 as IStreamReaderV2
from ._streams import SeekPosition as SeekPosition
from ._trt import *
from ._types import Dims as Dims
from ._types import Dims2 as Dims2
from ._types import Dims3 as Dims3
from ._types import Dims4 as Dims4
from ._types import DimsHW as DimsHW
from ._types import Permutation as Permutation
from ._types import nptype as nptype
from ._types import volume as volume

# Clients branch on this, so it is the level of TensorRT's API that the package follows. The
# package's own version is that of the distribution, trt-mlir.
__version__ = "10.16.0"

# For CMAKE_PREFIX_PATH: an installed wheel also holds the C++ libraries and their headers.
cmake_prefix_path = __path__[0]

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
fp4 = DataType.FP4
e8m0 = DataType.E8M0
int4 = DataType.INT4
int8 = DataType.INT8
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
bool = DataType.BOOL
