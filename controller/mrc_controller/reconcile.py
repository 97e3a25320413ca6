"""Brings switches to the desired state with the fewest writes."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mrc_controller.client import SwitchClient, SwitchError, Update
from mrc_controller.entries import Entry
from mrc_controller.tables import OWNED_TABLES


class Applied(NamedTuple):
    pipeline_loaded: bool
    writes: int


def apply(
    client: SwitchClient,
    device_config: bytes,
    entries: Iterable[Entry],
    owned_tables: Sequence[str] = OWNED_TABLES,
) -> Applied:
    """Makes one switch hold this pipeline and these entries. If it does, nothing is written."""
    desired = [client.schema.bind(entry) for entry in entries]
    cookie = int.from_bytes(hashlib.sha256(device_config).digest()[:8])
    stale = client.pipeline_cookie() != cookie
    updates = plan([] if stale else client.read_entries(owned_tables), desired)
    if stale or updates:
        with client.primary():
            if stale:
                client.load_pipeline(device_config, cookie)
            client.write(updates)
    return Applied(stale, len(updates))


def apply_all(
    device_config: bytes, entries: Mapping[SwitchClient, Iterable[Entry]]
) -> dict[str, Applied]:
    """Applies to all switches at once. One that fails does not hold back the others."""
    with ThreadPoolExecutor(max(1, len(entries))) as pool:
        attempts = {
            client.address.name: pool.submit(apply, client, device_config, desired)
            for client, desired in entries.items()
        }
    if failures := [str(error) for done in attempts.values() if (error := done.exception())]:
        raise SwitchError("\n".join(failures))
    return {name: done.result() for name, done in attempts.items()}


def plan(present: Iterable[Entry], desired: Iterable[Entry]) -> list[Update]:
    """Deletions come first, to make room. A changed entry is modified, so it is never absent."""
    leftover = {entry.key: entry for entry in present}
    updates = []
    for entry in desired:
        existing = leftover.pop(entry.key, None)
        if existing != entry:
            updates.append(Update("insert" if existing is None else "modify", entry))
    return [Update("delete", entry) for entry in leftover.values()] + updates
