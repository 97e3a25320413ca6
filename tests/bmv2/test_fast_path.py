"""The flow cache changes no result: the fast path agrees with the general path."""

from dataclasses import replace
from random import Random

import pytest

from mrc_bmv2.embedded import datapath as datapath_module
from mrc_bmv2.embedded.codegen import generator
from mrc_bmv2.embedded.codegen.fast_path import FLOW_CACHE_SIZE, FlowCache
from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.program import Program
from tests.bmv2.comparison import new_datapath, run_in_process
from tests.bmv2.fabric_frames import fabric_case
from tests.bmv2.features import FEATURES, compiled, feature_case

GENERAL = {"checksums", "clones", "multicast", "recirculate", "resubmit"}


def has_fast_path(pipeline):
    return "def classify" in Program(pipeline.device_config).source


def with_near_twins(case):
    """Follows each frame with similar ones, which too short a cache key would confuse with it."""
    random, frames = Random(case.name), []
    for port, frame in case.frames[:: 1 + len(case.frames) // 1000]:
        changed = bytearray(frame)
        changed[random.randrange(min(len(frame), 120))] ^= 1 << random.randrange(8)
        twins = [frame, bytes(changed), frame + b"\0", frame[:-1] or frame]
        frames += [(port, frame), *((port, twin) for twin in twins), (port ^ 1, frame)]
    return replace(case, frames=frames)


def test_only_programs_that_copy_packets_or_hash_payloads_take_the_general_path():
    assert has_fast_path(fabric_case().pipeline)
    assert {name for name in FEATURES if not has_fast_path(compiled(name))} == GENERAL


@pytest.mark.parametrize("name", ["mrc", *sorted(set(FEATURES) - GENERAL)])
def test_both_paths_give_the_same_frames_and_counts(name, monkeypatch):
    case = with_near_twins(fabric_case() if name == "mrc" else feature_case(name))
    fast = run_in_process(case)
    monkeypatch.setattr(generator, "fast_path_functions", lambda layout: None)
    assert not has_fast_path(case.pipeline)
    assert fast == run_in_process(case)


def test_each_kind_of_write_reaches_the_very_next_frame():
    datapath = new_datapath(feature_case("match_kinds"))
    [table] = [table for name, table in datapath.tables.items() if name.endswith("by_ternary")]

    def forward():
        [(port, _, state)] = datapath.ingress(bytes(48), 0, 0)
        return datapath.egress(state, port, 0, 0, 0, 0)[0]

    missed = forward()
    table.insert({}, "ingress.mark", {"value": 1}, 1)
    inserted = forward()
    table.modify({}, "ingress.mark", {"value": 2}, 1)
    modified = forward()
    table.delete({}, 1)
    assert forward() == missed
    table.set_default("ingress.mark", {"value": 3})
    assert len({missed, inserted, modified, forward()}) == 4


def test_a_flow_that_a_write_overtakes_is_not_cached():
    cache = FlowCache()

    def classify(frame, port):
        cache.invalidate()
        return 1, ("stale",)

    assert cache.fill(classify, b"frame", 0) == ("stale",)
    assert not cache.entries


def test_flows_are_cached_by_headers_alone_and_not_without_end(monkeypatch):
    cache = FlowCache()
    monkeypatch.setattr(datapath_module, "FlowCache", lambda: cache)
    datapath = Datapath(Program(fabric_case().pipeline.device_config), Random(0))
    for payload in range(100):
        datapath.ingress(bytes(14) + payload.to_bytes(50), 1, 0)
    assert len(cache.entries) == 1
    for address in range(FLOW_CACHE_SIZE + 100):
        datapath.ingress(address.to_bytes(6) + bytes(58), 1, 0)
    assert 0 < len(cache.entries) <= FLOW_CACHE_SIZE
