#!/usr/bin/env python3
"""Fits the constants of lib/Transforms/Schedules/Costs.def to times that a GPU has measured.

A build at optimization level 5 with TRT_DUMP_DIR set leaves a times.mlir there. Given such files,
this looks for the constants under which the default schedules lose the least beside the fastest
ones. Each file counts alike. It needs no GPU.
"""

import argparse
import re
import statistics
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEFINITIONS = ROOT / "lib/Transforms/Schedules/Costs.def"
CONSTANT = re.compile(r"^TRT_COST\((\w+), (.*)\)$", re.M)
FUSION = re.compile(r"kernel\.fusion #kernel\.(\w+<.*?>)\(.*kernel\.count = (\d+).*")
TIME = re.compile(r'"(\w+<.*?>)" = ([\d.eE+-]+)')
SEPARATOR = "// -----\n"
# A change must gain this much, or it would only follow the noise.
LEAST_GAIN = 5e-4


def measure_losses(modules: list[str], costs: dict[str, float], tool: Path) -> list[float]:
    """For each module, the time of the schedules that `costs` choose over that of the best."""
    entries = ", ".join(f"{name} = {value:e}" for name, value in costs.items())
    attribute = f"kernel.costs = {{{entries}}}, trt.optimum"
    text = SEPARATOR.join(modules).replace("trt.optimum", attribute)
    command = [str(tool), "--split-input-file", "--trt-choose-schedules"]
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    losses = []
    for module in done.stdout.split(SEPARATOR):
        chosen = best = 0.0
        for fusion in FUSION.finditer(module):
            times = {schedule: float(time) for schedule, time in TIME.findall(fusion[0])}
            # What has not been timed may be as slow as any.
            chosen += int(fusion[2]) * times.get(fusion[1], max(times.values()))
            best += int(fusion[2]) * min(times.values())
        losses.append(chosen / best)
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="the times to fit to")
    parser.add_argument("--check", nargs="+", type=Path, default=[], help="times to report only")
    parser.add_argument("--rounds", type=int, default=2, help="how often to try each constant")
    parser.add_argument("--only", default="", help="a pattern of the constants to try")
    parser.add_argument("--write", action="store_true", help="put the result into Costs.def")
    parser.add_argument("--tool", type=Path, default=ROOT / "build/bin/trt-opt")
    arguments = parser.parse_args()
    definitions = DEFINITIONS.read_text()
    first = {name: float(value) for name, value in CONSTANT.findall(definitions)}
    modules = [path.read_text() for path in arguments.files]

    def score(costs: dict[str, float]) -> float:
        return statistics.geometric_mean(measure_losses(modules, costs, arguments.tool))

    costs, least = first, score(first)
    for _ in range(arguments.rounds):
        for name in filter(re.compile(arguments.only).search, first):
            for factor in 1.3, 1 / 1.3:
                while True:
                    trial = costs | {name: float(f"{costs[name] * factor:.3g}")}
                    if (loss := score(trial)) > least - LEAST_GAIN:
                        break
                    costs, least = trial, loss
                    print(f"{name} = {costs[name]:g}: {least:.4f}", flush=True)

    paths = arguments.files + arguments.check
    modules = [path.read_text() for path in paths]
    before, after = (measure_losses(modules, each, arguments.tool) for each in (first, costs))
    for path, old, new in zip(paths, before, after, strict=True):
        print(f"{old:.3f} -> {new:.3f}  {path}")
    if arguments.write:
        fitted = CONSTANT.sub(lambda line: f"TRT_COST({line[1]}, {costs[line[1]]:g})", definitions)
        DEFINITIONS.write_text(fitted)


if __name__ == "__main__":
    main()
