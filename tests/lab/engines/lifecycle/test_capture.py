import json

import pytest
from scapy.utils import RawPcapReader

from mrc_fabric import InputError


def test_a_running_lab_is_captured_between_start_and_stop(mrc, lab, tmp_path):
    (tmp_path / "file").write_bytes(bytes(40 * lab.fabric.mtu))
    here = {"cwd": tmp_path}
    mrc("capture", "start", "taken", "--name", lab.name, **here)
    with pytest.raises(InputError, match="cannot make the folder"):
        lab.start_capture(tmp_path / "file")  # The capture that is running must survive this.
    sent = mrc("send", "h0", "h2", "file", "--out", "copy", "--json", "--name", lab.name, **here)
    stopped = mrc("capture", "stop", "--json", "--name", lab.name)

    frames = [
        frame for file in tmp_path.glob("taken/h0--*.pcap") for frame, _ in RawPcapReader(str(file))
    ]
    assert json.loads(stopped.stdout) == {"frames_missed": 0}
    assert "no capture was running" in mrc("capture", "stop", "--name", lab.name).stderr
    assert (
        40
        <= sum(len(frame) > lab.fabric.mtu for frame in frames)
        <= json.loads(sent.stdout)["packets"]
    )
