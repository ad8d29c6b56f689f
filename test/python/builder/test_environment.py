"""What a build and a load take from the machine: targets, ptxas, the kernel cache and variables."""

import io
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

import trt
from building import Build, Log
from graphs import network, randn, weights
from support import assert_close, build, has_h100, reference, tool

PTXAS = shutil.which("ptxas") or Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/ptxas")
EXEC = ["trt-exec", "--onnx=m.onnx", "--duration=0", "--warmUp=0"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    model = network("y = MatMul(x, w)", {"x": randn(64, 64)}, w=weights(64, 64, fan_in=64))
    onnx.save(model, "m.onnx")
    return model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/trt"


def test_a_default_plan_without_a_gpu_holds_every_target(model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    inputs = {"x": randn(64, 64)}
    np.save("x.npy", inputs["x"])
    files = "--saveEngine=m.plan", "--loadInputs=x:x.npy", "--saveOutputs=y:y.npy"
    assert "Target: host" in tool(*EXEC, *files, "--builderOptimizationLevel=5")
    assert_close(np.load("y.npy"), reference(model, inputs)["y"])
    loaded = trt.load("m.plan")
    assert loaded.targets == ["sm_90", "sm_80", "host"]
    assert loaded.target == ("sm_90" if has_h100() else "host")
    assert_close(loaded.run(inputs)["y"], reference(model, inputs)["y"], 2e-3)


def test_a_default_plan_needs_ptxas(monkeypatch):
    monkeypatch.setenv("TRT_PTXAS", "/nonexistent")
    with pytest.raises(trt.Error, match="or build for the target host alone"):
        trt.compile("m.onnx")
    trt.compile("m.onnx", target="host")


@pytest.mark.parametrize("streams", [False, True])
def test_host_code_needs_the_flag_or_its_name(model, streams):
    class Reader(trt.IStreamReader):
        def __init__(self):
            super().__init__()
            self.file = io.BytesIO(plan)

        def read(self, size):
            return self.file.read(size)

    def load(**options):
        return runtime.deserialize_cuda_engine(Reader() if streams else plan, **options)

    plan, log = Build(model).plan(), Log()
    runtime = trt.Runtime(log)
    assert load() is None
    assert "engine_host_code_allowed" in log.errors[0]
    assert load(target="host").target == "host"
    runtime.engine_host_code_allowed = True
    assert load().target == "host"


@pytest.mark.skipif(has_h100(), reason="the default is then the GPU")
def test_an_engine_is_built_on_the_host_only_by_name(model):
    default = Build(model, "")
    assert default.builder.build_engine_with_config(default.network, default.config) is None
    assert "host code is not allowed" in default.log.errors[0]


@pytest.mark.tensor_cores
def test_the_override_switches_tf32_off(target, model, monkeypatch):
    exact = trt.compile(model, target=target, tf32=False)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    tool(*EXEC, f"--target={target}", "--skipInference", "--saveEngine=m.plan")
    assert (
        trt.load("m.plan").layers == trt.Model(Build(model, target).plan()).layers == exact.layers
    )
    inputs = {"x": randn(64, 64)}
    assert_close(build(model, target).run(inputs)["y"], reference(model, inputs)["y"])


def test_the_override_reaches_trt_opt(monkeypatch):
    tool("trt-translate", "--import-onnx", "m.onnx", "-o", "m.mlir")
    for value in "", "1", "0":
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", value)
        fused = tool("trt-opt", "m.mlir", "--trt-simplify", "--trt-fuse=target=sm_90")
        assert ("#kernel.wgmma<" in fused) == (value != "0")


def write_ptxas(folder, release):
    """Leaves the file `used` beside itself when it assembles."""
    path = folder / "bin/ptxas"
    path.parent.mkdir(parents=True)
    path.write_text(f"""#!/bin/sh
        if [ "$1" = --version ]; then echo "Cuda compilation tools, release {release}, V1"; exit; fi
        : > "{folder}/used"
        exec "{PTXAS}" "$@"
    """)
    path.chmod(0o755)
    return path


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize(
    ("releases", "chosen"),
    [("13.0 13.0 13.0", "home"), ("11.8 12.4 12.10", "last"), ("12.7 12.8 13.0", "first")],
)
def test_the_first_recent_ptxas_assembles(tmp_path, monkeypatch, releases, chosen):
    for name, release in zip(["home", "first", "last"], releases.split(), strict=True):
        write_ptxas(tmp_path / name, release)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{tmp_path}/first/bin:{tmp_path}/last/bin")
    trt.compile("m.onnx", target="sm_90")
    assert [path.parent.name for path in tmp_path.glob("*/used")] == [chosen]


@pytest.mark.usefixtures("cache")
def test_the_ptxas_that_pip_installs_comes_first(tmp_path, monkeypatch):
    (tmp_path / "trt").mkdir()
    (tmp_path / "trt/lib").symlink_to(Path(trt.__file__).parent / "lib")
    write_ptxas(tmp_path / "nvidia/cu13", "13.0")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "trt/lib/libtrt_compiler.so"))
    tool(*EXEC, "--target=sm_90", "--skipInference")
    assert (tmp_path / "nvidia/cu13/used").exists()


