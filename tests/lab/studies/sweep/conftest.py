import pytest

FABRIC = "{planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 2, link_rate: 100Gb/s}"
SCENARIO = """
fabric: fabric.yaml
traffic:
  - &first {from: [h1, h2], to: h0, size: 64KiB}
  - *first
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "fabric.yaml").write_text(FABRIC)
    (file := tmp_path / "incast.yaml").write_text(SCENARIO)
    return file
