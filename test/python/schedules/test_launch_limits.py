"""A build fails on a launch beyond its target's limits, so finding one needs no GPU."""

import itertools
import re
import subprocess

import pytest

from graphs import network, randn
from support import check
from trt import _tools

# The most that a block may use on an H100, and on every chip from sm_80 on.
SHARED_BYTES = {"sm_90": 227 * 1024, "sm_80": 99 * 1024}


def attention(name, heads, queries, keys, depth, channels, is_masked):
    def tensor(rows, columns):
        return f"tensor<{heads}x{rows}x{columns}xf16>"

    q, k, v = tensor(queries, depth), tensor(depth, keys), tensor(keys, channels)
    s, y = tensor(queries, keys), tensor(queries, channels)
    return f"""func.func @{name}(%q: {q}, %k: {k}, %v: {v}, %mask: {s}) -> {y} {{
      %s = trt.matmul %q, %k : ({q}, {k}) -> {s}
      %masked = trt.elementwise add %s, %mask : ({s}, {s}) -> {s}
      %p = trt.softmax {"%masked" if is_masked else "%s"} {{axis = 2}} : ({s}) -> {s}
      %y = trt.matmul %p, %v : ({s}, {v}) -> {y}
      return %y : {y}
    }}"""


@pytest.mark.parametrize("chip", SHARED_BYTES)
def test_attention_fits_shared_memory(chip):
    sizes = itertools.product(
        [(2, 1, 3000), (12, 197, 197), (64, 1024, 1024)],
        [(32, 32), (64, 64), (80, 80), (128, 128), (192, 128), (64, 256), (256, 8), (256, 256)],
        [False, True],
    )
    text = "".join(attention(f"f{i}", *a, *b, c) for i, (a, b, c) in enumerate(sizes))
    kernel_passes = "builtin.module(kernel-apply-schedule,kernel-check-launch)"
    passes = f"trt-fuse{{target={chip}}},trt-lower,{kernel_passes}"
    done = subprocess.run(
        [_tools.path("trt-opt"), f"--pass-pipeline=builtin.module({passes})"],
        input=text,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("_attention<") == text.count("func.func")
    assert max(map(int, re.findall(r"shared_bytes = (\d+)", done.stdout))) <= SHARED_BYTES[chip]


def test_attention_that_fills_shared_memory_runs(target):
    inputs = {"q": randn(12, 197, 64) / 8, "k": randn(12, 64, 197), "v": randn(12, 197, 256)}
    body = "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)"
    check(network(body, inputs), inputs, target, "fp16", schedule="attention")
