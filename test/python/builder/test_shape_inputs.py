"""Inputs whose values are sizes, with their ranges in a profile."""

import numpy as np
import pytest
import torch

from building import Build, execute, on_device
from graphs import network, parse, randn
from support import assert_close, reference


def assert_runs(engine, model, x, size):
    """The output's shape is known before the run, which takes `size` from host memory."""
    expected = reference(model, {"x": x, "size": size})["y"]
    context = engine.create_execution_context()
    assert context.set_input_shape("x", x.shape)
    assert context.set_tensor_address("size", size.ctypes.data)
    assert context.get_tensor_shape("y") == expected.shape
    x = on_device(x, engine.target)
    y = torch.full(expected.shape, np.nan, device=x.device)
    execute(context, x=x, y=y)
    assert_close(y.cpu().numpy(), expected)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_sizes_computed_from_a_shape_input(target, dtype):
    """The values are used as data too, and one of them cannot vary."""
    model = parse(
        f"""(float[1, 1, 4] x, {dtype.__name__}[2] size) => (float[?, ?, 4] y) {{
            wide = Cast<to = 7>(size)  twice = Mul(wide, two)  shape = Concat<axis = 0>(twice, four)
            e = Expand(x, shape)  f = Cast<to = 1>(size)  s = ReduceSum(f)  y = Mul(e, s)
        }}""",
        two=2,
        four=[4],
    )
    build = Build(model, target)
    build.add_profile(values={"size": [(1, 3), (4, 3), (9, 3)]})
    engine = build.engine()
    assert engine.is_shape_inference_io("size")
    for size in (1, 3), (9, 3):
        assert_runs(engine, model, randn(1, 1, 4), np.array(size, dtype))

    context = engine.create_execution_context()
    x, y = on_device(randn(1, 1, 4), target), on_device(randn(20, 8, 4), target)
    for size in np.array([10, 3], dtype), np.array([4, 4], dtype):
        for name, address in ("size", size.ctypes.data), ("x", x.data_ptr()), ("y", y.data_ptr()):
            context.set_tensor_address(name, address)
        assert not context.execute_async_v3(0)
        assert "size" in build.log.errors[-1]


def test_reshape_with_a_negative_value_and_two_profiles(target):
    model = parse(
        "(float[N, 12] x, int64[2] size) => (float[?, ?] y) { r = Reshape(x, size) y = Softmax(r) }"
    )
    build = Build(model, target)
    for low, high in (2, 6), (12, 24):
        values = {"size": [(-1, low), (-1, low), (-1, high)]}
        build.add_profile({"x": [(1, 12), (2, 12), (8, 12)]}, values)
    assert_runs(build.engine(), model, randn(5, 12), np.int64([-1, 4]))


def test_profiles_must_agree_on_what_is_a_shape_input():
    build = Build(network("y = Add(x, x)", {"x": np.int64([1, 2])}))
    build.add_profile(values={"x": [(1, 1)] * 3})
    build.add_profile()
    assert "every profile or none" in build.failure()
