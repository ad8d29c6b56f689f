"""Loggers, and the exception that the high-level API makes of their errors."""

import logging
import sys
from typing import TypeVar

from ._trt import ILogger

T = TypeVar("T")
Severity = ILogger.Severity


class Error(RuntimeError):
    """A model could not be compiled, loaded or run."""

    __module__ = "trt"


class Logger(ILogger):
    """Prints messages of at least `min_severity` to standard error."""

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        super().__init__()
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[trt] {severity.name.lower()}: {msg}", file=sys.stderr)


class Reporter(ILogger):
    """Keeps errors to raise them, and passes other messages to the `logging` logger "trt"."""

    def __init__(self) -> None:
        super().__init__()
        self._errors: list[str] = []

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= Severity.ERROR:
            self._errors.append(msg)
        else:
            level = logging.WARNING if severity == Severity.WARNING else logging.INFO
            logging.getLogger("trt").log(level, msg)

    def check(self, result: T | None) -> T:
        """Returns the result of a call, unless the call failed."""
        if result is None or result is False or self._errors:
            errors, self._errors = self._errors, []
            raise Error("\n".join(errors))
        return result
