import pytest

from tests.bmv2.features import CPU_PORT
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
    engine = require_engine("bmv2") if request.param == "bmv2" else "embedded"
    with running(engine, cpu_port=CPU_PORT) as process:
        yield process
