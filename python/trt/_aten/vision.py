"""The operators of torchvision. They go by name, since that package may be absent."""

import torch

from .importer import CONVERTERS, Call
from .program import Value


def _roi_align(
    call: Call,
    x: Value,
    regions: Value,
    scale: float,
    height: int,
    width: int,
    samples: int,
    is_aligned: bool,
) -> Value:
    images = regions.slice(1, 0, 1).reshape([regions.shape[0]]).to(torch.int64)
    return call.program.add(
        "RoiAlign",
        x,
        regions.slice(1, 1, 5),
        images,
        coordinate_transformation_mode="half_pixel" if is_aligned else "output_half_pixel",
        output_height=height,
        output_width=width,
        sampling_ratio=max(samples, 0),
        spatial_scale=float(scale),
    )


def _deformable_convolution(
    call: Call, x: Value, weight: Value, offsets: Value, mask: Value, bias: Value, *settings: int
) -> Value:
    groups, offset_groups, has_mask = settings[6:]
    return call.program.add(
        "DeformConv",
        x,
        weight,
        offsets,
        bias,
        mask if has_mask else None,
        strides=list(settings[0:2]),
        pads=list(settings[2:4]) * 2,
        dilations=list(settings[4:6]),
        group=groups,
        offset_group=offset_groups,
    )


CONVERTERS["torchvision.roi_align.default"] = _roi_align
CONVERTERS["torchvision.deform_conv2d.default"] = _deformable_convolution
