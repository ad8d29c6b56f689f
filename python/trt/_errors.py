"""Loggers, and the exception that the high-level API makes of their errors."""

import logging
import sys
from typing import TypeVar

from ._trt import ErrorCodeTRT, IErrorRecorder, ILogger, IProfiler

T = TypeVar("T")
Severity = ILogger.Severity


class Error(RuntimeError):
    """A model could not be compiled, loaded or run."""

    __module__ = "trt"


class Fault(Error):
    """A kernel has found that a run gives wrong results. It may be an earlier, asynchronous run."""

    __module__ = "trt"


class Logger(ILogger):
    """Prints messages of at least `min_severity` to standard error."""

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        super().__init__()
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[trt] {severity.name.lower()}: {msg}", file=sys.stderr)


class Profiler(IProfiler):
    """Prints the time of each layer."""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class Reporter(ILogger):
    """Keeps errors to raise them, and passes other messages to the `logging` logger "trt"."""

    def __init__(self) -> None:
        super().__init__()
        self._errors: list[str] = []
        self.error_type = Error

    def __del__(self) -> None:
        """No call follows the last one, to raise its fault."""
        for error in self._errors:
            logging.getLogger("trt").error(error)

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= Severity.ERROR:
            self._errors.append(msg)
        else:
            level = logging.WARNING if severity == Severity.WARNING else logging.INFO
            logging.getLogger("trt").log(level, msg)

    def check(self, result: T | None) -> T:
        """Returns the result of a call, unless the call failed."""
        if result is None or result is False or self._errors:
            raise self.take_error()
        return result

    def raise_errors(self) -> None:
        if self._errors:
            raise self.take_error()

    def take_error(self) -> Error:
        error = self.error_type("\n".join(self._errors))
        self._errors, self.error_type = [], Error
        return error


class FaultRecorder(IErrorRecorder):
    """Tells a reporter which of a context's errors are faults."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self._reporter = reporter

    def report_error(self, code: ErrorCodeTRT, desc: str) -> None:
        if code == ErrorCodeTRT.FAILED_COMPUTATION:
            # The logger receives a fault as well.
            self._reporter.error_type = Fault
        else:
            self._reporter.log(Severity.ERROR, desc)