def test_an_old_ptxas_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TRT_PTXAS", str(write_ptxas(tmp_path / "old", "12.4")))
    with pytest.raises(trt.Error, match=r"(?s)12\.8 or later.*old/bin/ptxas.*too old.*CUDA 12\.4"):
        trt.compile("m.onnx", target="sm_90")


@pytest.mark.usefixtures("cache")
def test_a_process_that_ignores_its_children(tmp_path, monkeypatch):
    broken = write_ptxas(tmp_path / "broken", "13.0")
    broken.write_text(broken.read_text().replace("exec ", "echo out of order; exit 1; "))
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        trt.compile("m.onnx", target="sm_90")
        monkeypatch.setenv("TRT_PTXAS", str(broken))
        with pytest.raises(trt.Error, match="failed: out of order"):
            trt.compile("m.onnx", target="sm_90")
        assert signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGCHLD, previous)


@pytest.mark.parametrize("root", ["", "relative"])
@pytest.mark.parametrize("has_home", [True, False])
def test_empty_variables_count_as_unset(tmp_path, monkeypatch, root, has_home):
    monkeypatch.setenv("PATH", str(Path(PTXAS).parent), prepend=os.pathsep)
    for name in "CUDA_HOME", "TMPDIR", "TRT_CACHE_MIB", "TRT_DUMP_DIR", "TRT_PTXAS":
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("XDG_CACHE_HOME", root)
    monkeypatch.setenv("HOME", str(tmp_path) if has_home else "")
    trt.compile("m.onnx", target="sm_90")
    assert list(Path().iterdir()) == [Path("m.onnx")]
    assert any(tmp_path.glob(".cache/trt/*")) == has_home


def test_ptxas_works_in_a_private_folder(tmp_path, monkeypatch):
    spy = write_ptxas(tmp_path / "spy", "13.0")
    spy.write_text(spy.read_text().replace(": >", 'stat -c %a "${5%/*}" >'))
    monkeypatch.setenv("TRT_PTXAS", str(spy))
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    tool(*EXEC, "--target=sm_90", "--skipInference", "--noCompilationCache")
    assert (tmp_path / "spy/used").read_text() == "700\n"
    assert list(Path().iterdir()) == [Path("m.onnx")]


def test_the_kernel_cache_is_private_and_bounded(cache, monkeypatch):
    monkeypatch.setenv("TRT_CACHE_MIB", "1")
    tool(*EXEC, "--target=host")
    used = list(cache.iterdir())
    # These are newer than the entries that the next build takes.
    stale = [cache / f"map_{index:048x}" for index in range(20)]
    for age, path in enumerate([*used, *stale, cache / "another program's"]):
        if not path.exists():
            path.write_bytes(bytes(100_000))
        path.chmod(0o644)
        os.utime(path, (age, age))
    cache.chmod(0o755)
    tool(*EXEC, "--target=host,sm_90", "--skipInference")

    entries = set(cache.iterdir()) - {cache / "another program's"}
    assert (cache / "another program's").exists()
    assert sum(path.stat().st_size for path in entries) <= 1 << 20
    assert {*used, stale[-1]} <= entries
    assert not any(path.stat().st_mode & 0o77 for path in [cache, *entries])


def test_the_kernel_cache_can_be_switched_off(cache, monkeypatch):
    monkeypatch.setenv("TRT_CACHE_MIB", "0")
    trt.compile("m.onnx", target="host")
    assert not cache.exists()
    monkeypatch.setenv("TRT_CACHE_MIB", "1G")
    with pytest.raises(trt.Error, match="TRT_CACHE_MIB expects a number of MiB, got '1G'"):
        trt.compile("m.onnx", target="host")
