"""Translates a control block, which is an acyclic graph of tables and conditions.

A node with one predecessor is written inline. A node with several is written once, after all of
them, behind a test of the variable `at`, because Python has no goto.
"""

from collections import Counter
from collections.abc import Set
from graphlib import CycleError, TopologicalSorter

from mrc_bmv2.embedded.codegen.expressions import Expressions, Value, constant, store
from mrc_bmv2.embedded.codegen.headers import hash_of
from mrc_bmv2.embedded.codegen.layout import Layout
from mrc_bmv2.embedded.codegen.primitives import statements
from mrc_bmv2.embedded.codegen.source import (
    Json,
    Lines,
    Unsupported,
    as_tuple,
    block,
    branches,
    hexstr,
    names_in,
)

_MAX_INLINE_DEPTH = 24  # Python allows 100 levels of indentation.


class Control:
    def __init__(self, layout: Layout, name: str) -> None:
        self._layout = layout
        pipeline = layout.find("pipelines", name)
        if pipeline.get("action_calls"):
            raise Unsupported("action calls outside tables")
        self._first = pipeline["init_table"]
        self._nodes = {node["name"]: node for node in pipeline["tables"] + pipeline["conditionals"]}
        self._actions = layout.actions
        self._profiles = {
            profile["name"]: profile
            for one in layout.program["pipelines"]
            for profile in one.get("action_profiles", [])
        }
        graph = {name: [n for n in _successors(node) if n] for name, node in self._nodes.items()}
        try:
            order = list(TopologicalSorter(graph).static_order())[::-1]
        except CycleError:
            raise Unsupported(f"loops in the {name} control") from None
        self._numbers = {name: number for number, name in enumerate(order)}
        in_degree = Counter(name for successors in graph.values() for name in successors)
        self._labelled = {name for name, count in in_degree.items() if count > 1}
        self._early: set[str] = set()

    def lines(self) -> Lines:
        return self._opening() + self._labelled_nodes(self._numbers.keys())

    def split(self, stateful: Set[str]) -> tuple[Lines, Lines]:
        """Splits the code before its first use of a stateful variable, for the fast path.

        The first part runs only on a cache miss, so it cannot charge direct counters. It adds
        their rows to `counted` instead, and those are charged for every packet.
        """
        late: set[str] = set()
        for name in self._numbers:
            node = self._nodes[name]
            if name in late or names_in(self._work(node)) & stateful:
                late |= {name, *filter(None, _successors(node))}
        self._early = self._numbers.keys() - late
        onward = [n for name in self._early for n in _successors(self._nodes[name])]
        self._labelled |= late.intersection([self._first, *onward])
        return self._opening() + self._labelled_nodes(self._early), self._labelled_nodes(late)

    def _opening(self) -> Lines:
        return ["at = -1", "exited = False", *self._go(self._first, 0)]

    def _labelled_nodes(self, names: Set[str]) -> Lines:
        lines: Lines = []
        for name, number in self._numbers.items():
            if name in names and name in self._labelled:
                lines += block(f"if at == {number}", self._node(name, 0))
        return lines

    def _work(self, node: Json) -> Lines:
        if "expression" in node:
            return [Expressions(self._layout).code(node["expression"])]
        return self._apply(node, [self._actions[action_id] for action_id in node["action_ids"]])

    def _go(self, name: str | None, depth: int) -> Lines:
        if name is None:
            return []
        if depth > _MAX_INLINE_DEPTH:
            self._labelled.add(name)
        return (
            [f"at = {self._numbers[name]}"]
            if name in self._labelled
            else self._node(name, depth + 1)
        )

    def _node(self, name: str, depth: int) -> Lines:
        node = self._nodes[name]
        if "expression" in node:
            if node["true_next"] == node["false_next"]:
                return self._go(node["true_next"], depth)
            condition = Expressions(self._layout).code(node["expression"])
            return branches(
                [(condition, self._go(node["true_next"], depth))],
                self._go(node["false_next"], depth),
            )

        actions = [self._actions[action_id] for action_id in node["action_ids"]]
        onward = self._onward(node, actions, depth)
        if any(step["op"] == "exit" for action in actions for step in action["primitives"]):
            onward = block("if not exited", onward)
        return self._apply(node, actions) + onward

    def _apply(self, table: Json, actions: list[Json]) -> Lines:
        """Leaves the matching row in `hit`, and the position of the action that ran in `chosen`."""
        default = table.get("default_entry", {})
        if not table["key"] and default.get("action_entry_const"):
            # p4c wraps plain statements in tables like this, which need no lookup.
            arguments = [constant(hexstr(value)) for value in default["action_data"]]
            chosen = table["action_ids"].index(default["action_id"])
            body = statements(Expressions(self._layout, arguments), actions[chosen]["primitives"])
            return body if len(_successors(table)) < 2 else [*body, f"hit, chosen = None, {chosen}"]

        variable = self._layout.tables[table["name"]]
        key = " | ".join(self._key(*part) for part in self._layout.key_parts(table)) or "0"
        lines = [
            f"hit = {variable}_lookup({key})",
            f"row = {self._matched(table, variable)} or {variable}.default",
            "chosen = row.action",
        ]
        on_hit = ["hit.packets += 1", "hit.bytes += received"] if table["with_counters"] else []
        if on_hit and table["name"] in self._early:
            on_hit = ["counted += (hit,)"]
        if table.get("support_timeout"):
            on_hit.append("hit.last_hit = now")
        if table.get("direct_meters"):
            target = self._layout.find("meter_arrays", table["direct_meters"])["result_target"]
            on_hit.append(
                store(self._layout.field(target), Value("hit.meter.color(received, now)", 2))
            )
        if on_hit:
            lines += block("if hit", on_hit)
        bodies = ((f"chosen == {n}", self._action(action)) for n, action in enumerate(actions))
        return lines + branches((test, body) for test, body in bodies if body)

    def _matched(self, table: Json, variable: str) -> str:
        """Returns an expression for what holds a hit's action: its row, or a profile's member."""
        if table["type"] == "simple":
            return "hit"
        selector = self._profiles[table["action_profile"]].get("selector")
        digest = hash_of(self._layout, selector).code if selector else "0"
        return f"hit and hit.target.choose({variable}, {digest})"

    def _action(self, action: Json) -> Lines:
        arguments = [
            Value(f"a{n}", int(p["bitwidth"])) for n, p in enumerate(action["runtime_data"])
        ]
        body = statements(Expressions(self._layout, arguments), action["primitives"])
        unpack = f"{as_tuple(argument.code for argument in arguments)} = row.arguments"
        return [unpack, *body] if arguments else body

    def _key(self, part: Json, shift: int) -> str:
        field = self._layout.field(part["target"])
        if not field.width:
            raise Unsupported(f"a variable-length field as a key ({'.'.join(part['target'])})")
        value = f"{field.bits} & {hexstr(part['mask'])}" if part.get("mask") else field.bits
        header = self._layout.headers[part["target"][0]]
        value = value if header.is_metadata else f"{value} if {header.valid} else 0"
        return f"({value}) << {shift}" if shift else f"({value})"

    def _onward(self, table: Json, actions: list[Json], depth: int) -> Lines:
        successors, targets = _successors(table), table["next_tables"]
        if len(successors) == 1:
            return self._go(successors[0], depth)
        if "__HIT__" in targets or "__MISS__" in targets:
            on_hit, on_miss = (
                self._go(targets.get(case), depth) for case in ("__HIT__", "__MISS__")
            )
            return branches([("hit", on_hit)], on_miss)
        leads_to = {n: targets[action["name"]] for n, action in enumerate(actions)}
        if "default_entry" not in table:
            leads_to[-1] = table["base_default_next"]
        return branches(
            (
                f"chosen in {as_tuple(str(n) for n in leads_to if leads_to[n] == name)}",
                self._go(name, depth),
            )
            for name in successors
        )


def _successors(node: Json) -> list[str | None]:
    if "expression" in node:
        names = [node["true_next"], node["false_next"]]
    elif {"__HIT__", "__MISS__"} & set(node["next_tables"]):
        names = [node["next_tables"].get("__HIT__"), node["next_tables"].get("__MISS__")]
    else:
        names = list(node["next_tables"].values())
        if "default_entry" not in node:
            names.append(node["base_default_next"])
    return list(dict.fromkeys(names))
