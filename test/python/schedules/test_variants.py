"""One plan for many sizes has several schedules for a fusion, and picks one at run time."""

import pytest

from graphs import network, randn, weights
from support import check

pytestmark = pytest.mark.kernel


def assert_has_variants(compiled, target, schedule):
    chosen = {each for _, each in compiled.layers if each.startswith(schedule)}
    assert target == "host" or len(chosen) > 1


@pytest.mark.tensor_cores
def test_gemm(target):
    runs = [{"x": randn(rows, 512)} for rows in (1, 40, 130, 500, 1500, 4000, 9000)]
    model = network(
        "p = MatMul(x, w)  y = Relu(p)",
        runs[0],
        dims={"x": ("M", 512)},
        w=weights(512, 256, fan_in=512),
    )
    shapes = {"x": ((1, 512), (8192, 512), (9000, 512))}
    compiled = check(model, runs, target, "fp16", shapes, schedule="gemm")
    assert_has_variants(compiled, target, ("wgmma", "mma_sync"))


def test_reduction(target):
    runs = [{"x": randn(3, length)} for length in (1, 7, 100, 3000, 50000)]
    model = network("y = Softmax(x)", runs[0], dims={"x": (3, "N")})
    compiled = check(model, runs, target, shapes={"x": ((3, 1), (3, 8), (3, 50000))})
    assert_has_variants(compiled, target, "reduction")
