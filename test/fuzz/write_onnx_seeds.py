"""Writes the models of ONNX's node tests into a folder, with small inputs as initializers too."""

import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
with warnings.catch_warnings(action="ignore"):
    cases = load_model_tests(kind="node")
for case in cases:
    graph = case.model.graph
    for value, array in zip(graph.input, case.data_sets[0][0], strict=False):
        if isinstance(array, np.ndarray) and array.dtype == np.int64 and array.size <= 8:
            graph.initializer.append(numpy_helper.from_array(array, value.name))
    if case.model.ByteSize() <= 2048:
        (folder / case.name).write_bytes(case.model.SerializeToString())
