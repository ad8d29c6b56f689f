"""The builder's settings, and how a build is followed and ended."""

import io
import re
import signal
import sys
import threading

import pytest
import torch

import trt
from building import Build
from graphs import network, randn, weights
from support import BOUNDS, assert_close, needs_h100, reference, skip_unless_runnable

Flag = trt.BuilderFlag


@pytest.fixture
def model():
    body = "p = MatMul(x, w)  y = Softmax(p)"
    return network(body, {"x": randn(1, 16)}, dims={"x": ("N", 16)}, w=weights(16, 8, fan_in=16))


def test_getters_answer_without_complaint(model):
    build = Build(model)
    config = build.config
    assert [flag for flag in Flag if config.get_flag(flag)] == [Flag.TF32]
    assert config.flags == 1 << int(Flag.TF32)
    assert (config.DLA_core, config.default_device_type) == (-1, trt.DeviceType.GPU)
    assert config.engine_capability == trt.EngineCapability.STANDARD
    assert config.get_tactic_sources() == 0
    assert config.get_memory_pool_limit(trt.MemoryPoolType.DLA_LOCAL_DRAM) == 0
    assert not any(map(config.get_preview_feature, trt.PreviewFeature))
    assert config.get_timing_cache() is config.progress_monitor is None
    assert build.builder.num_DLA_cores == 0
    assert build.builder.logger is build.log
    assert build.builder.get_plugin_registry() is trt.get_plugin_registry()
    assert not config.can_run_on_DLA(build.network.get_layer(0))
    assert build.log.errors == build.log.warnings == []


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [
        ("default_device_type", trt.DeviceType.DLA, "DLA"),
        ("DLA_core", 1, "DLA"),
        ("engine_capability", trt.EngineCapability.SAFETY, "safety"),
        ("runtime_platform", trt.RuntimePlatform.WINDOWS_AMD64, "Linux"),
        ("flags", 1 << int(Flag.SAFETY_SCOPE) | 1 << int(Flag.TF32), "SAFETY_SCOPE"),
        ("targets", "sm_9", "sm_9"),
        ("builder_optimization_level", 6, "0 to 5"),
    ],
)
def test_refused_setting_fails_the_build_until_it_is_replaced(model, setting, value, reason):
    build = Build(model)
    before = getattr(build.config, setting)
    setattr(build.config, setting, value)
    assert reason in build.log.errors[0]
    assert getattr(build.config, setting) == before
    assert reason in build.failure()
    setattr(build.config, setting, before)
    assert build.builder.is_network_supported(build.network, build.config)


def test_settings_without_effect_say_so(model):
    build = Build(model, "host", Flag.SPARSE_WEIGHTS)
    build.config.set_memory_pool_limit(trt.MemoryPoolType.TACTIC_DRAM, 1 << 20)
    assert build.config.get_memory_pool_limit(trt.MemoryPoolType.TACTIC_DRAM) == 1 << 20
    assert not build.config.set_tactic_sources(1 << int(trt.TacticSource.CUBLAS))
    build.config.DLA_core = 0
    assert len(build.log.warnings) == 4
    assert build.plan() == Build(model).plan()


@pytest.mark.parametrize(
    ("targets", "flags", "level", "warning"),
    [
        ("host", [Flag.FP16, Flag.BF16], 3, "BF16 flag has no effect"),
        ("host", [Flag.ERROR_ON_TIMING_CACHE_MISS], 3, "no effect below optimization level 4"),
        ("host", [], 5, "the host is not tuned"),
        ("sm_90", [Flag.ERROR_ON_TIMING_CACHE_MISS], 5, "not tuned, since no profile"),
    ],
)
def test_settings_that_others_make_pointless_say_so(model, targets, flags, level, warning):
    build = Build(model, targets, *flags)
    build.config.builder_optimization_level = level
    build.plan()
    assert warning in "".join(build.log.warnings)


def test_reset_restores_the_defaults(model):
    build = Build(model, "sm_90", Flag.FP16)
    build.add_profile({"x": [(1, 16)] * 3})
    build.config.reset()
    build.config.targets = "host"
    assert build.plan() == Build(model).plan()


