import pytest

from mrc_lab import Lab
from mrc_lab.engines.choice import unavailable_reason
from mrc_lab.waiting import wait_for
from tests.conftest import SMALL_FABRIC, require_engine
from tests.lab.console.running import run_console


@pytest.fixture(scope="module")
def lab():
    """One engine is enough for a page: BMv2 where it can run."""
    engine = "bmv2" if unavailable_reason("bmv2") is None else require_engine("embedded")
    with Lab.start(SMALL_FABRIC, engine=engine) as running:
        yield running


@pytest.fixture(scope="module")
def console(lab):
    with run_console(lab.name) as running:
        assert wait_for(running.is_live, 60)
        yield running
