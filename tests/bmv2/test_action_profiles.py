"""Action profiles over P4Runtime, on both servers. test_features.py checks where frames go."""

import select
import socket
from contextlib import closing

import pytest

from mrc_controller import Entry, Schema
from mrc_fabric.interfaces import Interface
from tests.bmv2.comparison import group, indirect, member, table_entry
from tests.bmv2.features import compiled
from tests.bmv2.process import running, veths, wait_until
from tests.conftest import require_engine

PIPELINE = compiled("profiles")
SCHEMA = Schema(PIPELINE.p4info)
MEMBERS = [member("next_hops", port, "forward", port=port) for port in (1, 2)]


def write(client, *updates):
    return client.write([update(SCHEMA) for update in updates])


def read(client, kind, **fields):
    return [getattr(entity, kind) for entity in client.read([{kind: fields}])]


@pytest.fixture
def client(switch):
    with switch.client() as primary:
        primary.load(PIPELINE)
        assert write(primary, *MEMBERS, group("next_hops", 1, {1: 1}, max_size=4)) == ["OK"] * 3
        yield primary


REFUSED = {
    "ALREADY_EXISTS": {
        "member twice": MEMBERS[0],
        "group twice": group("next_hops", 1, {2: 1}),
    },
    "NOT_FOUND": {
        "modified absent member": member("next_hops", 9, "flip", "MODIFY"),
        "deleted absent member": member("next_hops", 9, kind="DELETE"),
        "deleted absent group": group("next_hops", 9, {}, "DELETE"),
        "absent member in a group": group("next_hops", 1, {9: 1}, "MODIFY"),
    },
    "INVALID_ARGUMENT": {
        "another profile's action": member("next_hops", 3, "tag", value=1),
        "weight of 0": group("next_hops", 1, {2: 0}, "MODIFY"),
        "changed max_size": group("next_hops", 1, {2: 1}, "MODIFY", max_size=5),
        "max_size above the selector's": group("next_hops", 2, {2: 1}, max_size=9),
        "entry with an absent member": indirect("routes", 0, member=9),
        "entry with an absent group": indirect("routes", 0, group=9),
        "entry with an action": table_entry("INSERT", Entry("routes", {"key": 0}, "flip")),
        "set beside members": indirect("routes", 0, tags={1: 1}),
    },
    "RESOURCE_EXHAUSTED": {
        "weights above max_size": group("next_hops", 1, {1: 2, 2: 3}, "MODIFY"),
    },
    "UNIMPLEMENTED": {
        "empty set": indirect("tags", 0, tags={}),
    },
}


@pytest.mark.parametrize(
    ("wrong", "status"),
    [
        pytest.param(wrong, status, id=name)
        for status, cases in REFUSED.items()
        for name, wrong in cases.items()
    ],
)
def test_a_wrong_update_is_refused_and_changes_nothing(client, wrong, status):
    everything = [{"action_profile_member": {}}, {"action_profile_group": {}}, {"table_entry": {}}]
    before = client.read(everything)
    assert write(client, wrong) == [status]
    assert client.read(everything) == before


def test_what_is_in_use_stays(switch, client):
    in_use = "UNKNOWN" if switch.engine == "bmv2" else "FAILED_PRECONDITION"
    entries = [indirect("routes", 0, group=1), indirect("routes", 1, member=2)]
    assert write(client, *entries) == ["OK"] * 2
    removals = [group("next_hops", 1, {}, "DELETE")]
    removals += [member("next_hops", number, kind="DELETE") for number in (1, 2)]
    assert write(client, *removals) == [in_use] * 3
    deletions = [indirect("routes", key, "DELETE") for key in (0, 1)]
    assert write(client, *deletions, *removals) == ["OK"] * 5
    assert read(client, "action_profile_member") == []


def test_members_groups_and_entries_read_back(client):
    changes = [group("next_hops", 2, {1: 3, 2: 1}), indirect("routes", 0, group=2)]
    assert write(client, *changes, indirect("routes", 1, member=2)) == ["OK"] * 3
    members = read(client, "action_profile_member")
    assert {m.member_id: m.action.params[0].value for m in members} == {1: b"\1", 2: b"\2"}
    groups = {
        g.group_id: (g.max_size, [(m.member_id, m.weight) for m in g.members])
        for g in read(client, "action_profile_group")
    }
    assert groups == {1: (4, [(1, 1)]), 2: (0, [(1, 3), (2, 1)])}
    actions = [entry.action for entry in read(client, "table_entry")]
    found = {(a.action_profile_group_id, a.action_profile_member_id) for a in actions}
    assert found == {(2, 0), (0, 2)}


def test_a_set_reads_back_and_excludes_members_until_its_entry_goes(client):
    one_shot, manual = indirect("tags", 0, tags={9: 2, 4: 1}), member("sets", 1, "tag", value=1)
    assert write(client, one_shot, one_shot, manual) == ["OK", "ALREADY_EXISTS", "INVALID_ARGUMENT"]
    [entry] = read(client, "table_entry", table_id=SCHEMA.table("tags").preamble.id)
    actions = entry.action.action_profile_action_set.action_profile_actions
    assert [(a.action.params[0].value, a.weight) for a in actions] == [(b"\x09", 2), (b"\4", 1)]
    assert write(client, indirect("tags", 0, "DELETE"), manual) == ["OK"] * 2


def test_a_change_to_a_member_or_group_reaches_the_very_next_frame(switch, client):
    def port_after(change):
        assert write(client, change) == ["OK"]
        [(port, _)] = switch.exchange([(0, bytes(6))])
        return port

    assert port_after(indirect("routes", 0, group=1)) == 1
    assert port_after(member("next_hops", 1, "forward", "MODIFY", port=7)) == 7
    assert port_after(group("next_hops", 1, {2: 1}, "MODIFY")) == 2


def test_flows_leave_a_member_while_the_port_that_it_watches_is_down(switch):
    require_engine("embedded")
    names = {port: f"watch{port}" for port in (0, 1, 2)}
    frames = [b"\0" + flow.to_bytes(2) + bytes(57) for flow in range(16)]
    with (
        veths(*names.values()) as links,
        running(switch.engine, interfaces=names) as wired,
        wired.client() as client,
        closing(Interface("watch0-far")) as source,
        closing(Interface("watch1-far")) as survivor,
    ):

        def all_arrive():
            survivor.receive(1000)
            for frame in frames:
                source.send(frame)
            arrived = set()
            while len(arrived) < len(frames) and select.select([survivor], [], [], 0.3)[0]:
                arrived |= {frame[:3] for frame in survivor.receive() if frame[0] == 0}
            return len(arrived) == len(frames)

        client.load(PIPELINE)
        watching = group("next_hops", 1, {1: 1, 2: 1}, watch={1: 1, 2: 2})
        assert write(client, *MEMBERS, watching, indirect("routes", 0, group=1)) == ["OK"] * 4
        assert not all_arrive()
        links.link("set", index=socket.if_nametoindex("watch2-far"), state="down")
        wait_until(all_arrive, "every flow to take port 1")
        links.link("set", index=socket.if_nametoindex("watch2-far"), state="up")
        wait_until(lambda: not all_arrive(), "some flows to go back to port 2")
