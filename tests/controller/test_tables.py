import pytest

from mrc_bmv2 import Pipeline
from mrc_controller import Entry, Schema, build_entries
from mrc_controller.reconcile import plan
from mrc_controller.tables import OWNED_TABLES
from mrc_fabric import Fabric, InputError, Switch, Timing
from mrc_fabric.extensions import Masked
from mrc_lab.bundled import EXAMPLES

SCHEMA = Schema(Pipeline.bundled().p4info)
SHAPE = {"planes": 2, "t0_per_plane": 3, "t1_per_plane": 2, "hosts_per_t0": 2}
T0 = Switch(0, 0, 0)


def entries(switch=T0, **settings):
    fabric = Fabric.from_values(SHAPE | settings)
    return build_entries(fabric, Timing.of(fabric, real_time=True), switch)


def by_port(built, table, param):
    return {entry.match["port"]: entry.params[param] for entry in built if entry.table == table}


def test_a_switch_holds_one_route_for_each_of_its_own_ports():
    assert [e.params["port"] for e in entries() if e.table == "routes"] == [1, 2, 3, 4]
    assert [e.params["port"] for e in entries(Switch(1, 1, 0)) if e.table == "routes"] == [1, 2, 3]
    assert {entry.table for entry in entries()} <= set(OWNED_TABLES)


def test_ports_to_hosts_have_their_own_mark_and_no_ecn():
    assert by_port(entries(), "trimming", "dscp") == {1: 34, 2: 34, 3: 32, 4: 32}
    assert set(by_port(entries(), "ecn_ramps", "min_depth")) == {3, 4}


def test_later_port_rules_win_and_every_switch_knows_every_mark():
    rules = [
        {"to": "h*", "dscp": 9},
        {"switch": "p0-t0-0", "to": "h1", "enabled": False},
        {"port": 4, "dscp": 11},
    ]
    trimming = {"dscp": 7, "ports": rules}
    assert by_port(entries(trimming=trimming), "trimming", "dscp") == {1: 9, 3: 7, 4: 11}
    classes = {
        e.match["dscp"]
        for e in entries(Switch(1, 1, 1), trimming=trimming)
        if e.params == {"class_id": 3}
    }
    assert classes == {7, 9, 11, 32, 34}


def test_every_entry_comes_back_from_protobuf_as_it_went_in():
    for entry in SCHEMA.bind_all(
        entries(trimming={"opt_out": [{"from": "h1", "to": "fd00::/8", "dscp": 26}]})
    ):
        assert SCHEMA.decode(SCHEMA.encode(entry)) == entry


def test_a_users_entry_replaces_the_labs_with_the_same_key():
    own = {
        "switch": "p0-*",
        "table": "classes",
        "match": {"dscp": "26"},
        "action": "set_class",
        "params": {"class_id": "0"},
    }
    for switch, class_id in ((T0, 0), (Switch(1, 0, 0), 1)):
        bound = SCHEMA.bind_all(entries(switch, entries=[own]))
        assert [e.params for e in bound if e.match == {"dscp": 26}] == [{"class_id": class_id}]


def test_turning_trimming_on_or_off_leaves_no_moment_with_a_low_limit_and_no_rule():
    on, off = SCHEMA.bind_all(entries()), SCHEMA.bind_all(entries(trimming={"enabled": False}))

    def steps(present, desired):
        return list(
            dict.fromkeys(
                (kind, entry.table.split(".")[-1]) for kind, entry in plan(present, desired)
            )
        )

    assert steps(off, on) == [("insert", "trimming"), ("modify", "queues")]
    assert steps(on, off) == [("modify", "queues"), ("delete", "trimming")]
    assert steps(on, on) == []


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (Entry("rutes", {}, "forward"), "no table named rutes"),
        (Entry("routes", {"destination": 1}, "trim"), "no action of routes named trim"),
        (
            Entry("routes", {"dst": 1}, "forward", {"port": 1}),
            r"has keys \(destination\), not \(dst\)",
        ),
        (Entry("routes", {"destination": 1}, "forward"), r"has parameters \(port\), not \(\)"),
        (Entry("routes", {"destination": (1, 48)}, "forward", {"port": 1}), "bits set outside"),
        (
            Entry("routes", {"destination": Masked(0, 1)}, "forward", {"port": 1}),
            "write value/length",
        ),
        (Entry("routes", {}, "forward", {"port": 2**16}), "port has 16 bits"),
        (Entry("routes", {}, "forward", {"port": 1}, is_default=True), "is constant"),
        (Entry("classes", {}, "set_class", {"class_id": 1}), "needs a value for its key dscp"),
        (Entry("trim_opt_outs", {"dscp": 1}, "never_trim"), "need a priority"),
    ],
)
def test_an_entry_that_does_not_fit_is_explained(entry, message):
    with pytest.raises(InputError, match=message):
        SCHEMA.bind(entry)


def test_a_program_without_the_tables_is_refused_with_all_their_names(mrc):
    program = EXAMPLES / "naive_switch" / "compiled" / "naive.json"
    said = mrc(
        "run", EXAMPLES / "scenarios" / "spray.yaml", "--p4", program, "--engine", "sim", status=2
    ).stderr
    assert all(f"no table named {table}" in said for table in OWNED_TABLES)
    assert "no counter named trimmed_sent" in said
