"""A controller on unmodified finsy, which test_finsy.py runs in finsy's own environment.

Usage: python finsy_controller.py SCENE ADDRESS PROGRAM.json. It prints what it saw, as JSON.
"""

import asyncio
import json
import sys
from pathlib import Path

import finsy as fy


async def count(switch, entity):
    return len([found async for found in switch.read(entity)])


async def connect(address, options):
    async with fy.Switch("empty", address) as empty:
        seen = {"empty at first": not empty.p4info.exists}
    async with (
        fy.Switch("first", address, options) as first,
        fy.Switch("second", address) as second,
    ):
        seen["primary"] = [first.is_primary, second.is_primary]
        seen["second knows the pipeline"] = second.p4info.tables["small"].size == 3
    return seen


async def tables(address, options):
    def prefix(number):
        match, action = fy.Match(b=f"{number}/16"), fy.Action("measure")
        return fy.P4TableEntry("prefixes", match=match, action=action, metadata=b"mine")

    async with fy.Switch("switch", address, options) as switch:
        await switch.delete_all()
        await switch.insert([prefix(250), fy.P4MulticastGroupEntry(1, replicas=[1, 2])])
        [entry] = [entry async for entry in switch.read(fy.P4TableEntry("prefixes"))]
        seen = {"metadata": entry.metadata.decode()}
        try:
            await switch.insert([prefix(number) for number in range(500)])
        except fy.P4ClientError as error:
            seen["refused"] = {n: one.canonical_code.name for n, one in error.details.items()}
        seen["entries"] = await count(switch, fy.P4TableEntry("prefixes"))
        await switch.delete_all()
        seen["left"] = await count(switch, fy.P4TableEntry("prefixes"))
    return seen


async def profiles(address, options):
    hops = [
        fy.P4ActionProfileMember("next_hops", member_id=n, action=fy.Action("forward", port=n))
        for n in (1, 2)
    ]
    members = [fy.P4Member(1, weight=2), fy.P4Member(2, weight=1)]
    tags = fy.IndirectAction([(1, fy.Action("tag", value=1)), (3, fy.Action("tag", value=2))])
    async with fy.Switch("switch", address, options) as switch:
        await switch.insert(hops)
        await switch.insert([fy.P4ActionProfileGroup("next_hops", group_id=1, members=members)])
        route = fy.P4TableEntry(
            "routes", match=fy.Match(key=0), action=fy.IndirectAction(group_id=1)
        )
        await switch.insert([route, fy.P4TableEntry("tags", match=fy.Match(port=1), action=tags)])
        [entry] = [entry async for entry in switch.read(fy.P4TableEntry("tags"))]
        seen = {"weights": [weight for weight, _ in entry.action.action_set]}
        # BMv2 lists a member once for each unit of weight, and finsy would delete it as often.
        await switch.modify([fy.P4ActionProfileGroup("next_hops", group_id=1, members=members[1:])])
        seen["members"] = await count(switch, fy.P4ActionProfileMember("next_hops"))
        await switch.delete_all()
        seen["left"] = await count(switch, fy.P4ActionProfileMember())
    return seen


async def stream(address, options):
    """The test answers the packet-out with a frame from a new station, bound for the CPU."""
    async with fy.Switch("switch", address, options) as switch:
        await switch.delete_all()
        await switch.insert([fy.P4DigestEntry("station_t", max_list_size=1)])
        packet = asyncio.ensure_future(anext(switch.read_packets()))
        digests = asyncio.ensure_future(anext(switch.read_digests("station_t")))
        idle = asyncio.ensure_future(anext(switch.read_idle_timeouts()))
        await asyncio.sleep(0)  # Each reader must start before its message comes.
        await switch.write([fy.P4PacketOut(b"\0ab", port=3, reason=1, unused=0)])
        [station] = await digests
        match, action = fy.Match(source=station["source"]), fy.Action("NoAction")
        entry = fy.P4TableEntry("known", match=match, action=action, idle_timeout_ns=10**8)
        await switch.write([+entry, (await digests).ack()])
        return {
            "packet-in": (await packet).metadata,
            "digest": station,
            "idle": [entry["source"] for entry in await idle],
            "cells": await count(switch, fy.P4CounterEntry("sources")),
        }


if __name__ == "__main__":
    scene, address, program = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    options = fy.SwitchOptions(p4info=program.with_suffix(".p4info.txtpb"), p4blob=program)
    print(json.dumps(asyncio.run(globals()[scene](address, options))))
