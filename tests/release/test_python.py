"""Programs written against the release's Python names keep working."""

import importlib
import inspect
import pkgutil

import pytest

from ptf_tests import Adapter
from tests.release.facts import RECORDING, check, read
from tests.release.python_names import describe

MODULES = (
    "mrc_fabric",
    "mrc_controller",
    "mrc_host",
    "mrc_bmv2",
    "mrc_lab",
    "mrc_lab.pages",
    "mrc_lab.report",
    "mrc_lab.timeline",
    "mrc_lab.packets.layers",
    "ptf_tests",
)


def public_names(name):
    """Newer names are left out, so that a class which gains one is still found the old way."""
    module = importlib.import_module(name)
    names = {f"{name}.{one}": getattr(module, one) for one in module.__all__}
    released = names if RECORDING else read(f"python-{name}")
    return {path: thing for path, thing in names.items() if path in released}


@pytest.fixture(scope="module")
def named_classes():
    names = (item for module in MODULES for item in public_names(module).items())
    return {thing: path for path, thing in names if inspect.isclass(thing)}


@pytest.mark.parametrize("module", MODULES)
def test_names_signatures_and_members(module, named_classes):
    facts = {}
    for path, thing in public_names(module).items():
        facts.update(describe(path, thing, named_classes))
    check(f"python-{module}", facts)


def test_the_adapter_that_target_files_name():
    """docs/ptf.md gives this path, so users' files hold it."""
    assert issubclass(pkgutil.resolve_name("ptf_tests.adapters.mrc:MrcSwitch"), Adapter)
