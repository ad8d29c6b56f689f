"""Whole networks with seeded weights, as PyTorch exports them."""

import copy
import functools
import itertools

import pytest
import torch

import networks
import trt
from support import assert_close, build, check


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(name, exporter, dynamic=(), layers=2):
        model, inputs = networks.make(name, layers)
        path = tmp_path_factory.mktemp(name) / "model.onnx"
        return model, inputs, networks.export(model, inputs, path, exporter, dynamic)

    return export


@pytest.mark.parametrize("exporter", networks.EXPORTERS)
@pytest.mark.parametrize("name", ["resnet", "efficientnet", "bert", "vit"])
class TestStaticShapes:
    def test_fp32(self, target, exported, name, exporter):
        _, inputs, path = exported(name, exporter)
        check(path, networks.to_numpy(inputs), target, bound=1e-4)

    @pytest.mark.tensor_cores
    @torch.no_grad()
    def test_fp16_is_about_as_accurate_as_pytorch(self, target, exported, name, exporter):
        model, inputs, path = exported(name, exporter)
        expected = model(*inputs.values())
        halves = [x.half() if x.is_floating_point() else x for x in inputs.values()]
        pytorch_error = (copy.deepcopy(model).half()(*halves) - expected).norm() / expected.norm()
        actual = build(path, target, precision="fp16").run(networks.to_numpy(inputs))["y"]
        assert_close(actual, expected.numpy(), bound=3 * float(pytorch_error))


@pytest.mark.parametrize("exporter", networks.EXPORTERS)
class TestDynamicShapes:
    @pytest.mark.parametrize("profile", [True, False], ids=["profile", "unbounded"])
    def test_bert(self, target, exported, exporter, profile):
        *_, path = exported("bert", exporter, ("batch", "length"))
        sizes = ((1, 1), (2, 64), (3, 131))
        runs = [networks.to_numpy(networks.tokens(*size)) for size in sizes]
        check(path, runs, target, "fp16", dict.fromkeys(runs[0], sizes) if profile else None, 5e-3)

    def test_vit(self, target, exported, exporter):
        *_, path = exported("vit", exporter, ("batch",))
        runs = [networks.to_numpy(networks.images(batch)) for batch in (1, 2, 5)]
        check(path, runs, target, "fp16", {"x": tuple(run["x"].shape for run in runs)}, 5e-3)

    def test_bert_has_no_more_kernels_a_layer(self, target, exported, exporter):
        def kernels(dynamic, layers):
            *_, path = exported("bert", exporter, dynamic, layers)
            shapes = (
                dict.fromkeys(["ids", "mask"], ((1, 1), (2, 24), (8, 128))) if dynamic else None
            )
            launches = trt.compile(path, target=target, precision="fp16", shapes=shapes).layers
            # The variants of a kernel for other sizes follow it, under its name.
            kinds = [(n, kind.replace("skinny_gemm", "wgmma")) for n, kind in launches]
            return len(list(itertools.groupby((n, kind.partition("<")[0]) for n, kind in kinds)))

        dynamic = ("batch", "length")
        assert kernels(dynamic, 2) - kernels(dynamic, 1) <= kernels((), 2) - kernels((), 1)
