"""Stands in for TensorRT in a command that `trt-dropin` runs."""

import sys

import trt

sys.modules[__name__] = trt
