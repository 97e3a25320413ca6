"""Controllers and `entries` written against the release's P4 program keep working."""

from google.protobuf import text_format
from p4.config.v1 import p4info_pb2

from mrc_bmv2 import Pipeline
from tests.release.facts import check


def test_names_widths_and_match_kinds():
    info = text_format.Parse(Pipeline.bundled().p4info, p4info_pb2.P4Info())
    actions = {action.preamble.id: action.preamble.name for action in info.actions}
    facts = {}
    kinds = "tables", "actions", "counters", "direct_counters", "meters", "direct_meters"
    for kind in (*kinds, "registers", "action_profiles", "digests"):
        for one in getattr(info, kind):
            facts[one.preamble.name] = f"{kind[:-1]}, also called {one.preamble.alias}"
    # An entry must give every exact match field and every parameter, so neither list may grow.
    for table in info.tables:
        name, exact = table.preamble.name, p4info_pb2.MatchField.EXACT
        needed = [field.name for field in table.match_fields if field.match_type == exact]
        facts[f"{name} needs"] = f"[{', '.join(needed)}]"
        for field in table.match_fields:
            kind = field.MatchType.Name(field.match_type).lower()
            facts[f"{name} matches {field.name}"] = f"{kind}, {field.bitwidth} bits"
        facts |= {f"{name} may do {actions[one.id]}": "yes" for one in table.action_refs}
    for action in info.actions:
        parameters = (f"{one.name}: {one.bitwidth} bits" for one in action.params)
        facts[f"{action.preamble.name} takes"] = f"[{', '.join(parameters)}]"
    check("p4info", facts)
