"""Compiles ONNX models to plans, and runs them on NVIDIA GPUs or on the host.

`compile` and `load` are the short way. The classes beside them have TensorRT's names, and like
TensorRT's they report failure by returning None or False and logging why.
"""

from ._errors import Error, Logger
from ._model import Model, compile, load
from ._trt import (
    Builder,
    BuilderFlag,
    DataType,
    IBuilderConfig,
    ICudaEngine,
    IExecutionContext,
    IHostMemory,
    ILogger,
    INetworkDefinition,
    IOptimizationProfile,
    IOutputAllocator,
    IPlanInspector,
    IProfiler,
    ITensor,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParser,
    ParserError,
    Runtime,
    TensorIOMode,
)
from ._types import Dims, nptype, volume

# Clients branch on this, so it is the level of TensorRT's API that the package follows. The
# package's own version is that of the distribution, trt-mlir.
__version__ = "10.16.0"

float32 = DataType.FLOAT
float16 = DataType.HALF
bfloat16 = DataType.BF16
fp8 = DataType.FP8
int4 = DataType.INT4
int8 = DataType.INT8
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
bool = DataType.BOOL

__all__ = [
    "Builder",
    "BuilderFlag",
    "DataType",
    "Dims",
    "Error",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "IPlanInspector",
    "IProfiler",
    "ITensor",
    "Logger",
    "MemoryPoolType",
    "Model",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ParserError",
    "Runtime",
    "TensorIOMode",
    "compile",
    "load",
    "nptype",
    "volume",
]
