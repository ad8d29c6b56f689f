"""Says what a long build is doing, since the call that started it shows nothing else."""

import sys
import time

from .._trt import IProgressMonitor

_INTERVAL_S = 5.0


class Progress(IProgressMonitor):
    """Prints a line to standard error at intervals, and so none for a short build."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self._nodes = nodes
        self._start = self._last = time.monotonic()
        self._steps: dict[str, int] = {}

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        self._steps[phase_name] = num_steps

    def step_complete(self, phase_name: str, step: int) -> bool:
        if (now := time.monotonic()) - self._last >= _INTERVAL_S:
            self._last = now
            print(
                f"[trt] building a graph of {self._nodes} nodes, {now - self._start:.0f} s: "
                f"{phase_name.lower()}, {step + 1} of {self._steps[phase_name]}",
                file=sys.stderr,
            )
        return True

    def phase_finish(self, phase_name: str) -> None:
        del self._steps[phase_name]
