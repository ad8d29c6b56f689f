"""Keeping the tuner's choices, and building from them with no GPU."""

import re

import pytest

import trt
from building import Build
from graphs import network, randn, weights
from support import BOUNDS, assert_close, needs_h100, reference, skip_unless_runnable

Flag = trt.BuilderFlag
HEADER = "trt timing cache 1\n"
# As the first release wrote it. Every later one must open it.
VERSION_1 = HEADER + "gpu sm_90\nfusion 0f 12 8300 wgmma<m = 64, n = 32, stages = 2>\n"
INPUTS = {"x": randn(200, 512)}


@pytest.fixture
def model():
    w = weights(512, 256, fan_in=512)
    return network("y = MatMul(x, w)", INPUTS, dims={"x": ("N", 512)}, w=w)


def with_cache(model, text, level, *flags):
    build = Build(model, "sm_90", Flag.FP16, *flags)
    build.add_profile({"x": [(1, 512), (200, 512), (400, 512)]})
    build.config.builder_optimization_level = level
    cache = build.config.create_timing_cache(text.encode())
    assert build.config.set_timing_cache(cache, ignore_mismatch=False)
    return build


def text_of(cache):
    return bytes(cache.serialize()).decode()


def test_build_follows_the_cache_at_any_level(model):
    miss = with_cache(model, "", 4, Flag.ERROR_ON_TIMING_CACHE_MISS).failure()
    key, listed = re.fullmatch(r".*lacks fusion (\w+), .*?:\n(.*)", miss, re.DOTALL).groups()
    candidates = [line.strip() for line in listed.splitlines()]
    text = f"{HEADER}fusion {key} {len(candidates)} 1000 {candidates[-1]}\n"

    plan = with_cache(model, text, 4, Flag.ERROR_ON_TIMING_CACHE_MISS).plan()
    assert candidates[-1] in [schedule for _, schedule in trt.Model(plan).layers]
    assert with_cache(model, text, 3).plan() == plan

    untuned = with_cache(model, "", 3).plan()
    assert untuned != plan
    assert with_cache(model, text, 3, Flag.DISABLE_TIMING_CACHE).plan() == untuned
    assert with_cache(model, text.replace("<m = ", "<m = 7"), 3).plan() == untuned
    narrow = f"{HEADER}fusion {key} 2 1000 {candidates[1]}\n"
    assert key in with_cache(model, narrow, 4, Flag.ERROR_ON_TIMING_CACHE_MISS).failure()

    skip_unless_runnable("sm_90")
    assert_close(trt.Model(plan).run(INPUTS)["y"], reference(model, INPUTS)["y"], BOUNDS["fp16"])


@needs_h100
def test_saved_cache_gives_the_same_plan_without_timing(model):
    tuned = with_cache(model, "", 4)
    tuned.config.avg_timing_iterations = 2
    plan = tuned.plan()
    text = text_of(tuned.config.get_timing_cache())
    assert text.startswith(HEADER + "gpu sm_90\nfusion ")
    assert with_cache(model, text, 4, Flag.ERROR_ON_TIMING_CACHE_MISS).plan() == plan
    assert_close(trt.Model(plan).run(INPUTS)["y"], reference(model, INPUTS)["y"], BOUNDS["fp16"])


@needs_h100
def test_cache_of_another_gpu_is_refused(model):
    config = Build(model).config
    cache = config.create_timing_cache(VERSION_1.replace("sm_90", "sm_86").encode())
    assert not config.set_timing_cache(cache, ignore_mismatch=False)
    assert config.set_timing_cache(cache, ignore_mismatch=True)


@pytest.mark.parametrize(
    "text", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", " \r\n\r\n"), VERSION_1.strip()]
)
def test_file_opens_as_editors_save_it(model, text):
    assert text_of(Build(model).config.create_timing_cache(text.encode())) == VERSION_1


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"\x00\x01 TensorRT's own", "not a timing cache"),
        (b"trt timing cache 2\n", "newer release"),
        (VERSION_1[:42].encode(), "line 3"),
    ],
)
def test_bad_file(model, content, reason):
    build = Build(model)
    assert build.config.create_timing_cache(content) is None
    assert reason in build.log.errors[0]


def test_combine_keeps_the_wider_search_then_the_lower_time(model):
    def open_cache(*lines):
        return Build(model).config.create_timing_cache((HEADER + "\n".join(lines)).encode())

    first = ["gpu sm_90", "fusion a 12 5 x", "fusion b 12 5 x", "fusion c 12 5 x"]
    second = ["fusion a 48 9 y", "fusion b 12 6 y", "fusion d 12 5 y"]
    expected = ["gpu sm_90", second[0], first[2], first[3], second[2]]
    for one, other in (first, second), (second, first):
        cache = open_cache(*one)
        assert cache.combine(open_cache(*other), ignore_mismatch=False)
        assert text_of(cache).splitlines()[1:] == expected

    assert not cache.combine(open_cache("gpu sm_86"), ignore_mismatch=False)
    assert cache.combine(open_cache("gpu sm_86"), ignore_mismatch=True)
    assert cache.reset()
    assert text_of(cache) == HEADER
