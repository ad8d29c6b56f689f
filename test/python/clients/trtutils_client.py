"""Detects objects with trtutils, which decodes the outputs of the EfficientNMS plugin.

It reads detector.onnx and image.npy, and writes detections.json.
"""

import ctypes
import json
import sys
from pathlib import Path

import numpy as np
import tensorrt
from cuda.bindings import runtime


def run_on_the_host():
    """Replaces the calls of the CUDA runtime by ones on host memory, and allows host code."""
    ok, buffers, make_runtime = runtime.cudaError_t.cudaSuccess, [], tensorrt.Runtime

    def make_host_runtime(logger):
        made = make_runtime(logger)
        made.engine_host_code_allowed = True
        return made

    def allocate(size, *_):
        buffers.append(ctypes.create_string_buffer(int(size)))
        return ok, ctypes.addressof(buffers[-1])

    def copy(target, source, size, *_):
        ctypes.memmove(*(getattr(x, "ctypes", x) for x in (target, source)), int(size))
        return (ok,)

    tensorrt.Runtime = make_host_runtime
    runtime.cudaMalloc = runtime.cudaHostAlloc = allocate
    runtime.cudaMemcpy = runtime.cudaMemcpyAsync = copy
    runtime.cudaStreamCreate = lambda: (ok, runtime.cudaStream_t(0))
    for name in "cudaFree", "cudaFreeHost", "cudaStreamSynchronize", "cudaStreamDestroy":
        setattr(runtime, name, lambda _: (ok,))


def main(target):
    if target == "host":
        run_on_the_host()
    import trtutils
    from trtutils.impls.yolo import YOLO

    trtutils.build_engine("detector.onnx", "detector.engine", timing_cache="timing.cache")
    detector = YOLO("detector.engine", preprocessor="cpu", conf_thres=0, warmup_iterations=1)
    Path("detections.json").write_text(json.dumps(detector.end2end(np.load("image.npy"))))


main(sys.argv[1])
