"""Action profiles and selectors: members, groups, and the one-shot groups of single entries.

BMv2 gives each member a handle, the lowest that is free, and one more for each further unit of
weight. A selector takes a group's handles in order and picks one by the hash modulo their number.
The handles here are allotted in the same way, so a flow takes the same member on both switches.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.table_messages import TableCodec, invalid
from mrc_bmv2.embedded.tables import NO_ACTION, Call, StatusError, Table, Target
from mrc_bmv2.embedded.wire import Fields

_Update = p4runtime_pb2.Update
_MAX_GROUP_WEIGHT = 2**16


@dataclass(eq=False)
class Member:
    number: int
    action: Fields
    calls: dict[Table, Call]
    handles: list[int] = field(default_factory=list)
    weights: Counter[int] = field(default_factory=Counter)  # It counts the groups by weight.
    entries: int = 0

    def choose(self, table: Table, digest: int) -> Call:
        return self.calls[table]

    def message(self) -> Fields:
        return {"action_profile_member_id": self.number}


class _Share(NamedTuple):
    member: Member
    weight: int
    watched_port: int | None
    written: Fields  # This holds the weight and the watched port as the client gave them.


@dataclass(eq=False)
class Group:
    number: int | None  # A one-shot group has none.
    max_size: int = 0
    shares: Sequence[_Share] = ()
    active: Sequence[Member] = ()
    entries: int = 0

    def choose(self, table: Table, digest: int) -> Call:
        active = self.active
        return active[digest % len(active)].calls[table] if active else NO_ACTION

    def message(self) -> Fields:
        if self.number is not None:
            return {"action_profile_group_id": self.number}
        actions = [{"action": share.member.action, **share.written} for share in self.shares]
        return {"action_profile_action_set": {"action_profile_actions": actions}}


class ActionProfile:
    def __init__(
        self, info: Any, codecs: Sequence[TableCodec], port_is_up: Callable[[int], bool]
    ) -> None:
        self._info = info
        self._codecs = codecs
        self._port_is_up = port_is_up
        self._members: dict[int, Member] = {}
        self._groups: dict[int, Group] = {}
        self._one_shots: set[Group] = set()
        self._ports_up: dict[int, bool] = {}
        self._freed_handles: list[int] = []
        self._handles_made = 0

    def read_members(self, number: int) -> Iterator[Fields]:
        for member in _select(self._members, number):
            yield {**self._identity(member_id=member.number), "action": member.action}

    def read_groups(self, number: int) -> Iterator[Fields]:
        for group in _select(self._groups, number):
            members = [{"member_id": s.member.number, **s.written} for s in group.shares]
            yield self._identity(group_id=group.number, members=members, max_size=group.max_size)

    def write_member(self, message: Any, kind: int) -> None:
        number = message.member_id
        member = self._existing(self._members, number, kind, "member")
        if kind == _Update.DELETE:
            if member.entries or member.weights.total():
                raise StatusError("FAILED_PRECONDITION", f"member {number} is still in use")
            self._keep_handles(self._members.pop(number), 0)
            return
        written = self._new_member(number, message.action)
        if kind == _Update.INSERT:
            self._members[number] = written
            self._keep_handles(written, 1)
        else:
            member.action, member.calls = written.action, written.calls

    def write_group(self, message: Any, kind: int) -> None:
        number = message.group_id
        group = self._existing(self._groups, number, kind, "group")
        if kind == _Update.DELETE:
            if group.entries:
                raise StatusError("FAILED_PRECONDITION", f"group {number} is still in use")
            self._set_shares(self._groups.pop(number), [])
            return
        group = group or Group(number, message.max_size)
        if message.max_size not in (0, group.max_size):
            raise invalid("a group's max_size cannot change")
        if group.max_size < 0 or 0 < self._info.max_group_size < group.max_size:
            raise invalid("max_size is negative, or above the selector's max_group_size")
        self._check_weights(message.members, group.max_size)
        given = {one.member_id: one for one in message.members}
        if absent := given.keys() - self._members.keys():
            raise StatusError("NOT_FOUND", f"there is no member {min(absent)}")
        if len(given) < len(message.members):
            raise invalid("a member is given twice; give it a weight instead")
        self._set_shares(group, [_share(self._members[n], given[n]) for n in sorted(given)])
        self._groups[number] = group

    def acquire(self, action: Any) -> Member | Group:
        """Returns what a table entry's action refers to, which stays until `release`."""
        kind = action.WhichOneof("type")
        target: Member | Group | None
        if kind == "action_profile_action_set":
            target = self._one_shot(action.action_profile_action_set.action_profile_actions)
        elif kind == "action_profile_member_id":
            target = self._members.get(action.action_profile_member_id)
        elif kind == "action_profile_group_id":
            target = self._groups.get(action.action_profile_group_id)
        else:
            raise invalid("the table has an action profile, so give a member, a group or a set")
        if target is None:
            raise invalid(f"there is no {kind.split('_')[2]} {getattr(action, kind)}")
        if isinstance(target, Group) and not target.shares:
            raise StatusError("FAILED_PRECONDITION", f"group {target.number} is empty")
        target.entries += 1
        return target

    def release(self, target: Target) -> None:
        target.entries -= 1
        if isinstance(target, Group) and target.number is None:
            self._one_shots.remove(target)
            for share in target.shares:
                self._keep_handles(share.member, 0)

    def follow_ports(self) -> None:
        """Takes a member out of its groups while the port that it watches is down."""
        ports_up = {port: self._port_is_up(port) for port in self._ports_up}
        if ports_up != self._ports_up:
            self._ports_up = ports_up
            for group in (*self._groups.values(), *self._one_shots):
                self._activate(group)

    def _one_shot(self, actions: Sequence[Any]) -> Group:
        if self._members or self._groups:
            raise invalid("the selector has members or groups, so it takes no one-shot set")
        if not actions:
            raise StatusError("UNIMPLEMENTED", "as in BMv2, an action set cannot be empty")
        self._check_weights(actions, 0)
        group = Group(None)
        self._set_shares(group, [_share(self._new_member(0, one.action), one) for one in actions])
        self._one_shots.add(group)
        return group

    def _existing(self, items: dict[int, Any], number: int, kind: int, what: str) -> Any:
        if self._one_shots:
            raise invalid(f"the selector has one-shot sets, so it takes no {what}")
        if kind == _Update.INSERT and number in items:
            raise StatusError("ALREADY_EXISTS", f"{what} {number} exists already")
        if kind != _Update.INSERT and number not in items:
            raise StatusError("NOT_FOUND", f"there is no {what} {number}")
        return items.get(number)

    def _new_member(self, number: int, action: Any) -> Member:
        """Each table that shares the profile numbers the action in its own way."""
        calls = {codec.table: codec.table.call(*codec.action(action)) for codec in self._codecs}
        first = self._codecs[0]
        return Member(number, first.action_message(calls[first.table]), calls)

    def _check_weights(self, members: Sequence[Any], max_size: int) -> None:
        if not self._info.with_selector:
            raise invalid(f"{self._info.preamble.name} has no selector, so it takes no group")
        if any(member.weight <= 0 for member in members):
            raise invalid("a member's weight must be at least 1")
        limit = min(max_size or self._info.max_group_size or _MAX_GROUP_WEIGHT, _MAX_GROUP_WEIGHT)
        if sum(member.weight for member in members) > limit:
            raise StatusError("RESOURCE_EXHAUSTED", f"the weights add up to more than {limit}")

    def _set_shares(self, group: Group, shares: list[_Share]) -> None:
        """As in BMv2, new handles are taken before the old ones are freed."""
        for member, weight, _, _ in shares:
            member.weights[weight] += 1
            self._keep_handles(member, max(member.weights))
        for member, weight, _, _ in group.shares:
            member.weights -= Counter([weight])
            self._keep_handles(member, max(member.weights, default=1))
        group.shares = shares
        self._activate(group)

    def _activate(self, group: Group) -> None:
        by_handle: dict[int, Member] = {}
        for member, weight, port, _ in group.shares:
            if port is None or self._ports_up.setdefault(port, self._port_is_up(port)):
                by_handle |= dict.fromkeys(member.handles[:weight], member)
        group.active = [by_handle[handle] for handle in sorted(by_handle)]

    def _keep_handles(self, member: Member, count: int) -> None:
        while len(member.handles) > count:
            heapq.heappush(self._freed_handles, member.handles.pop())
        while len(member.handles) < count:
            if not self._freed_handles:
                self._freed_handles.append(self._handles_made)
                self._handles_made += 1
            member.handles.append(heapq.heappop(self._freed_handles))

    def _identity(self, **fields: Any) -> Fields:
        return {"action_profile_id": self._info.preamble.id, **fields}


def _select(items: dict[int, Any], number: int) -> list[Any]:
    if not number:
        return list(items.values())
    return [items[number]] if number in items else []


def _share(member: Member, message: Any) -> _Share:
    written = {"weight": message.weight}
    if kind := message.WhichOneof("watch_kind"):
        written[kind] = getattr(message, kind)
    port = int.from_bytes(message.watch_port) if message.watch_port else message.watch or None
    return _Share(member, message.weight, port, written)
