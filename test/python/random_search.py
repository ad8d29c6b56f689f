"""Compares trt with ONNX Runtime on random graphs, and shrinks each graph that fails.

python test/python/random_search.py --count 10000 --target host --jobs 16
"""

import argparse
import collections
import contextlib
import dataclasses
import logging
import multiprocessing
import os
import pickle
import queue
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import onnxruntime

import trt
from random_graphs import Value, generate
from support import has_h100, precision_options

# The relative size of one rounding, with room for the order of sums.
ROUNDING = {"fp32": 2e-6, "tf32": 2**-11, "fp16": 2**-11, "bf16": 2**-8}
# A value next to a tie is seldom pushed over it, so a miss is judged again on more runs.
NOISY_RUNS, MORE_NOISY_RUNS = 8, 128
# What trt's errors may be, as multiples of the noisy runs': the largest and the mean.
MARGINS = np.array([8, 3])
TIMEOUT_S = 120


# Not trt's fault: ONNX Runtime refuses the graph, or its values are too large to compare.
UNDECIDED = "undecided"
# The kinds of schedule in the plans so far, each once for a plan.
reached = collections.Counter()


def _session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def evaluate(graph):
    """Every step's value in each run, by name, or None unless all are finite."""
    values = [value for value, _ in graph.steps]
    try:
        session = _session(dataclasses.replace(graph, outputs=values).model())
        runs = [session.run(None, inputs) for inputs in graph.runs]
    except Exception:
        return None
    if not all(np.isfinite(x).all() for run in runs for x in run):
        return None
    return [{value.name: x for value, x in zip(values, run, strict=True)} for run in runs]


def _in_fp64(graph, inputs):
    """The outputs by ONNX's own evaluator. It is slow, but its long sums are exact."""

    def widen(named):
        return {name: np.asarray(x, "d") if x.dtype == "f" else x for name, x in named.items()}

    model = dataclasses.replace(graph, constants=widen(graph.constants)).model()
    try:
        outputs = onnx.reference.ReferenceEvaluator(model).run(None, widen(inputs))
    except Exception:
        return None
    return {y.name: x for y, x in zip(graph.outputs, outputs, strict=True)}


def _errors(actual, exact):
    """The mean notices a small, wide error, which one value next to a tie would hide."""
    distance = np.abs(actual - exact)
    return np.array([distance.max(), distance.mean()]) if distance.size else np.zeros(2)


def _tolerances(graph, expected, runs):
    """How far each output moves when every input and step is off by about a rounding.

    So a graph that cancels, or rounds next to a tie, gets the room that it needs and no other does.
    """
    size, random = ROUNDING[graph.precision], np.random.default_rng(0)

    def disturb(v):
        return f""" {v}_e = RandomNormalLike<scale = {size:.9f}, seed = {v.name[1:]}.0>({v}_raw)
                    {v}_m = Abs({v}_raw)  {v}_f = Constant<value_float = 0.1>()
                    {v}_s = Add({v}_m, {v}_f)  {v}_d = Mul({v}_e, {v}_s)
                    {v} = Add({v}_raw, {v}_d)"""

    def jitter(x):
        return np.asarray(x * (1 + size * random.standard_normal(x.shape)), np.float32)

    session = _session(graph.model(after_step=disturb))
    for inputs, exact in zip(graph.runs, expected, strict=True):
        worst = dict.fromkeys((y.name for y in graph.outputs), size / 8)
        for _ in range(runs):
            results = session.run(None, {name: jitter(x) for name, x in inputs.items()})
            for name, y in zip(worst, results, strict=True):
                worst[name] = np.maximum(worst[name], _errors(y, exact[name]))
        yield {name: MARGINS * distance for name, distance in worst.items()}


def _profile(graph):
    shapes = {}
    for name, value in graph.inputs.items():
        sizes = np.array([run[name].shape for run in graph.runs], np.int64)
        if any(isinstance(size, str) for size in value.shape):
            most = sizes.max(0) + [1000 * (size == "P") for size in value.shape]
            shapes[name] = (sizes.min(0).tolist(), sizes[0].tolist(), most.tolist())
    return shapes


