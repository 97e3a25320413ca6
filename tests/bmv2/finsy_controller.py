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


if __name__ == "__main__":
    scene, address, program = sys.argv[1], sys.argv[2], Path(sys.argv[3])
    options = fy.SwitchOptions(p4info=program.with_suffix(".p4info.txtpb"), p4blob=program)
    print(json.dumps(asyncio.run(globals()[scene](address, options))))
