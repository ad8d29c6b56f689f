"""Plugins in Python, which compute with NumPy wherever their tensors lie."""

import ctypes
import json

import numpy as np

import trt

Field, Kind = trt.PluginField, trt.PluginFieldType


def copy(target, source, size, on_gpu, stream):
    if not on_gpu:
        ctypes.memmove(target, source, size)
        return
    driver, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p
    size, stream = ctypes.c_size_t(size), pointer(stream)
    assert driver.cuMemcpyAsync(pointer(target), pointer(source), size, stream) == 0
    assert driver.cuStreamSynchronize(stream) == 0


class Wrap:
    """Pads the last axis with its other end, and gives the rows' sums too."""

    num_outputs = 2

    def __init__(self, pads, on_gpu):
        self.pads, self.on_gpu = [int(pad) for pad in pads], bool(on_gpu)

    def shapes(self, shape, extra, exprs):
        padded = trt.DimsExprs(shape)
        padded[-1] = exprs.operation(trt.DimensionOperation.SUM, shape[-1], extra)
        return [padded, shape[:-1]]

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        x = np.empty(input_desc[0].dims, trt.nptype(input_desc[0].type))
        copy(x.ctypes.data, inputs[0], x.nbytes, self.on_gpu, stream)
        columns = np.arange(output_desc[0].dims[-1]) - self.pads[0]
        for address, y in zip(outputs, (x.take(columns, -1, mode="wrap"), x.sum(-1)), strict=True):
            copy(address, y.ctypes.data, y.nbytes, self.on_gpu, stream)


class WrapV3(
    Wrap, trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime
):
    plugin_name = "Wrap"

    def get_output_data_types(self, input_types):
        return [input_types[0]] * 2

    def get_output_shapes(self, inputs, shape_inputs, exprs):
        extra = shape_inputs[0][0] if shape_inputs else exprs.constant(sum(self.pads))
        return self.shapes(inputs[0], extra, exprs)

    def supports_format_combination(self, pos, in_out, num_inputs):
        return in_out[pos].desc.type == trt.float32

    def get_fields_to_serialize(self):
        return [Field("pads", self.pads, Kind.INT64), Field("on_gpu", self.on_gpu, Kind.INT8)]


class WrapV2(Wrap, trt.IPluginV2DynamicExt):
    plugin_type = "OldWrap"

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, index, inputs, exprs):
        return self.shapes(inputs[0], exprs.constant(sum(self.pads)), exprs)[index]

    def serialize(self):
        return json.dumps([self.pads, self.on_gpu]).encode()


FIELDS = [Field("pads", None, Kind.INT32), Field("on_gpu", None, Kind.INT8)]


def read(fields):
    return {field.name: field.data for field in fields}


class CreatorV3(trt.IPluginCreatorV3One):
    name, field_names = "Wrap", FIELDS

    def create_plugin(self, name, fields, phase):
        return WrapV3(**read(fields))


class CreatorV2(trt.IPluginCreator):
    name, field_names = "OldWrap", FIELDS

    def create_plugin(self, name, fields):
        return WrapV2(**read(fields))

    def deserialize_plugin(self, name, data):
        return WrapV2(*json.loads(data))


CREATORS = [CreatorV3(), CreatorV2()]


def register():
    for creator in CREATORS:
        assert trt.get_plugin_registry().register_creator(creator, "")