def _grows_alike(model, inputs):
    """Whether caches that are handed back, and so grow in place, give what dense ones do."""
    pasts = {name: past for name in model.outputs if (past := model._engine.get_cache_input(name))}
    dense, kept = dict(inputs), dict(inputs)
    for _ in range(4 * bool(pasts)):
        try:
            expected = model.run(dense)
        except trt.Error:
            # The caches have reached lengths that the graph or its profile does not take.
            break
        actual = model.run(kept, keep=pasts)
        for name, y in expected.items():
            if y.tobytes() != (actual[name].numpy() if name in pasts else actual[name]).tobytes():
                return False
        dense |= {past: expected[name] for name, past in pasts.items()}
        kept |= {past: actual[name] for name, past in pasts.items()}
    return True


def find_fault(graph, target):
    """What is wrong, as "kind: details", or None. Without an H100, GPU targets only compile."""
    expected = evaluate(graph)
    if not expected:
        return UNDECIDED
    is_large = any(np.abs(x).max(initial=0) >= 1e3 for run in expected for x in run.values())
    try:
        shapes = _profile(graph) if graph.has_profile else None
        options = precision_options(graph.precision)
        model = trt.compile(graph.model(), target, shapes=shapes, **options)
        if pickle.dumps(model) != pickle.dumps(
            trt.compile(graph.model(), target, shapes=shapes, **options)
        ):
            return "irreproducible: a second build gives other bytes"
        for pattern in r"^\w+", "halo":
            reached.update({kind for _, s in model.layers for kind in re.findall(pattern, s)})
        if target != "host" and not has_h100():
            return None
        actual = [model.run(inputs) for inputs in graph.runs]
        again = model.run(graph.runs[0])
        if not _grows_alike(model, graph.runs[0]):
            return "wrong caches: they give other bits in place"
    except trt.Error as error:
        return UNDECIDED if is_large and isinstance(error, trt.Fault) else f"refused: {error}"
    if not all(np.isfinite(y).all() for run in actual for y in run.values()):
        return "not finite: no error was reported, and the reference is finite"
    if is_large:
        return UNDECIDED
    if any(y.tobytes() != actual[0][name].tobytes() for name, y in again.items()):
        return "unsteady: a second run gives other bits"
    if not any(map(_compare, actual, expected, _tolerances(graph, expected, NOISY_RUNS))):
        return None
    # Saturation stops the noise before a product, whose result is rounded all the same.
    limits = _tolerances(graph.split_at_products(), expected, MORE_NOISY_RUNS)
    for inputs, ours, theirs, limit in zip(graph.runs, actual, expected, limits, strict=True):
        if fault := _compare(ours, theirs, limit):
            # ONNX Runtime adds in order, so it may be the one that is off.
            exact = _in_fp64(graph, inputs)
            if not exact or _compare(ours, exact, limit):
                return fault
    return None


def _compare(actual, expected, limits):
    for name, limit in limits.items():
        if actual[name].shape != expected[name].shape:
            return f"wrong shape: {name} is {actual[name].shape}, not {expected[name].shape}"
        if not all((errors := _errors(actual[name], expected[name])) <= limit):
            return f"wrong values: the largest and mean error of {name} {errors} pass {limit}"
    return None


def _smaller(graph):
    """Graphs that are simpler in one way, the most promising first."""
    replace = dataclasses.replace
    for value, _ in graph.steps:
        if graph.outputs != [value]:
            yield replace(graph, outputs=[value]).pruned()
    if len(graph.runs) > 1:
        yield from (replace(graph, runs=[run]) for run in graph.runs)
    values = evaluate(graph)
    for value, _ in reversed(graph.steps):
        shape = value.shape
        if not all(isinstance(size, int) or size in ("N", "M") for size in shape):
            shape = [f"{value}_{i}" if isinstance(n, str) else n for i, n in enumerate(shape)]
        if value in graph.outputs:
            if len(graph.outputs) > 1:
                yield replace(graph, outputs=[y for y in graph.outputs if y != value]).pruned()
            continue
        inputs = graph.inputs | {value.name: Value(value.name, tuple(shape))}
        runs = [run | own for run, own in zip(graph.runs, values, strict=True)]
        yield replace(graph, inputs=inputs, runs=runs).pruned()
    static = {name: Value(name, x.shape) for name, x in graph.runs[0].items()}
    if len(graph.runs) == 1 and static != graph.inputs:
        yield replace(graph, inputs=static)
    if graph.precision != "fp32":
        yield replace(graph, precision="fp32")


