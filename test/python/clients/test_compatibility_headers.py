"""A C++ program that was written for TensorRT compiles and runs."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx

import graphs
import trt
from support import ROOT

HERE = Path(__file__).parent


def test_quick_start(tmp_path):
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    libraries = Path(trt.cmake_prefix_path) / "lib"
    command = ["c++", "-std=c++17", "-Wall", "-Werror", HERE / "programs/quick_start.cpp"]
    command += ["-I", ROOT / "include", "-isystem", cuda / "include"]
    command += ["-L", libraries, "-ltrt_compiler", "-ltrt_runtime", f"-Wl,-rpath,{libraries}"]
    command += ["-L", cuda / "lib64", "-L", cuda / "lib", "-lcudart_static"]
    subprocess.run([*command, "-o", tmp_path / "program"], check=True)

    text = "(float[n, 2] x) => (float[n, 3] y) { y = MatMul(x, w) }"
    onnx.save(graphs.parse(text, w=np.eye(2, 3, dtype=np.float32)), tmp_path / "model.onnx")
    printed = subprocess.check_output([tmp_path / "program", tmp_path / "model.onnx"], text=True)
    assert printed.split() == ["0", "1", "2"]
