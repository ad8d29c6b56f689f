"""Writes the files that every later release must still open, to test/golden/<release>.

Run it once for each release, and never change what it has written. On a machine without a GPU,
the timing cache stays empty.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

import trt
from engines import build_plan
from graphs import network, parse, randn, weights
from support import has_h100, tool

Flag = trt.BuilderFlag
LOOP = """(float[N, 4] x) => (float[N, 4] y, float[?] steps) {
    y = Loop("", yes, x) <body = g(int64 i, bool c, float[N, 4] a) => (bool go, float[N, 4] b)
    {
        b = Add(a, a)  most = ReduceMax<keepdims = 0>(b)  go = Less(most, limit)
    }>
    top = ReduceMax<keepdims = 0>(y)  steps = Range(limit, top, one)
}"""
RESHAPE = (
    "(float[N, 12] x, int64[2] size) => (float[?, ?] y) { r = Reshape(x, size)  y = Softmax(r) }"
)


def list_cases():
    """By name: a model, its inputs, and the flags and the profile of its plans."""
    image = {"x": randn(3, 8, 6, 6)}
    body = "c = Conv<pads = [1, 1, 1, 1]>(x, w, b)  y = Relu(c)"
    w, b = weights(8, 8, 3, 3, fan_in=72), randn(8)
    shapes = {"x": [(rows, 8, 6, 6) for rows in (1, 3, 4)]}
    sizes = {"x": [(1, 12), (2, 12), (8, 12)], "size": [[-1, 2], [-1, 3], [-1, 6]]}
    return {
        "convolution": (
            network(body, image, dims={"x": ("N", 8, 6, 6)}, w=w, b=b),
            image,
            [Flag.FP16, Flag.REFIT, Flag.WEIGHT_STREAMING],
            [shapes],
        ),
        "loop": (parse(LOOP, yes=True, limit=100.0, one=1.0), {"x": randn(3, 4)}, [], []),
        "reshape": (parse(RESHAPE), {"x": randn(5, 12), "size": np.int64([-1, 4])}, [], [sizes]),
    }


def main(release):
    folder = Path(__file__).parents[1] / "golden" / release
    folder.mkdir()
    for name, (model, inputs, flags, profiles) in list_cases().items():
        stem = folder / name
        onnx.save(model, f"{stem}.onnx")
        np.savez(f"{stem}.npz", **inputs)
        tool("trt-translate", "--import-onnx", f"{stem}.onnx", "-o", f"{stem}.mlir")
        for target in "host", "sm_90", "sm_80":
            plan = build_plan(model, target, *flags, profiles=profiles)
            Path(f"{stem}.{target}.plan").write_bytes(plan)

    model, inputs, *_ = list_cases()["convolution"]
    options = {"precision": "fp16", "shapes": {"x": [inputs["x"].shape] * 3}}
    level = 4 if has_h100() else 3
    trt.compile(model, optimization_level=level, timing_cache=folder / "timing.cache", **options)
    cache = {"calibration_method": "minmax", "calibration_cache": folder / "calibration.cache"}
    trt.compile(model, "host", "int8", calibration=[inputs], **cache)


if __name__ == "__main__":
    main(*sys.argv[1:])
