"""TensorRT's later interface for reading a plan."""

import enum

from ._trt import IStreamReader


class SeekPosition(enum.IntEnum):
    """Where an offset counts from."""

    SET = 0
    CUR = 1
    END = 2


class IStreamReaderV2(IStreamReader):
    """A subclass defines read(size, stream). A plan is read in order, so nothing calls `seek`."""
