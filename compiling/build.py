"""Compiles the modules that pyproject.toml lists, into the folder that mrc_fabric.compiled reads.

Usage: python -m compiling.build

A module is compiled again only if its own translation has changed, or that of one it calls in C.
"""

import hashlib
import importlib.machinery
import importlib.metadata
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from compiling.annotated import annotated
from compiling.c_types import Types
from compiling.declarations import declarations
from compiling.sources import Module, Sources

ROOT = Path(__file__).parents[1]
FOLDER = Path("fabric/mrc_fabric/compiled")

_SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]
_SHARED = "mrc_fabric.compiled.cython_runtime"  # What every module would otherwise have a copy of.
_COMPILER = shlex.split(os.environ.get("CC") or "cc")
_DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    # With these two, a mistake raises as it would in Python, and never gives a wrong result.
    "overflowcheck": True,
    "nonecheck": True,
    # These only make the build quicker.
    "binding": False,
    "auto_pickle": False,
    "emit_code_comments": False,
}
_FLAGS = ["-O2", "-fno-plt", "-shared", "-fPIC", "-w", "-fwrapv", "-DNDEBUG"]
_FLAGS += ["-ffp-contract=off", "-fno-builtin-pow"]  # So that it rounds exactly as Python does.
_FLAGS += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []


class BuildError(Exception):
    pass


class Translation(NamedTuple):
    source: bytes
    declarations: str


def translate(types: Types, module: Module) -> Translation:
    return Translation(annotated(types, module), declarations(types, module))


def build(root: Path = ROOT) -> list[Path]:
    """Returns the files that an installation needs."""
    settings = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["tool"]
    packages = settings["hatch"]["build"]["targets"]["wheel"]["packages"]
    sources = Sources([root / package for package in packages])
    modules = [_find(sources, name) for name in settings["mrc"]["compiled"]]
    types = Types(sources, modules)
    translations = {module.name: translate(types, module) for module in modules}
    translations[_SHARED] = Translation(b"", "")
    folder = root / FOLDER
    files = {name: folder / f"{name}-{_key(name, translations)}{_SUFFIX}" for name in translations}

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for name, translation in translations.items():
            _write(Path(scratch, *name.split(".")), translation)
        stale = [name for name, file in files.items() if not file.exists()]
        if stale and not shutil.which(_COMPILER[0]):
            raise BuildError(f"the C compiler {_COMPILER[0]} is not on PATH")
        stale.sort(key=lambda name: -len(translations[name].source))  # The cores end together.
        # Starting Cython takes as long as a module does, so each core starts it once.
        cores = os.cpu_count() or 1
        shares = [{name: files[name] for name in stale[n::cores]} for n in range(cores)]
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(partial(_compile, Path(scratch)), shares))
        used = sorted({*modules, *sources.used}, key=lambda module: module.name)
        manifest = {
            "modules": {name: file.name for name, file in files.items()},
            "sources": {module.file: hashlib.sha256(module.text).hexdigest() for module in used},
        }
        written = Path(scratch, f"sources{_SUFFIX}.json")
        written.write_text(json.dumps(manifest, indent=1))
        written.replace(folder / written.name)
    for old in set(folder.glob(f"*{_SUFFIX}")) - set(files.values()):
        old.unlink()
    return [*files.values(), folder / written.name]


def _find(sources: Sources, name: str) -> Module:
    if module := sources.module(name):
        return module
    raise BuildError(f"pyproject.toml lists {name} to compile, and there is no such module")


def _key(name: str, translations: dict[str, Translation]) -> str:
    reached = [name]
    for one in reached:
        imported = re.findall(r"^from (\S+)", translations[one].declarations, re.MULTILINE)
        reached += [other for other in dict.fromkeys(imported) if other not in reached]
    tools = importlib.metadata.version("cython"), platform.libc_ver(), _DIRECTIVES, _FLAGS
    inputs = tools, translations[name].source, [translations[one].declarations for one in reached]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def _write(stem: Path, translation: Translation) -> None:
    for package in reversed(stem.parents):
        if not package.exists():
            package.mkdir()
            (package / "__init__.py").touch()
    stem.with_suffix(".py").write_bytes(translation.source)
    stem.with_suffix(".pxd").write_text(translation.declarations)


def _compile(scratch: Path, targets: dict[str, Path]) -> None:
    def run(*command: str) -> None:
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise BuildError(f"compiling has failed:\n{done.stderr}")

    cython = sys.executable, "-m", "cython"
    directives = ",".join(f"{name}={value}" for name, value in _DIRECTIVES.items())
    stems = {name: name.replace(".", "/") for name in targets}
    if _SHARED in stems:
        run(*cython, "generate-shared", "--exclude", "MemoryView", f"{stems[_SHARED]}.c")
    if sources := [f"{stem}.py" for name, stem in stems.items() if name != _SHARED]:
        run(*cython, "--fast-fail", "--shared", _SHARED, "-X", directives, *sources)
    for name, target in targets.items():
        include = f"-I{sysconfig.get_path('include')}"
        run(*_COMPILER, *_FLAGS, include, f"{stems[name]}.c", "-o", target.name)
        (scratch / target.name).replace(target)


if __name__ == "__main__":
    try:
        build()
    except (BuildError, OSError, SyntaxError) as error:
        sys.exit(str(error))
