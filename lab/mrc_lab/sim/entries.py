"""Puts the controller's entries straight into a switch of this process, without P4Runtime."""

from mrc_bmv2.embedded.datapath import Datapath
from mrc_controller.entries import Entry


def write_entry(datapath: Datapath, entry: Entry, kind: str = "insert") -> None:
    """The entry must be bound already. `kind` is insert, modify or delete."""
    table = datapath.tables[entry.table]
    if entry.is_default:
        table.set_default(entry.action, entry.params)
    elif kind == "delete":
        table.delete(entry.match, entry.priority)
    else:
        change = table.insert if kind == "insert" else table.modify
        change(entry.match, entry.action, entry.params, entry.priority)