def test_reset_drops_the_allocator():
    builder = trt.Builder(trt.Logger())
    builder.gpu_allocator = trt.IGpuAllocator()
    builder.reset()
    assert builder.gpu_allocator is None


def test_threads_and_the_kernel_cache_leave_the_plan_alone(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    build = Build(model, "host", Flag.DISABLE_COMPILATION_CACHE)
    build.builder.max_threads = 1
    plan = build.plan()
    assert not list(tmp_path.iterdir())
    assert plan == Build(model).plan()
    assert list(tmp_path.iterdir())


def test_ampere_plus_adds_a_program(model):
    build = Build(model)
    build.config.hardware_compatibility_level = trt.HardwareCompatibilityLevel.AMPERE_PLUS
    assert list(trt.Model(build.plan()).targets) == ["host", "sm_80"]


def test_each_profile_keeps_its_range(target, model):
    build = Build(model, target)
    ranges = [((1, 16), (2, 16), (4, 16)), ((8, 16), (16, 16), (64, 16))]
    assert [build.add_profile({"x": bounds}) for bounds in ranges] == [0, 1]
    engine = build.engine()
    assert [tuple(engine.get_tensor_profile_shape("x", i)) for i in (0, 1)] == ranges
    context = engine.create_execution_context()
    assert not context.set_input_shape("x", (8, 16))
    assert context.set_optimization_profile_async(1, 0)
    assert context.set_input_shape("x", (8, 16))


@pytest.mark.parametrize(
    ("profile", "reason"),
    [
        ({"shapes": {"x": [(4, 16), (2, 16), (8, 16)]}}, "min <= opt <= max"),
        ({"shapes": {"x": [(4, 15)] * 3}}, "[?, 16]"),
        ({"shapes": {"z": [(4, 16)] * 3}}, "the inputs are 'x'"),
        ({"values": {"x": [(4, 16)] * 3}}, "INT32 or INT64"),
    ],
)
def test_bad_profile(model, profile, reason):
    build = Build(model)
    build.add_profile(**profile)
    assert not build.builder.is_network_supported(build.network, build.config)
    assert reason in build.failure()


def test_profile_keeps_what_it_is_given(model):
    profile = Build(model).builder.create_optimization_profile()
    profile.set_shape_input("size", [-1, 2], [-1, 3], [-1, 2**40])
    assert profile.get_shape_input("size") == [[-1, 2], [-1, 3], [-1, 2**40]]
    for target in 0.5, 2:
        profile.extra_memory_target = target
        assert profile.extra_memory_target == 0.5


def test_build_engine_with_config(model):
    build = Build(model)
    engine = build.builder.build_engine_with_config(build.network, build.config)
    assert engine.get_tensor_shape("y") == (-1, 8)


def test_error_recorder_takes_the_errors(model):
    class Recorder(trt.IErrorRecorder):
        def report_error(self, code, desc):
            errors.append(desc)
            return False

    errors, build = [], Build(model)
    build.builder.error_recorder = Recorder()
    build.config.DLA_core = 1
    assert not build.failure()
    assert len(errors) == 2
    assert all("DLA" in error for error in errors)


class Monitor(trt.IProgressMonitor):
    """Checks that phases nest and steps count up, and lets `on_step` answer for each step."""

    def __init__(self, on_step=lambda count: True):
        super().__init__()
        self.on_step, self.open, self.finished, self.count = on_step, [], [], 0

    def phase_start(self, phase_name, parent_phase, num_steps):
        assert parent_phase == (self.open[-1][0] if self.open else None)
        self.open.append([phase_name, 0, num_steps])

    def step_complete(self, phase_name, step):
        assert threading.current_thread() is threading.main_thread()
        assert [phase_name, step] == self.open[-1][:2]
        self.open[-1][1] += 1
        self.count += 1
        return self.on_step(self.count)

    def phase_finish(self, phase_name):
        self.finished.append(self.open.pop())


def test_monitor_can_cancel_at_every_step(model):
    build = Build(model)
    build.config.progress_monitor = whole = Monitor()
    inputs = {"x": randn(3, 16)}
    assert_close(trt.Model(build.plan()).run(inputs)["y"], reference(model, inputs)["y"])
    assert not whole.open
    assert "Compiling kernels" in [name for name, _, _ in whole.finished]
    assert all(done == steps for _, done, steps in whole.finished)

    for last in range(1, whole.count + 1):
        build.config.progress_monitor = monitor = Monitor(lambda count, last=last: count < last)
        assert build.failure() == "the build was cancelled"
        assert (monitor.count, monitor.open) == (last, [])


def test_exception_in_a_monitor_is_raised(model):
    build = Build(model)
    build.config.progress_monitor = Monitor(lambda count: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build.plan()
    build.config.progress_monitor = None
    assert build.plan()


def test_ctrl_c_ends_a_build():
    """The signal comes from another thread, which runs only if the build has let go of the GIL."""
    body = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(40))
    layers = {f"w{i}": randn(8 + i, 9 + i) for i in range(40)}
    build = Build(
        network(body, {"x0": randn(4, 8)}, **layers), "host", Flag.DISABLE_COMPILATION_CACHE
    )
    is_due = threading.Event()
    sender = threading.Thread(target=lambda: is_due.wait() and signal.raise_signal(signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    interval = sys.getswitchinterval()
    try:
        sys.setswitchinterval(100)
        sender.start()
        is_due.set()
        with pytest.raises(KeyboardInterrupt):
            build.plan()
    finally:
        sys.setswitchinterval(interval)
        signal.signal(signal.SIGINT, handler)
    assert build.log.errors == ["the build was cancelled"]


def test_kernels_keep_to_a_limit_on_shared_memory():
    inputs = {"x": randn(2048, 512)}
    model = network("y = MatMul(x, w)", inputs, w=weights(512, 512, fan_in=512))

    def build(limit):
        result = Build(model, "sm_90", Flag.FP16)
        result.config.set_memory_pool_limit(trt.MemoryPoolType.TACTIC_SHARED_MEMORY, limit)
        return result

    def count_ring_bytes(plan):
        (text,) = (each for _, each in trt.Model(plan).layers if each.startswith("wgmma"))
        tile = {"unroll": 1} | {k: int(v) for k, v in re.findall(r"(\w+) = (\d+)", text)}
        return 128 * (tile["m"] + tile["n"]) * tile["stages"] * tile["unroll"]

    plan = build(48 << 10).plan()
    assert count_ring_bytes(plan) <= 48 << 10 < count_ring_bytes(build(1 << 20).plan())
    assert count_ring_bytes(build(36 << 10).plan()) <= 36 << 10
    assert "1024 bytes of shared memory" in build(1 << 10).failure()
    skip_unless_runnable("sm_90")
    assert_close(trt.Model(plan).run(inputs)["y"], reference(model, inputs)["y"], BOUNDS["fp16"])


def test_a_plan_goes_to_a_stream_and_back(model):
    class Writer(trt.IStreamWriter):
        def write(self, data):
            return file.write(data[:room])

    class Reader(trt.IStreamReaderV2):
        def read(self, size, stream):
            return file.read(size)

    build, file, room = Build(model), io.BytesIO(), 1000
    assert build.builder.build_serialized_network_to_stream(build.network, build.config, Writer())
    assert file.getvalue() == build.plan()
    file.seek(0)
    engine = trt.Runtime(build.log).deserialize_cuda_engine(Reader(), "host")
    assert engine.get_engine_stat(trt.EngineStat.TOTAL_WEIGHTS_SIZE) == 16 * 8 * 4
    assert engine.get_engine_stat(trt.EngineStat.STRIPPED_WEIGHTS_SIZE) == 0
    room = 0
    assert not build.builder.build_serialized_network_to_stream(
        build.network, build.config, Writer()
    )
    assert "writer failed after 0 bytes" in build.log.errors[0]


@needs_h100
def test_the_builder_takes_memory_from_its_allocator(model):
    class Allocator(trt.IGpuAllocator):
        def allocate(self, size, alignment, flags):
            sizes.append(size)
            return torch.cuda.caching_allocator_alloc(size)

        def deallocate(self, memory):
            torch.cuda.caching_allocator_delete(memory)

    build, sizes = Build(model, "sm_90"), []
    build.builder.gpu_allocator = Allocator()
    assert build.builder.build_engine_with_config(build.network, build.config)
    assert sizes
