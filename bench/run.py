"""Exports the networks, checks trt's results, and times it beside PyTorch on one GPU.

trt starts from the FP32 ONNX file that torch.onnx.export writes, built with FP16 allowed, and
its time includes converting the NCHW FP32 input. PyTorch runs in FP16 and channels-last. Each
time is the median of 50 CUDA graph replays, over several runs. It counts only if the
relative L2 error against FP32 PyTorch is at most twice that of FP16 PyTorch. A quantized
workload is timed beside trt's own FP16, and held to twice the error of PyTorch with its tensors
rounded alike.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import report
from families import FAMILIES
from further import FURTHER
from worker import Worker

WORKLOADS = [
    "resnet50-b1",
    "resnet50-b8",
    "resnet50-b128",
    "efficientnet_b0-b32",
    "bert-b1-s128",
    "bert-b32-s384",
    "vit-b1",
    "vit-b64",
    "lstm-b16",
    "decode-b1",
    "bert-b32-s384-dynamic",
    "matmul-4096",
    "attention-32x12x384x64",
    "attention-4x16x4096x128",
    "attention-4x16x4096x128-causal",
]
QUANTIZED_WORKLOADS = [
    *(f"resnet50-b{batch}-int8" for batch in (64, 128, 256, 512)),
    "bert-b32-s384-int8",
    "bert-b32-s384-fp8",
    "decode-b1-int4",
    "matmul-4096-int8",
    "matmul-4096-fp8",
]
MEASURE_TIMEOUT_S = 120


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"like these, the default: {' '.join(WORKLOADS)}")
    add("--quantized", action="store_true", help=f"add {' '.join(QUANTIZED_WORKLOADS)}")
    add("--families", action="store_true", help=f"add {' '.join(FAMILIES)}")
    add("--further", action="store_true", help=f"add {' '.join(FURTHER)}")
    add("--no-peers", action="store_true", help="time the networks with trt alone")
    add("--level", type=int, default=3, help="4 or 5 also times a plan that is tuned at that level")
    add("--targets", nargs="+", default=(), help="also time plans for these, such as sm_80")
    add("--baseline", type=Path, metavar="DIR", help="also time the release that is installed here")
    add("--work", type=Path, default=Path("build/bench"), help="keeps exports between runs")
    add("--json", type=Path, help="for the results, with their chart beside (WORK/results.json)")
    add("--profile", type=Path, metavar="DIR", help="write each kernel's time to DIR/profile.txt")
    add("--timeout", type=float, default=360, help="seconds allowed for exporting and compiling")
    arguments = parser.parse_args()
    arguments.workloads += QUANTIZED_WORKLOADS if arguments.quantized else []
    arguments.workloads += FAMILIES if arguments.families else []
    arguments.workloads += FURTHER if arguments.further else []
    arguments.workloads = arguments.workloads or WORKLOADS
    return arguments


def measure(
    names: list[str], work: Path, peers: bool, timeout_s: float, settings: report.Settings
) -> dict[str, report.Row]:
    """Prepares every contender side by side, then times them one at a time."""
    rows: dict[str, report.Row] = {name: {} for name in names}
    workers = []
    start = time.monotonic()

    def record(worker: Worker, row: report.Row) -> bool:
        rows[worker.workload] |= row
        row = {key: value for key, value in row.items() if key != "cliffs"}
        seconds = time.monotonic() - start
        print(f"[{seconds:3.0f} s] {worker.workload} {worker.contender}: {row}", file=sys.stderr)
        return "failure" not in row

    try:
        for name in rows:
            (work / name).mkdir(parents=True, exist_ok=True)
            network = ["ours", "peers"] if peers and report.is_network(name) else ["ours"]
            kind = "quantized" if name.endswith(report.QUANTIZED) else name.split("-")[0]
            for contender in [kind] if kind in (*report.KERNELS, "quantized") else network:
                workers.append(Worker(contender, name, work / name, settings))
        ready = [worker for worker in workers if record(worker, worker.prepared(start + timeout_s))]
        for worker in ready:
            record(worker, worker.measure(MEASURE_TIMEOUT_S))
            worker.stop()
    finally:
        for worker in workers:
            worker.stop()
    return rows


def write_profiles(names: list[str], work: Path, folder: Path) -> None:
    from trt._tools import path

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "profile.txt").open("w") as file:
        for name in names:
            print(f"\n=== {name}", file=file, flush=True)
            command = [str(path("trt-exec")), f"--loadEngine={work / name / report.PLAN_FILE}"]
            command += ["--dumpProfile", "--iterations=20", "--duration=0"]
            try:
                subprocess.run(command, stdout=file, stderr=file, timeout=MEASURE_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                print("timed out", file=file, flush=True)


def main() -> int:
    arguments = parse_arguments()
    settings = report.Settings(arguments.level, arguments.targets, arguments.baseline)
    rows = measure(
        arguments.workloads, arguments.work, not arguments.no_peers, arguments.timeout, settings
    )
    for row in rows.values():
        report.judge(row)
    results = arguments.json or arguments.work / "results.json"
    results.write_text(json.dumps(rows, indent=2) + "\n")
    results.with_suffix(".svg").write_text(report.chart(rows))
    print(report.markdown(rows), flush=True)
    if arguments.profile:
        timed = [name for name, row in rows.items() if "trt_ms" in row]
        write_profiles(timed, arguments.work, arguments.profile)
    return any("failure" in row for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
