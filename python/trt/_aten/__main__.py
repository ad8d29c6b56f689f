"""Turns a `.pt2` file into a module of the trt dialect. The command-line tools run this."""

import sys

from .._errors import Error, Reporter
from .._trt import Builder, _write_module
from .export import import_program


def convert(source: str, target: str) -> None:
    program, reporter = import_program(source, None, {}), Reporter()
    network = reporter.check(Builder(reporter).create_network())
    program.add_to(network, reporter.check)
    reporter.check(_write_module(network, target))


try:
    convert(*sys.argv[1:])
except Error as error:
    sys.exit(f"error: {error}")
