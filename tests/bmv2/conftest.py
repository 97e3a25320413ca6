import pytest

from tests.bmv2.process import running
from tests.conftest import require_engine


@pytest.fixture
def bmv2():
    """Starts a new BMv2 for each test, since it keeps multicast replicas across programs."""
    with running(require_engine("bmv2")) as switch:
        yield switch


@pytest.fixture(scope="module", params=("bmv2", "embedded"))
def switch(request):
    """Starts each server in turn. With no interfaces, the embedded one needs no namespace."""
    with running(require_engine("bmv2") if request.param == "bmv2" else "embedded") as process:
        yield process
