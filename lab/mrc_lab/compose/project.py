"""Writes a compose project: its two files, and all that they build from and mount."""

import hashlib
import os
import shutil
import tomllib
from pathlib import Path

import mrc_lab
from mrc_bmv2 import Pipeline
from mrc_fabric import Fabric, InputError
from mrc_lab import bundled, engines
from mrc_lab.compose.render import EMBEDDED, MAIN, PIPELINE_FOLDER, SHARED_FOLDER, render
from mrc_lab.program import open_pipeline

DEFAULT_FABRIC = Fabric(planes=2, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=2)

_SIGNATURE = "Written by `mrc compose`"
_SOURCE_FOLDER = "mrc-lab-source"
_BUNDLE = bundled.P4_SOURCE.parent  # The top of a checkout, or a folder in the installed package.
_INSTALLED = Path(mrc_lab.__file__).parents[1]


def write_project(fabric: Fabric, directory: Path, p4: Path | None = None) -> list[Path]:
    """Returns the compose files. Replaces those that it wrote before, and nobody else's."""
    _check(fabric, directory)
    with open_pipeline(p4, "bmv2", fabric) as pipeline:
        try:
            (directory / SHARED_FOLDER).mkdir(parents=True, exist_ok=True)
            program = _copy_pipeline(pipeline, directory / PIPELINE_FOLDER) if p4 else None
            for name, text in render(fabric, _build_context(directory), program).items():
                (directory / name).write_text(text, encoding="utf-8", newline="\n")
        except OSError as error:
            raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    return [directory / MAIN, directory / EMBEDDED]


def _check(fabric: Fabric, directory: Path) -> None:
    if fabric.external:
        raise InputError(
            "external: nothing outside the containers can be reached from a compose lab; "
            "use `mrc up` for this fabric"
        )
    if problem := engines.misfit("bmv2", fabric):
        raise InputError(f"a compose lab cannot run this: {problem}")
    for path in (directory / MAIN, directory / EMBEDDED):
        if path.is_file() and _SIGNATURE.encode() not in path.read_bytes():
            raise InputError(f"{path} was not written by `mrc compose`; choose another --out")


def _copy_pipeline(pipeline: Pipeline, folder: Path) -> str:
    """Named by its content, so that `docker compose up` notices a changed program."""
    digest = hashlib.sha256(pipeline.device_config + pipeline.p4info.encode()).hexdigest()
    copy = folder / f"{digest[:12]}.json"
    folder.mkdir(exist_ok=True)
    if copy.resolve() != pipeline.json_path.resolve():
        pipeline.copy_to(copy)
    return copy.name


def _build_context(directory: Path) -> str:
    if not _BUNDLE.is_relative_to(_INSTALLED):
        return Path(os.path.relpath(_BUNDLE.resolve(), directory.resolve())).as_posix()
    _restore_source(directory / _SOURCE_FOLDER)
    return f"./{_SOURCE_FOLDER}"


def _restore_source(source: Path) -> None:
    """Lays the installed packages out as a checkout has them, for the Dockerfile to build."""
    if (source / "pyproject.toml").is_file():
        shutil.rmtree(source)
    skip = shutil.ignore_patterns("__pycache__", _BUNDLE.name)
    shutil.copytree(_BUNDLE, source, ignore=skip)
    project = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        shutil.copytree(_INSTALLED / Path(package).name, source / package, ignore=skip)
