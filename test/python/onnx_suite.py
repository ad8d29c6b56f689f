"""ONNX's own tests, and the list of those that the compiler refuses."""

import dataclasses
import functools
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import trt.backend
from support import reference, skip_unless_runnable

REFUSALS = Path(__file__).with_name("onnx_refusals.txt")

DEVICES = {"host": "CPU", "sm_90": "CUDA"}
# A refusal names an operator that is missing, or says what its subject should have been.
REFUSAL = r"in nodes? '|\S: expected "

# The stored outputs of these carry more rounding error than the tolerance allows: they come from
# a Fourier transform in FP32. They do not count as passed, but must be within the same tolerance of
# ONNX's reference evaluated in FP64.
INEXACT = {"test_dft_inverse", "test_dft_inverse_opset19"}
# These come from a softmax that rounds each step to FP16. They use up over 90% of the tolerance,
# which leaves too little for a GPU's fused attention.
INEXACT_ON_GPU = {
    f"test_attention_4d_{kind}fp16{form}"
    for kind in ("", "causal_", "gqa_with_past_and_present_")
    for form in ("", "_expanded")
}

# The stored outputs of these contradict ONNX Runtime and PyTorch, whose exports depend on their
# own reading. They do not count as passed, but must give ONNX Runtime's results.
DISPUTED = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
_RANDOM = ("Bernoulli", "Multinomial", "Random")


def _is_selected(case):
    """Tensors that are not strings, the default domain, and neither random nor training."""
    graph = case.model.graph
    types = [value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]]
    return (
        not {TensorProto.UNDEFINED, TensorProto.STRING} & set(types)
        and not any(node.domain or node.op_type.startswith(_RANDOM) for node in graph.node)
        and "training" not in case.name
    )


@functools.cache
def cases():
    # Computing the expected values overflows and divides by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node") if _is_selected(case)}


@functools.cache
def exported_cases():
    """Modules and operators as early versions of PyTorch exported them, mostly in opset 6."""
    kinds = "pytorch-converted", "pytorch-operator"
    return {case.name: case for kind in kinds for case in load_model_tests(kind=kind)}


def load(case):
    """A case that is stored as files, with its model and data."""
    folder = Path(case.model_dir)
    data_sets = [
        [
            [onnx.load_tensor(file) for file in sorted(data.glob(f"{role}_*.pb"))]
            for role in ("input", "output")
        ]
        for data in folder.glob("test_data_set_*")
    ]
    return dataclasses.replace(case, model=onnx.load(folder / "model.onnx"), data_sets=data_sets)


@functools.cache
def refusals():
    return {line for line in REFUSALS.read_text().splitlines() if not line.startswith("#")}


def _arrays(values):
    return [
        numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for x in values
    ]


def original(case):
    """The case of a single operator that `case` spells out, or else `case` itself."""
    return cases().get(case.name.partition("_expanded")[0], case)


def _evaluate_in_fp64(case, inputs, like):
    model = original(case).model
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    named = {value.name: x for value, x in zip(model.graph.input, wide, strict=True)}
    outputs = ReferenceEvaluator(model).run(None, named)
    return [y.astype(stored.dtype) for y, stored in zip(outputs, like, strict=True)]


def check(case, target):
    """Runs `case` with ONNX's own comparison and tolerances."""
    prepared = trt.backend.prepare(case.model, DEVICES[target], tf32=False)
    for data_set in case.data_sets:
        inputs, expected = map(_arrays, data_set)
        prepared.compile(inputs)
        skip_unless_runnable(target)
        if case.name in INEXACT or (target != "host" and case.name in INEXACT_ON_GPU):
            expected = _evaluate_in_fp64(case, inputs, like=expected)
        if case.name in DISPUTED:
            named = {value.name: x for value, x in zip(case.model.graph.input, inputs, strict=True)}
            expected = list(reference(case.model, named).values())
        Runner.assert_similar_outputs(expected, prepared.run(inputs), case.rtol, case.atol)
