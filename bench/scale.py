"""Measures how a build's time and memory grow with a graph's nodes, and with a model's weights.

It needs no GPU. Times are of the CPU, over all threads, with an empty kernel cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trt._tools import path

WIDTH = 32


class Graph:
    """Collects nodes. An array among a node's inputs becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.random = np.random.default_rng(0)

    def input(self, *shape: int | str, element: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", element, shape))
        return self.inputs[-1].name

    def weights(self, *shape: int) -> Any:
        return self.random.standard_normal(shape, np.float32) / np.float32(WIDTH**0.5)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for x in inputs:
            if not isinstance(x, str):
                self.constants.append(numpy_helper.from_array(x, f"c{len(self.constants)}"))
            names.append(x if isinstance(x, str) else self.constants[-1].name)
        result = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        element = self.inputs[0].type.tensor_type.elem_type
        results = [helper.make_tensor_value_info(name, element, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "scale", self.inputs, results, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def repeat(g: Graph, count: int, x: str, step: Callable[[str], str]) -> list[str]:
    """The results of `step`, each from the one before, until there are `count` nodes."""
    results = [x]
    while len(g.nodes) < count:
        results.append(step(results[-1]))
    return results[1:]


def chain(g: Graph, count: int) -> list[str]:
    return repeat(g, count, g.input(8, WIDTH), lambda x: g("Tanh", g("Add", x, g.weights(WIDTH))))[
        -1:
    ]


def views(g: Graph, count: int) -> list[str]:
    def step(x: str) -> str:
        x = g("Reshape", g("Transpose", x), np.array([8, WIDTH]))
        return g("Add", x, g("Relu", x))

    return repeat(g, count, g.input(8, WIDTH), step)[-1:]


def fan(g: Graph, count: int) -> list[str]:
    x = g.input(8, WIDTH)
    branches = repeat(g, count, x, lambda _: g("Relu", g("Mul", x, g.weights(WIDTH))))
    return [g("Concat", *branches, axis=1)]


def ends(g: Graph, count: int) -> list[str]:
    """As many inputs and outputs as nodes."""
    return repeat(g, count, "", lambda _: g("Relu", g.input(8, WIDTH)))


def products(g: Graph, count: int) -> list[str]:
    def step(x: str) -> str:
        return g("Relu", g("Add", g("MatMul", x, g.weights(WIDTH, WIDTH)), g.weights(WIDTH)))

    return repeat(g, count, g.input(64, WIDTH), step)[-1:]


def heads(g: Graph, count: int) -> list[str]:
    """Products of one input, whose results are summed."""
    x = g.input(64, WIDTH)
    parts = repeat(g, count, x, lambda _: g("Softmax", g("MatMul", x, g.weights(WIDTH, WIDTH))))
    return [g("Sum", *parts)]


def tree(g: Graph, count: int) -> list[str]:
    """Pointwise ops that are many, but not deep."""
    x = g.input(8, WIDTH)
    values = repeat(g, count // 2, x, lambda _: g("Mul", x, g.weights(WIDTH)))
    while len(values) > 1:
        values = [*values[2:], g("Max", *values[:2])]
    return values


def gates(g: Graph, count: int) -> list[str]:
    """Quantized products, and pointwise ones between them."""

    def step(x: str) -> str:
        scale, w = np.array(0.03, np.float32), (40 * g.weights(WIDTH, WIDTH)).astype(np.int8)
        x = g("DequantizeLinear", g("QuantizeLinear", x, scale), scale)
        y = g("MatMul", x, g("DequantizeLinear", w, scale))
        return g("MatMul", g("Mul", y, g("Sigmoid", y)), g.weights(WIDTH, WIDTH))

    return repeat(g, count, g.input(64, WIDTH), step)[-1:]


def convolutions(g: Graph, count: int) -> list[str]:
    def step(x: str) -> str:
        y = g("Conv", x, g.weights(WIDTH, WIDTH, 3, 3), pads=[1, 1, 1, 1])
        y = g("BatchNormalization", y, *(1 + g.weights(WIDTH) ** 2 for _ in range(4)))
        return g("Relu", g("Add", x, y))

    return repeat(g, count, g.input(1, WIDTH, 8, 8), step)[-1:]


def transformer(g: Graph, count: int) -> list[str]:
    """With a dynamic length, and the arithmetic on shapes that exporters write."""

    def step(x: str) -> str:
        normal = g("LayerNormalization", x, g.weights(WIDTH))
        split = g("Concat", g("Shape", x, end=2), np.array([2, WIDTH // 2]), axis=0)
        q, k, v = (
            g(
                "Transpose",
                g("Reshape", g("MatMul", normal, g.weights(WIDTH, WIDTH)), split),
                perm=p,
            )
            for p in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        y = g("Transpose", g("MatMul", g("Softmax", g("MatMul", q, k)), v), perm=[0, 2, 1, 3])
        y = g("MatMul", g("Reshape", y, g("Shape", x)), g.weights(WIDTH, WIDTH))
        return g("Add", x, g("Gelu", y))

    return repeat(g, count, g.input(2, "length", WIDTH), step)[-1:]


SHAPES = {
    shape.__name__: shape
    for shape in (chain, views, fan, tree, ends, products, heads, gates, convolutions, transformer)
}


def write_graph(shape: str, count: int, file: Path) -> None:
    g = Graph()
    onnx.save(g.model(SHAPES[shape](g, count)), file)


def write_heavy_model(size: int, file: Path) -> int:
    """A chain of FP16 products with about `size` bytes of weights. Returns their exact size."""
    g, width = Graph(), 2048
    x, matrix = g.input(64, width, element=TensorProto.FLOAT16), g.weights(width, width).astype("e")
    with file.with_suffix(".bin").open("wb") as data:
        while data.tell() < size:
            # Equal weights would be stored once.
            matrix[0, 0] = len(g.nodes)
            tensor = TensorProto(name=f"w{len(g.nodes)}", dims=matrix.shape)
            tensor.data_type, tensor.data_location = TensorProto.FLOAT16, TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=Path(data.name).name)
            tensor.external_data.add(key="offset", value=str(data.tell()))
            data.write(matrix.tobytes())
            g.constants.append(tensor)
            x = g("MatMul", x, tensor.name)
        onnx.save(g.model([x]), file)
        return data.tell()


def measure(file: Path, target: str, timeout_s: float = 600) -> tuple[float, int]:
    """The CPU seconds of a build, and its most resident bytes beside those of mapped files."""
    command = [str(path("trt-translate")), "--onnx-to-plan", str(file), f"--target={target}"]
    with tempfile.TemporaryDirectory() as cache:
        process = subprocess.Popen(
            [*command, "--fp16", "-o", os.devnull], env=os.environ | {"XDG_CACHE_HOME": cache}
        )
        most, deadline = 0, time.monotonic() + timeout_s
        while not (end := os.wait4(process.pid, os.WNOHANG))[0]:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    most = max(most, 1024 * int(line.split()[1]))
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.01)
    process.returncode = os.waitstatus_to_exitcode(end[1])
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return end[2].ru_utime + end[2].ru_stime, most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="*", default=[*SHAPES, "weights"], help=f"weights, {', '.join(SHAPES)}")
    add("--nodes", type=int, nargs=2, default=[2000, 20000])
    add("--gigabytes", type=float, default=10, help="the size of the weights")
    add("--target", default="sm_90")
    add("--timeout", type=float, default=600, help="seconds allowed for one build")
    arguments = parser.parse_args()
    has_failed = False
    for shape in arguments.shapes:
        with tempfile.TemporaryDirectory() as folder:
            file, cells = Path(folder) / "model.onnx", []
            try:
                if shape == "weights":
                    size = write_heavy_model(int(arguments.gigabytes * 1e9), file)
                    seconds, most = measure(file, arguments.target, arguments.timeout)
                    cells.append(
                        f"{size / 1e9:.1f} GB: {seconds:.1f} s, {most / size:.2f} times that"
                    )
                for count in arguments.nodes if shape != "weights" else []:
                    write_graph(shape, count, file)
                    seconds, most = measure(file, arguments.target, arguments.timeout)
                    cells.append(f"{count} nodes: {seconds:5.1f} s {most / 1e6:5.0f} MB")
            except subprocess.CalledProcessError as error:
                has_failed = True
                cells.append(f"ended with status {error.returncode}")
        print(f"{shape:13}", *cells, sep="   ", flush=True)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
