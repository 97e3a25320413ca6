"""Which variables generated code reads and writes, and the removal of stores that nothing reads.

The code has assignments, calls, `if` and `return`, and no loops.
"""

import ast
from collections.abc import Iterable, Set

Body = list[ast.stmt]

_HARMLESS_CALLS = {"int", "len", "min"}


def reads(nodes: Iterable[ast.AST]) -> set[str]:
    found = set()
    for node in (node for root in nodes for node in ast.walk(root)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
    return found


def writes(nodes: Iterable[ast.AST]) -> set[str]:
    names = (node for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def follow_writes(body: Body, variables: Set[str], line: str) -> Body:
    """The same code, with this line after each statement that writes one of the variables."""
    result: Body = []
    for statement in body:
        result.append(statement)
        if isinstance(statement, ast.If):
            statement.body = follow_writes(statement.body, variables, line)
            statement.orelse = follow_writes(statement.orelse, variables, line)
        elif writes([statement]) & variables:
            result += ast.parse(line).body
    return result


def prune(body: Body, needed: Set[str] = frozenset()) -> tuple[Body, set[str]]:
    """Given what is needed after the code, returns what is left of it and what that needs."""
    kept: Body = []
    live = set(needed)
    for statement in reversed(body):
        if isinstance(statement, ast.If):
            then, live_then = prune(statement.body, live)
            otherwise, live_otherwise = prune(statement.orelse, live)
            if then or otherwise or not is_harmless(statement.test):
                kept.append(ast.If(statement.test, then or [ast.Pass()], otherwise))
                live = live_then | live_otherwise | reads([statement.test])
        elif isinstance(statement, ast.Return):
            kept, live = [statement], reads([statement])
        elif (written := writes([statement])) & live or not is_harmless(statement):
            kept.append(statement)
            live = (live - written) | reads([statement])
    return kept[::-1], live


def is_harmless(root: ast.AST) -> bool:
    """Whether it depends on variables alone, and can neither fail nor change anything else."""
    for node in ast.walk(root):
        if isinstance(node, ast.Subscript | ast.Attribute | ast.FloorDiv | ast.Mod):
            return False
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _HARMLESS_CALLS:
            return False
    return True
