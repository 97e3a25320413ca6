"""The wheel holds all that the product needs. tests/install/check.sh tries real installations."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.conftest import require_compiler

ROOT = Path(__file__).parents[2]


def build(source, out):
    pytest.importorskip("hatchling")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", out]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return zipfile.ZipFile(*out.glob("*.whl"))


def contents(wheel):
    return {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/RECORD")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    with build(ROOT, tmp_path_factory.mktemp("dist")) as built:
        yield built


@pytest.fixture
def installed(wheel, tmp_path):
    """Options that make `mrc` run from the unpacked wheel, outside the checkout."""
    wheel.extractall(tmp_path / "site")
    return {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "cwd": tmp_path}


def test_a_bundled_example_runs(mrc, installed, tmp_path):
    example = tmp_path / "site/mrc_lab/bundled_files/examples/scenarios/spray.yaml"
    assert '"ok": true' in mrc("run", example, "--engine", "sim", "--json", **installed).stdout


def test_it_runs_compiled(installed, tmp_path):
    require_compiler()
    code = "import mrc_host.core.wire as module; print(module.__file__)"
    installed["env"].pop("MRC_COMPILED", None)
    file = subprocess.check_output([sys.executable, "-c", code], text=True, **installed)
    assert file.startswith(f"{tmp_path}/site/mrc_fabric/compiled/")


def test_pytest_finds_the_fixtures(installed):
    command = [sys.executable, "-m", "pytest", "--markers"]
    assert "pytest.mark.mrc(" in subprocess.check_output(command, text=True, **installed)


def test_compose_lays_out_a_source_that_builds_the_same_wheel(mrc, installed, wheel, tmp_path):
    for _ in range(2):
        mrc("compose", "--out", "lab", **installed)
    assert "context: './mrc-lab-source'" in (tmp_path / "lab/docker-compose.yml").read_text()
    with build(tmp_path / "lab/mrc-lab-source", tmp_path / "again") as rebuilt:
        assert contents(rebuilt) == contents(wheel)
