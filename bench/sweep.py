"""Looks for cliffs: times single operators at awkward shapes beside PyTorch's eager mode.

Both run in FP16 on contiguous tensors. Under each case stand its launches that take more than three
times their roofline plus the cost of a launch.
"""

import argparse
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import onnx
import torch

import cases
import report
import timing
import trt
from contenders import Plan
from operators import OPERATORS

SLOWEST = 1.5


def build(work: Path, name: str) -> None:
    torch.set_num_threads(1)
    model, inputs = OPERATORS[name].make()
    (folder := work / name).mkdir(parents=True, exist_ok=True)
    if not (path := folder / cases.MODEL_FILE).exists():
        torch.onnx.export(
            model.half(),
            tuple(x.half() if x.is_floating_point() else x for x in inputs),
            path,
            input_names=[f"input{i}" for i in range(len(inputs))],
            output_names=[cases.OUTPUT],
            verbose=False,
        )
    trt.compile(path, precision="fp16", target="sm_90").save(folder / report.PLAN_FILE)


def measure(work: Path, name: str) -> report.Row:
    model, inputs = OPERATORS[name].make()
    model = model.cuda().half()
    inputs = [x.cuda().half() if x.is_floating_point() else x.cuda() for x in inputs]
    eager_ms = timing.median_ms(timing.capture(partial(model, *inputs)))
    eager = model(*inputs).contiguous()
    expected = model.float()(*(x.float() if x.is_floating_point() else x for x in inputs))
    # An operator that only moves values is exact in PyTorch.
    bound = 2 * max(cases.relative_error(eager, expected), torch.finfo(torch.half).eps / 2)
    # The exporter widens some results.
    stored = onnx.load(work / name / cases.MODEL_FILE).graph.output[0].type.tensor_type.elem_type
    like = eager.float() if stored == onnx.TensorProto.FLOAT else eager
    case = cases.Case({f"input{i}": x for i, x in enumerate(inputs)}, like, bound)
    plan = Plan(case, work / name, build=lambda *_: 0)
    row: report.Row = {"trt_ms": timing.median_ms(timing.capture(plan.enqueue))}
    row |= {"error": cases.relative_error(plan.output, expected), "bound": bound}
    return row | {"eager_ms": eager_ms, "cliffs": plan.list_cliffs()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--work", type=Path, default=Path("build/sweep"), help="keeps the exports")
    parser.add_argument("--wait", action="store_true", help="read a line before timing")
    arguments = parser.parse_args()
    names = [name for name in OPERATORS if re.search(arguments.pattern, name)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        builds = {name: pool.submit(build, arguments.work, name) for name in names}
    print("The plans are built.", flush=True)
    if arguments.wait:
        input()

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    cases.forbid_tf32()
    missed = []
    for name, built in builds.items():
        try:
            built.result()
            row = measure(arguments.work, name)
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {error}"[:400], flush=True)
            missed.append(name)
            # This fails too if the GPU is no longer usable.
            torch.cuda.synchronize()
            continue
        report.judge(row)
        ratio = row["trt_ms"] / row["eager_ms"]
        print(
            f"{name:48} {1e3 * row['trt_ms']:8.1f} µs, {ratio:5.2f} of eager's,",
            f"error {row['error']:.1e} {row.get('failure', '')}",
            *(f"\n    {cliff}" for cliff in row["cliffs"]),
            flush=True,
        )
        if ratio > SLOWEST or "failure" in row:
            missed.append(name)
    print(f"{len(missed)} of {len(names)} fail, or take over {SLOWEST} times as long:", *missed)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
