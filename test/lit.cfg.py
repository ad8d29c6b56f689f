"""Configures lit. After `make build`, `.venv/bin/lit -v test/PATH` runs one test or folder."""

import os
import sys
from pathlib import Path

import lit.formats

source = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", source.parent / "build"))
llvm_bin = lit_config.params.get("llvm_bin", "/usr/lib/llvm-22/bin")

config.name = "trt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "golden", "python", "unit"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test")

config.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm_bin, os.environ["PATH"]])
for name in ("CUDA_HOME", "HOME", "TRT_PTXAS", "XDG_CACHE_HOME"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions.append(("%build", str(build)))
# Turns ONNX's text syntax into a model file.
config.substitutions.append(("%onnx", f"{sys.executable} {source}/Import/Inputs/assemble.py"))
