import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

INCAST = """
fabric: {planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 3, link_rate: 4Mb/s}
traffic:
  - {from: [h1, h2, h3, h4], to: h0, size: 256KiB}
"""


class Incast(NamedTuple):
    result: dict
    folder: Path
    notices: str


@pytest.fixture(scope="session")
def incast(mrc, tmp_path_factory):
    """A small incast with `--pcap`, run once on each engine that is asked for."""

    @cache
    def run(engine):
        folder = tmp_path_factory.mktemp(f"incast-{engine}")
        (folder / "incast.yaml").write_text(INCAST)
        options = ("--engine", engine, "--pcap", folder / "pcap", "--json")
        done = mrc("run", folder / "incast.yaml", *options)
        return Incast(json.loads(done.stdout), folder / "pcap", done.stderr)

    return run
