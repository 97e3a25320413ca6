"""Imports the compiled form of the per-packet modules, if it was made from exactly these sources.

The modules are ordinary Python. Installing the package compiles them into this folder, with a hash
of each source that went in. They call each other in C, so all of them are used or none is.
"""

import functools
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

# In compiled code an `int` has 64 bits, and overflows with an error. This one has no limit.
Wide = int

UNWANTED = "MRC_COMPILED is 0"

_SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]  # It names this Python and this processor.
_FOLDER = Path(__file__).parent
_MANIFEST = _FOLDER / f"sources{_SUFFIX}.json"


def is_wanted() -> bool:
    return os.environ.get("MRC_COMPILED") != "0"


@functools.cache
def obstacle() -> str | None:
    """Why this process runs the modules as plain Python, if it does."""
    if not is_wanted():
        return UNWANTED
    if not (manifest := _manifest()):
        return "they were not compiled for this Python; install again, with a C compiler"
    for name, digest in manifest["sources"].items():
        package, _, inside = name.partition("/")
        spec = importlib.util.find_spec(package)
        source = Path(spec.origin).parent / inside if spec and spec.origin else Path()
        if not source.is_file() or hashlib.sha256(source.read_bytes()).hexdigest() != digest:
            return f"{name} has changed since it was compiled; run `make compiled`"
    return None


def source_of(module: str) -> bytes:
    """The text of an imported module, compiled or not. It is empty if there is none."""
    package = sys.modules.get(module.rpartition(".")[0])
    spec = importlib.machinery.PathFinder.find_spec(module, getattr(package, "__path__", None))
    origin = spec.origin if spec else None
    return Path(origin).read_bytes() if origin and origin.endswith(".py") else b""


@functools.cache
def _manifest() -> dict[str, dict[str, str]]:
    try:
        return dict(json.loads(_MANIFEST.read_bytes()))
    except (OSError, ValueError):
        return {}


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in _manifest().get("modules", ()) or obstacle():
            return None
        return importlib.util.spec_from_file_location(name, _FOLDER / _manifest()["modules"][name])


sys.meta_path.insert(0, _Finder())
