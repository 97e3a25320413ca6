"""Runs PTF's own script, after giving it back a method that Python 3.15 removed.

Usage: python -m mrc_lab.conformance.launcher PTF_SCRIPT [OPTION...]
"""

import runpy
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType


def _load_module(loader: SourceFileLoader) -> ModuleType:
    spec = spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


if __name__ == "__main__":
    if not hasattr(SourceFileLoader, "load_module"):  # PTF 0.12 loads every test file with it.
        SourceFileLoader.load_module = _load_module  # type: ignore[assignment,method-assign]
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
