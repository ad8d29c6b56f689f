"""Fixtures that the whole suite shares."""

import pytest

import graphs

pytest.register_assert_rewrite("support")


@pytest.fixture(params=["host", "sm_90"])
def target(request):
    """Each target in turn. Without an H100, `support.build` compiles for it and then skips."""
    return request.param


@pytest.fixture(autouse=True)
def _seed():
    """Gives a test the same data whichever tests ran before it."""
    graphs.reseed()
