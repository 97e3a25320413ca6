"""Runs p4c, and records which source its output came from.

Usage: python -m mrc_bmv2.p4c SOURCE.p4 OUTPUT_DIR
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from mrc_bmv2.pipeline import Pipeline
from mrc_fabric import InputError

COMPILER = "p4c-bm2-ss"

_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def compile_p4(source: Path, output_dir: Path) -> Pipeline:
    """Writes NAME.json, NAME.p4info.txtpb and NAME.stamp, or leaves the old ones as they were."""
    if not source.is_file():
        raise InputError(f"{source}: no such file")
    if shutil.which(COMPILER) is None:
        raise InputError(
            f"compiling {source} needs {COMPILER}, which is not on PATH; "
            "install p4lang's p4c package (https://github.com/p4lang/p4c)"
        )
    with tempfile.TemporaryDirectory() as scratch:
        built = Pipeline(Path(scratch, "out.json"), Path(scratch, "out.p4info.txtpb"))
        command = [
            COMPILER,
            "-o",
            str(built.json_path),
            "--p4runtime-files",
            str(built.p4info_path),
        ]
        # From the source's folder, so that the output holds no path of this machine.
        run = subprocess.run(
            [*command, f"./{source.name}"], cwd=source.parent, capture_output=True, text=True
        )
        if run.returncode:
            raise InputError(f"{source} does not compile:\n{run.stderr.strip()}")
        sys.stderr.write(run.stderr)
        program = json.loads(built.device_config, object_hook=_without_source_info)
        built.json_path.write_text(json.dumps(program, indent=1) + "\n")
        output_dir.mkdir(parents=True, exist_ok=True)
        pipeline = built.copy_to(output_dir / f"{source.stem}.json")
    stamp = {"compiler": compiler_version(), **fingerprint(source, pipeline)}
    pipeline.json_path.with_suffix(".stamp").write_text(json.dumps(stamp, indent=1) + "\n")
    return pipeline


def is_current(source: Path, pipeline: Pipeline) -> bool:
    """Whether neither the source nor the output has changed since p4c ran. Needs no compiler."""
    stamp = json.loads(pipeline.json_path.with_suffix(".stamp").read_text())
    return bool(fingerprint(source, pipeline).items() <= stamp.items())


def fingerprint(source: Path, pipeline: Pipeline) -> dict[str, str]:
    return {
        "source_sha256": _digest(_with_includes(source)),
        "output_sha256": _digest([pipeline.json_path, pipeline.p4info_path]),
    }


def compiler_version() -> str | None:
    if shutil.which(COMPILER) is None:
        return None
    run = subprocess.run([COMPILER, "--version"], capture_output=True, text=True)
    version = re.search(r"\d+(\.\d+)+", run.stdout + run.stderr)
    return version[0] if version else "unknown"


def _with_includes(source: Path) -> list[Path]:
    files = [source.resolve()]
    for file in files:
        for name in _LOCAL_INCLUDE.findall(file.read_text(errors="replace")):
            included = (file.parent / name).resolve()
            if included.is_file() and included not in files:
                files.append(included)
    return files


def _digest(files: list[Path]) -> str:
    # Git may check text out with CRLF.
    contents = (file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def _without_source_info(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("source_info", None)
    return node


if __name__ == "__main__":
    try:
        print(compile_p4(Path(sys.argv[1]), Path(sys.argv[2])).json_path)
    except InputError as error:
        sys.exit(str(error))
