"""Prints what optimum makes of the ONNX file `sys.argv[1]`, with trt's provider and without."""

import json
import sys
from pathlib import Path

# ruff: noqa: E402
# optimum imports diffusers if it is installed, and that needs a newer huggingface_hub.
sys.modules["diffusers"] = None

import onnxruntime
import torch
from optimum.onnxruntime import ORTModelForFeatureExtraction
from transformers import AutoConfig

from trt import onnxruntime_ep

path = Path(sys.argv[1])
onnxruntime.register_execution_provider_library("trt", onnxruntime_ep.get_library_path())
device = next(d for d in onnxruntime.get_ep_devices() if d.ep_name == onnxruntime_ep.get_ep_name())
options = onnxruntime.SessionOptions()
options.add_provider_for_devices([device], {"tf32": "0"})
sessions = [onnxruntime.InferenceSession(path, each) for each in (options, None)]

config = AutoConfig.from_pretrained(path.parents[1])
ids = torch.tensor([[101, 7592, 2088, 102, 0], [101, 1037, 2936, 6251, 102]])
models = [ORTModelForFeatureExtraction(config=config, session=session) for session in sessions]
results = [model(ids, ids.sign(), 0 * ids).last_hidden_state.tolist() for model in models]
print(json.dumps([sessions[0].get_providers(), *results]))
