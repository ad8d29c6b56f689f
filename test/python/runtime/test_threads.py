"""Eight threads share an engine. TRT_SOAK_RUNS sets how many inferences they make in all."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

import trt
from engines import build_engine, device_of
from graphs import network, randn, weights
from support import BOUNDS, assert_close, build, reference

THREADS, ROUNDS, MOST_ROWS, WIDTH = 8, 4, 48, 32
RUNS = int(os.environ.get("TRT_SOAK_RUNS", "3200"))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Worker:
    """Runs on rows of `x`, with inputs and outputs at any multiple of 4 bytes."""

    def __init__(self, engine, x, expected, seed):
        device = device_of(engine)
        self.context, self.random = engine.create_execution_context(), random.Random(seed)
        self.stream = torch.cuda.Stream() if device == "cuda" else None
        self.x, self.expected = torch.tensor(x, device=device), expected
        self.inputs, self.outputs = torch.zeros(2, (MOST_ROWS + 1) * WIDTH, device=device)
        self.rows, self.known = 1, {}

    def run(self, count):
        with torch.cuda.stream(self.stream):
            for _ in range(count):
                self.run_once()

    def run_once(self):
        if self.random.random() < 0.2:
            self.rows = self.random.randint(1, MOST_ROWS)
        first = self.random.randrange(4)
        x, y = (
            memory[self.random.randrange(WIDTH) :][: self.rows * WIDTH].view(-1, WIDTH)
            for memory in (self.inputs, self.outputs)
        )
        x.copy_(self.x[first : first + self.rows])
        assert self.context.set_input_shape("x", x.shape)
        self.context.set_tensor_address("x", x.data_ptr())
        self.context.set_tensor_address("y", y.data_ptr())
        assert self.context.execute_async_v3(self.stream.cuda_stream if self.stream else 0)

        # Each result is checked once against the reference, and from then on bit for bit.
        actual = y.cpu().numpy()
        if (first, self.rows) not in self.known:
            assert_close(actual, self.expected[first : first + self.rows], BOUNDS["fp16"])
        checksum = hash(actual.tobytes())
        assert self.known.setdefault((first, self.rows), checksum) == checksum


def test_results_are_right_and_memory_is_flat(target):
    body = """a = MatMul(x, u)  b = Tanh(a)  c = MatMul(b, v)
              d = Softmax(x)  e = MatMul(d, w)  y = Add(c, e)"""
    x = randn(MOST_ROWS + 4, WIDTH)
    matrices = {name: weights(WIDTH, WIDTH, fan_in=WIDTH) for name in "uvw"}
    model = network(body, {"x": x}, dims={"x": ("N", WIDTH)}, **matrices)
    profile = {"x": ((1, WIDTH), (8, WIDTH), (MOST_ROWS, WIDTH))}
    engine = build_engine(model, target, trt.BuilderFlag.FP16, profiles=[profile])
    expected = reference(model, {"x": x})["y"]
    workers = [Worker(engine, x, expected, seed) for seed in range(THREADS)]

    used = []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(ROUNDS):
            if target != "host":
                torch.cuda.synchronize()
            list(pool.map(lambda worker: worker.run(RUNS // THREADS // ROUNDS), workers))
            free, total = torch.cuda.mem_get_info() if target != "host" else (0, 0)
            used.append((resident_bytes(), total - free))
    host_growth, device_growth = np.subtract(used[-1], used[1])
    print(f"{RUNS} runs; the second half adds {host_growth} and {device_growth} bytes")
    assert host_growth < 4 << 20
    # Other processes count too, so this needs the GPU to itself.
    if "TRT_SOAK_RUNS" in os.environ:
        assert device_growth <= 0


def test_threads_share_a_model(target):
    """Each has a stream, and sizes that keep changing. On the host, kernels use the thread pool."""
    x = randn(MOST_ROWS, 4096)
    source = network(
        "a = Softmax(x)  b = Neg(a)  y = Softmax<axis = 1>(b)", {"x": x}, {"x": ("N", 4096)}
    )
    model, expected = build(source, target), reference(source, {"x": x})["y"]
    device = "cpu" if target == "host" else "cuda"

    def work(seed):
        sizes = random.Random(seed)
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            for rows in sizes.choices([1, 7, MOST_ROWS], k=RUNS // THREADS // 16):
                y = model(torch.tensor(x[:rows], device=device))
                assert_close(y.cpu().numpy(), expected[:rows])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
