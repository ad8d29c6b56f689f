"""Usage: assemble.py TEST FOLDER

Writes FOLDER/NAME.onnx for each section of TEST that starts with "#--- NAME OPSET" and holds a
graph in ONNX's text syntax. "#--- NAME OPSET FILE" moves the initializers into that external file.
"""

import re
import shutil
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper

test, folder = map(Path, sys.argv[1:])
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir(parents=True)

sections = re.split(r"^#--- (.*)$", test.read_text(), flags=re.MULTILINE)
for header, graph in zip(sections[1::2], sections[2::2], strict=True):
    name, opset, *external = header.split()
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> g {graph}')
    for location in external:
        data = b""
        for tensor in model.graph.initializer:
            raw = numpy_helper.to_array(tensor).tobytes()
            tensor.ClearField("float_data")
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=location)
            tensor.external_data.add(key="offset", value=str(len(data)))
            data += raw
        (folder / Path(location).name).write_bytes(data)
    (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
