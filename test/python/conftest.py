"""Fixtures that the whole suite shares."""

import os
import sys
import zlib

import pytest

import graphs

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("support")


# These differ from sm_90 only in their tensor core schedules, so few tests take them too.
MMA_SYNC_TARGETS = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_100", "sm_120"]


def pytest_addoption(parser):
    parser.addoption(
        "--targets",
        help="the mma.sync targets of each tensor_cores test; by default, cases take them in turn",
    )


def pytest_generate_tests(metafunc):
    if "target" not in metafunc.fixturenames:
        return
    targets = ["host", "sm_90"]
    if marker := metafunc.definition.get_closest_marker("tensor_cores"):
        named = metafunc.config.getoption("targets")
        targets += marker.args or (named.split(",") if named else MMA_SYNC_TARGETS)
    metafunc.parametrize("target", targets, indirect=True)


def pytest_collection_modifyitems(config, items):
    def has_turn(item):
        marker = item.get_closest_marker("tensor_cores")
        target = item.callspec.params.get("target") if hasattr(item, "callspec") else None
        if not marker or marker.args or target not in MMA_SYNC_TARGETS:
            return True
        case = item.nodeid.replace(target, "").encode()
        return target == MMA_SYNC_TARGETS[zlib.crc32(case) % len(MMA_SYNC_TARGETS)]

    if not config.getoption("targets"):
        items[:] = filter(has_turn, items)


@pytest.fixture
def target(request):
    """Each target in turn. Without an H100, `support.build` compiles for it and then skips."""
    return request.param


@pytest.fixture
def device(target):
    """PyTorch's device for each target that this machine can run."""
    from support import skip_unless_runnable

    skip_unless_runnable(target)
    return "cpu" if target == "host" else "cuda"


@pytest.fixture(autouse=True)
def _seed():
    """Gives a test the same data whichever tests ran before it."""
    graphs.reseed()
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