def shrink(graph, fault, find):
    """A graph, and its fault of the same kind, that none of `_smaller` keeps."""
    for candidate in _smaller(graph):
        found = find(candidate)
        if found and found.split(":")[0] == fault.split(":")[0]:
            return shrink(candidate, found, find)
    return graph, fault


def _serve(pipe, target):
    logging.getLogger("trt").setLevel(logging.ERROR)
    with contextlib.suppress(EOFError):
        while True:
            reached.clear()
            pipe.send((find_fault(pipe.recv(), target), reached))


class Isolated:
    """Calls `find_fault` in another process, where a crash or a hang is one more fault."""

    def __init__(self, target):
        self.target, self.process = target, None

    def __call__(self, graph):
        if not self.process:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.target), daemon=True)
            self.process.start()
            theirs.close()
        self.pipe.send(graph)
        try:
            fault, kinds = (
                self.pipe.recv() if self.pipe.poll(TIMEOUT_S) else ("hang: no answer", {})
            )
            reached.update(kinds)
        except EOFError:
            self.process.join()
            fault = f"crash: status {self.process.exitcode}"
        # A kernel's fault spoils the CUDA context too.
        if fault and (fault.startswith(("hang", "crash")) or "CUDA" in fault):
            self.process.kill()
            self.process = None
        return fault


def describe(graph, fault):
    runs = [{name: x.shape for name, x in run.items()} for run in graph.runs]
    constants = [
        f"{name} = {x.tolist()}" if x.size <= 6 else f"{name}: {x.dtype}{list(x.shape)}"
        for name, x in graph.constants.items()
    ]
    profile = "with" if graph.has_profile else "without"
    lines = [fault, f"{graph.precision}, {profile} a profile, on {runs}", graph.text()]
    return "\n".join([*lines, "; ".join(constants)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--target", default="host")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, default=Path("build/random"), help="for the faults")
    arguments = parser.parse_args()
    finders = queue.LifoQueue()
    for _ in range(arguments.jobs):
        finders.put(Isolated(arguments.target))

    def attempt(seed):
        find, graph = finders.get(), generate(seed)
        try:
            fault = find(graph)
            if fault and fault != UNDECIDED:
                graph, fault = shrink(graph, fault, find)
                print(f"Seed {seed}: {describe(graph, fault)}\n", flush=True)
                arguments.keep.mkdir(parents=True, exist_ok=True)
                onnx.save(graph.model(), arguments.keep / f"{seed}.onnx")
                np.savez(arguments.keep / f"{seed}.npz", **graph.runs[-1])
        finally:
            finders.put(find)
        return fault.split(":")[0] if fault else passed

    passed = "right" if arguments.target == "host" or has_h100() else "compiled, but not run"
    tally = collections.Counter()
    with ThreadPoolExecutor(arguments.jobs) as threads:
        seeds = range(arguments.first, arguments.first + arguments.count)
        for seed, outcome in zip(seeds, threads.map(attempt, seeds), strict=True):
            tally[outcome] += 1
            if tally.total() % 500 == 0 or seed == seeds[-1]:
                counts = ", ".join(f"{count} {kind}" for kind, count in tally.most_common())
                print(f"Up to seed {seed}: {counts}", flush=True)
    print(
        "Plans with each schedule:", ", ".join(f"{n} {kind}" for kind, n in reached.most_common())
    )
    return bool(tally.keys() - {passed, UNDECIDED})


if __name__ == "__main__":
    sys.exit(main())
