import pytest

from tests.host.harness import Bench


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def link(bench):
    return bench.connect()
