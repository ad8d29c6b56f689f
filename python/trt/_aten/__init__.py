"""Imports graphs of ATen's operators as networks, through the builder that ONNX's nodes use."""

from . import (
    control_flow,
    indexing,
    layers,
    linalg,
    ordering,
    pointwise,
    quantization,
    reductions,
    special,
    views,
    vision,
)

# Each of these adds to the table of converters, or to that of decompositions.
__all__ = [
    "control_flow",
    "indexing",
    "layers",
    "linalg",
    "ordering",
    "pointwise",
    "quantization",
    "reductions",
    "special",
    "views",
    "vision",
]
