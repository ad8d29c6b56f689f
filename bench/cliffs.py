"""Finds the launches of a plan that take far longer than their arithmetic and their bytes."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable

import trt

# Of an H100 SXM in FP16.
FLOPS_PER_US, BYTES_PER_US = 757e6, 3.0e6
# What an empty kernel takes, if it is timed alone.
LAUNCH_US = 6
FACTOR, RUNS = 3, 5


class _Recorder(trt.IProfiler):
    def __init__(self) -> None:
        super().__init__()
        self.times_us: list[float] = []

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        self.times_us.append(1e3 * ms)


def find(context: trt.IExecutionContext, enqueue: Callable[[], None]) -> list[str]:
    """Describes each kind of slow launch once, the greatest loss first."""
    context.profiler = recorder = _Recorder()
    for _ in range(RUNS):
        enqueue()
    context.profiler = None
    inspector = context.engine.create_engine_inspector()
    inspector.execution_context = context
    information = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
    assert information is not None
    launches = json.loads(information)
    kinds = defaultdict(list)
    for i, launch in enumerate(launches["Launches"]):
        time = statistics.median(recorder.times_us[i :: len(recorder.times_us) // RUNS])
        floor = max(launch["Flops"] / FLOPS_PER_US, launch["Bytes"] / BYTES_PER_US)
        if time > FACTOR * floor + LAUNCH_US:
            kinds[launch["Schedule"], floor].append((time, launch["Name"]))
    worst = sorted(kinds.items(), key=lambda kind: -sum(time for time, _ in kind[1]))
    return [
        f"{len(own)} x {own[0][0]:.0f} µs, roofline {floor:.1f}, {schedule}, {own[0][1]:.80}"
        for (schedule, floor), own in worst
    ]
