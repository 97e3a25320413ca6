import pytest
from typer.testing import CliRunner

from mrc_lab.cli.app import app


@pytest.fixture
def call():
    """Runs a command in this process, which saves a second of imports, and returns its output."""

    def run(*arguments, status=0):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stdout

    return run
