"""Valid nodes at the edges of what their operators allow, which ONNX's own tests leave out."""

import numpy as np
import pytest

import trt
from graphs import network, parse, randn
from support import assert_close, build, check, reference

LEAST, GREATEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("keys", [1, "M"])
def test_attention_of_opset_23_broadcasts_a_mask_over_the_keys(target, keys):
    inputs = {"q": randn(1, 2, 3, 4), "k": randn(1, 2, 5, 4), "m": randn(3, 1)}
    body = "y = Attention(q, k, k, m)"
    whole = inputs | {"m": inputs["m"].repeat(5, axis=1)}
    expected = reference(network(body, whole, opset=23), whole)
    model = build(network(body, inputs, {"m": (3, keys)}, opset=23), target, tf32=False)
    assert_close(model.run(inputs)["y"], expected["y"])


@pytest.mark.parametrize("opset", [23, 24])
def test_attention_refuses_a_mask_for_too_many_keys(opset):
    inputs = {"q": randn(1, 2, 3, 4), "k": randn(1, 2, 5, 4), "m": randn(3, 6)}
    with pytest.raises(trt.Error, match=r"node_y.*got (one for )?6"):
        trt.compile(network("y = Attention(q, k, k, m)", inputs, opset=opset), "host")
