"""Runs a contender in a process of its own, so that a crash or a hang costs only its row."""

import multiprocessing
import os
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from report import Row, Settings


class Worker:
    """Starts to prepare `contender`, the name of a function of contenders.py, at once."""

    def __init__(self, contender: str, workload: str, folder: Path, settings: Settings) -> None:
        self.contender, self.workload = contender, workload
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, contender, workload, folder, settings)
        )
        self._process.start()
        theirs.close()

    def prepared(self, deadline: float) -> Row:
        return self._receive(max(0, deadline - time.monotonic()))

    def measure(self, timeout_s: float) -> Row:
        self._pipe.send(None)
        return self._receive(timeout_s)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self, timeout_s: float) -> Row:
        try:
            row: Row = self._pipe.recv() if self._pipe.poll(timeout_s) else {"failure": "timed out"}
        except EOFError:
            self._process.join()
            row = {"failure": f"ended with status {self._process.exitcode}"}
        if "failure" in row:
            row["failure"] = f"{self.contender}: {row['failure']}"
            self.stop()
        return row


def _serve(
    pipe: Connection, contender: str, workload: str, folder: Path, settings: Settings
) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "2"
    try:
        import torch

        import contenders

        torch.set_num_threads(2)
        torch.set_grad_enabled(False)
        for row in getattr(contenders, contender)(workload, folder, settings):
            pipe.send(row | {"gpu": torch.cuda.get_device_name()})
            pipe.recv()
    except Exception as error:
        traceback.print_exc()
        pipe.send({"failure": f"{type(error).__name__}: {error}"})
