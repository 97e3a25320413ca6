"""What the panels say, with no lab."""

import pytest

from mrc_fabric import Fabric
from mrc_lab.console.panels import transfer_row
from mrc_lab.console.transfers import Transfer
from mrc_lab.console.trimming import trim_state

SHAPE = {"planes": 1, "t0_per_plane": 2, "t1_per_plane": 1, "hosts_per_t0": 1}
OFF = {"enabled": False}


@pytest.mark.parametrize(
    ("trimming", "summary", "exceptions"),
    [
        ({}, "trim at 16 KiB", []),
        (OFF, "trimming off", []),
        ({"classes": []}, "trimming off", []),
        ({"ports": [OFF]}, "trimming off by exception", ["every port: off"]),
        ({"ports": [{"to": "h*"} | OFF]}, "trim at 16 KiB on 4 of 6 ports", ["to h*: off"]),
        (
            OFF | {"ports": [{"switch": "p0-t1-0", "port": 1, "enabled": True}]},
            "trim at 16 KiB on 1 of 6 ports",
            ["switch p0-t1-0, port 1: on"],
        ),
        ({"opt_out": [{"to": "h1"}]}, "trim at 16 KiB, with exceptions", ["never trimmed: to h1"]),
    ],
)
def test_trimming_is_described_as_the_ports_do_it(trimming, summary, exceptions):
    state = trim_state(Fabric.from_values(SHAPE | {"trimming": {"threshold": "16KiB"} | trimming}))
    assert (state.summary, state.exceptions) == (summary, exceptions)


def test_ports_of_different_rates_give_a_range_of_thresholds():
    links = [{"link": ["h0", "*"], "rate": "10Mb/s"}]
    state = trim_state(Fabric.from_values(SHAPE | {"link_rate": "100Mb/s", "links": links}))
    assert len(state.thresholds) == 2 and " to " in state.summary


def test_a_transfers_rate_is_the_current_one_or_unknown():
    transfer = Transfer(["h0"], "h1", 10**6, progress=((10, 5000), (11, 5500), (12, 6000)))
    assert transfer.current_rate(now=12.2) == 4000
    assert transfer.current_rate(now=20) is None


def test_a_transfer_whose_sender_does_not_answer_a_stop_says_stopping():
    transfer = Transfer(["h0"], "h1", 10**6)
    assert "stopping" not in transfer_row(transfer)
    transfer.stopping.set()
    assert "stopping" in transfer_row(transfer)


def test_nothing_is_claimed_of_an_external_switch():
    external = {"p0-t1-0": {"ports": {1: "eth1", 2: "eth2"}}}
    state = trim_state(Fabric.from_values(SHAPE | {"external": external, "trimming": OFF}))
    assert state.summary == "trimming off; external switches unknown"
