"""Times GPU work the same way for every contender: as replays of a CUDA graph."""

import statistics
from collections.abc import Callable

import torch

WARM_UP_REPLAYS, TIMED_REPLAYS = 10, 50


def capture(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


def median_ms(graph: torch.cuda.CUDAGraph) -> float:
    events = [
        (torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True))
        for _ in range(WARM_UP_REPLAYS + TIMED_REPLAYS)
    ]
    for start, end in events:
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events[WARM_UP_REPLAYS:])


def best_of_two_ms(graph: torch.cuda.CUDAGraph) -> float:
    return min(median_ms(graph), median_ms(graph))


def kernels_ms(work: Callable[[], object], runs: int = 10) -> float:
    """The sum of the kernels' times, for work that no graph can capture. It has no gaps."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(runs):
            work()
        torch.cuda.synchronize()
    return sum(event.self_device_time_total for event in profile.key_averages()) / runs / 1e3
