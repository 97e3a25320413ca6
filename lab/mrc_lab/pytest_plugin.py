"""The `lab` and `simulation` fixtures. Every pytest run loads this, so it imports late."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import mrc_lab

_OPTIONS = {
    "fabric": "A fabric file. By default: 4 planes, 24 switches, 8 hosts.",
    "engine": "For the lab fixture: auto, bmv2 or embedded.",
    "p4": "Your own .p4, or .json with its P4Info beside it.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, about in _OPTIONS.items():
        parser.getgroup("mrc-lab").addoption(f"--mrc-{name}", help=about)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "mrc(fabric, engine, p4, seed): sets lab and simulation up")


@pytest.fixture
def lab(request: pytest.FixtureRequest) -> "Iterator[mrc_lab.Lab]":
    """A real-time lab of this test's own."""
    with mrc_lab.Lab.start(**_settings(request, "engine")) as running:
        yield running


@pytest.fixture
def simulation(request: pytest.FixtureRequest) -> "mrc_lab.Simulation":
    """A simulation of this test's own, at time zero."""
    return mrc_lab.Simulation(**_settings(request, "seed"))


def _settings(request: pytest.FixtureRequest, own: str) -> dict[str, Any]:
    """The nearest mark wins, and options fill in the rest. A mark's files lie beside the test."""
    from mrc_fabric import InputError, load_fabric
    from mrc_lab.ops.demo import DEFAULT_FABRIC

    given: dict[str, Any] = {}
    for mark in request.node.iter_markers("mrc"):
        if mark.args or not set(mark.kwargs) <= {*_OPTIONS, "seed"}:
            raise InputError("the mrc mark takes fabric=, engine=, p4= and seed=")
        given = {**mark.kwargs, **given}
    config, settings = request.config, {"fabric": DEFAULT_FABRIC}
    for name in ("fabric", "p4", own):
        value = given.get(name, config.getoption(f"mrc_{name}", None))
        if name != own and isinstance(value, str | Path):
            file = (request.path.parent if name in given else config.invocation_params.dir) / value
            value = load_fabric(file) if name == "fabric" else file
        if value is not None:
            settings[name] = value
    return settings
