"""One plan for many sizes has several schedules for a fusion, and picks one at run time."""

import pytest

import trt
from graphs import network, randn, weights
from support import build, check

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


@pytest.mark.tensor_cores
@pytest.mark.parametrize("optimum", [1, 300])
def test_few_rows_and_many_share_their_weights(target, optimum, tmp_path):
    runs = [{"x": randn(rows, 256)} for rows in (1, 9, 16, 17, 300)]
    body = "g = MatMul(x, w)  u = MatMul(x, v)  s = Sigmoid(g)  p = Mul(s, u)  y = MatMul(p, d)"
    constants = {name: weights(256, 2048, fan_in=256) for name in "wv"}
    model = network(
        body, runs[0], {"x": ("M", 256)}, d=weights(2048, 250, fan_in=2048), **constants
    )
    shapes = {"x": ((1, 256), (optimum, 256), (300, 256))}
    build(model, target, "gemm", precision="fp16", shapes=shapes).save(tmp_path / "m.plan")
    assert (tmp_path / "m.plan").stat().st_size < 1.5 * 3 * 2 * 256 * 2048
    check(model, runs, target, "fp16", shapes, schedule="skinny_gemm")


def test_reduction(target):
    runs = [{"x": randn(3, length)} for length in (1, 7, 100, 3000, 50000)]
    model = network("y = Softmax(x)", runs[0], dims={"x": (3, "N")})
    compiled = check(model, runs, target, shapes={"x": ((3, 1), (3, 8), (3, 50000))})
    assert_has_variants(compiled, target, "reduction")


@pytest.mark.parametrize(("depth", "columns"), [(2048, 2000), (8192, 2048)])
def test_tiles_of_half_an_mma(target, depth, columns):
    """More rows take a variant with whole tiles. The long sum is split."""
    runs = [{"x": randn(rows, depth), "r": randn(rows, columns)} for rows in (17, 32, 33, 64)]
    dims = {"x": ("M", depth), "r": ("M", columns)}
    w = weights(depth, columns, fan_in=depth)
    model = network("p = MatMul(x, w)  y = Add(p, r)", runs[0], dims, w=w)
    shapes = {name: [(rows, dims[name][1]) for rows in (17, 32, 64)] for name in dims}
    if target != "host":
        layers = trt.compile(model, target, "fp16", shapes=shapes).layers
        tiles = {each.partition(",")[0] for _, each in layers if each.startswith("wgmma")}
        assert tiles == {"wgmma<m = 32", "wgmma<m = 64"}
    check(model, runs, target, "fp16", shapes)
