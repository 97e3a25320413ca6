"""Optimises generated code by value numbering and dead-store elimination.

p4c repeats whole expressions, masks after nearly every step, and passes indexes through
temporaries, all of which is slow in Python. The passes handle only what the generator writes for
a control: assignments, calls, `if` and `return`, and no loops.
"""

import ast
import itertools
from collections.abc import Iterable, Mapping, Set

Body = list[ast.stmt]
_Scope = dict[str, int]  # A scope maps each variable to the number of its value.

# The low bits of these operators' results depend only on the low bits of their operands.
_WRAPPING = (ast.Add, ast.Sub, ast.Mult)
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp)
_PURE_CALLS = {"int", "len", "min"}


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


def insert_after_writes(body: Body, variables: Set[str], line: str) -> Body:
    """Inserts `line` after each statement that writes one of the variables."""
    result: Body = []
    for statement in body:
        result.append(statement)
        if isinstance(statement, ast.If):
            statement.body = insert_after_writes(statement.body, variables, line)
            statement.orelse = insert_after_writes(statement.orelse, variables, line)
        elif writes([statement]) & variables:
            result += ast.parse(line).body
    return result


def remove_dead_stores(body: Body, needed: Set[str] = frozenset()) -> tuple[Body, set[str]]:
    """Takes the variables live on exit. Returns the remaining code and those live on entry."""
    kept: Body = []
    live = set(needed)
    for statement in reversed(body):
        if isinstance(statement, ast.If):
            then, live_then = remove_dead_stores(statement.body, live)
            otherwise, live_otherwise = remove_dead_stores(statement.orelse, live)
            if then or otherwise or not _is_pure(statement.test):
                kept.append(ast.If(statement.test, then or [ast.Pass()], otherwise))
                live = live_then | live_otherwise | reads([statement.test])
        elif isinstance(statement, ast.Return):
            kept, live = [statement], reads([statement])
        elif (written := writes([statement])) & live or not _is_pure(statement):
            kept.append(statement)
            live = (live - written) | reads([statement])
    return kept[::-1], live


def _is_pure(root: ast.AST) -> bool:
    """Tells whether the code depends on variables alone, cannot fail and has no side effects."""
    for node in ast.walk(root):
        if isinstance(node, ast.Subscript | ast.Attribute | ast.FloorDiv | ast.Mod):
            return False
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _PURE_CALLS:
            return False
    return True


class Simplifier:
    """Computes each value once, and drops the masks and tests that change nothing.

    Two expressions get the same value number if they must have the same value.
    """

    def __init__(self, widths: Mapping[str, int]) -> None:
        """`widths` gives the size in bits of each variable that always holds an unsigned number."""
        self._declared = widths
        self._counter = itertools.count()
        self._numbers: dict[tuple[object, ...], int] = {}
        self._of_node: dict[ast.AST, int] = {}
        self._widths: dict[int, int] = {}
        self._constants: dict[int, ast.Constant] = {}
        self._holders: dict[int, list[str]] = {}

    def body(self, body: Body, scope: _Scope) -> Body:
        result: Body = []
        for statement in body:
            if isinstance(statement, ast.If):
                result += self._branch(statement, scope)
                continue
            self._operands(statement, scope)
            for name in writes([statement]):
                scope[name] = self._unknown(name)
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._hold(name, self._of_node[value], scope)
            result.append(statement)
        return result

    def _branch(self, statement: ast.If, scope: _Scope) -> Body:
        test = self._expression(statement.test, scope)
        if isinstance(test, ast.Constant):
            return self.body(statement.body if test.value else statement.orelse, scope)
        other_scope = dict(scope)
        then, otherwise = self.body(statement.body, scope), self.body(statement.orelse, other_scope)
        for name in sorted(scope.keys() | other_scope.keys()):
            numbers = scope.get(name), other_scope.get(name)
            if numbers[0] != numbers[1]:
                scope[name] = self._unknown(name)
                widths = [self._widths[n] for n in numbers if n in self._widths]
                if len(widths) == 2:
                    self._narrow(scope[name], max(widths))
        return [ast.If(test, then, otherwise)]

    def _expression(self, node: ast.expr, scope: _Scope) -> ast.expr:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                return node
            if node.id not in scope:
                scope[node.id] = self._unknown(node.id)
            number = scope[node.id]
        else:
            self._operands(node, scope)
            node = self._reduce(node)
            number = self._number(node)
        if number in self._constants:
            node = self._constants[number]
        elif holders := [
            name for name in self._holders.get(number, ()) if scope.get(name) == number
        ]:
            node = ast.Name(holders[0], ast.Load())
        self._of_node[node] = number
        return node

    def _operands(self, node: ast.AST, scope: _Scope) -> None:
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr):
                setattr(node, field, self._expression(value, scope))
            elif isinstance(value, list):
                value[:] = [
                    self._expression(item, scope) if isinstance(item, ast.expr) else item
                    for item in value
                ]

    def _reduce(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.BinOp(left, ast.BitAnd(), ast.Constant(int(bits))) if not bits & (bits + 1):
                if self._fits(left, bits):
                    return left
                node.left = self._unmasked(left, bits)
            case ast.Compare(left, [ast.Lt()], [ast.Constant(int(limit))]):
                if self._fits(left, limit - 1):
                    return ast.Constant(True)
            case ast.Compare(
                ast.Constant(one), [ast.Eq() | ast.NotEq() as op], [ast.Constant(two)]
            ):
                return ast.Constant((one == two) == isinstance(op, ast.Eq))
        return node

    def _unmasked(self, node: ast.expr, bits: int) -> ast.expr:
        """Removes inner masks that are redundant once the result is masked with `bits`."""
        match node:
            case ast.BinOp(left, ast.BitAnd(), ast.Constant(int(inner))) if inner & bits == bits:
                return left
            case ast.BinOp(left, op, right) if isinstance(op, _WRAPPING):
                node = ast.BinOp(self._unmasked(left, bits), op, self._unmasked(right, bits))
                self._of_node[node] = self._number(node)
        return node

    def _number(self, node: ast.expr) -> int:
        if node in self._of_node:
            return self._of_node[node]
        if isinstance(node, ast.Constant):
            number = self._numbers.setdefault((type(node.value), node.value), next(self._counter))
            self._constants[number] = node
        elif isinstance(node, _OPERATORS):
            parts = (self._of_node.get(part, type(part)) for part in ast.iter_child_nodes(node))
            number = self._numbers.setdefault((type(node), *parts), next(self._counter))
        else:
            number = next(self._counter)
        if (width := self._width_from_operands(node)) is not None:
            self._narrow(number, width)
        return number

    def _width_from_operands(self, node: ast.expr) -> int | None:
        match node:
            case ast.Constant(int(value)):
                return value.bit_length()
            case ast.BinOp(left, ast.LShift(), ast.Constant(int(by))):
                return None if (width := self._width(left)) is None else width + by
            case ast.BinOp(left, ast.RShift(), ast.Constant(int(by))):
                return None if (width := self._width(left)) is None else max(width - by, 0)
            case ast.BinOp(left, op, right):
                known = [width for width in map(self._width, (left, right)) if width is not None]
                if isinstance(op, ast.BitAnd):
                    return min(known, default=None)
                if isinstance(op, ast.BitOr | ast.BitXor) and len(known) == 2:
                    return max(known)
        return None

    def _width(self, node: ast.expr) -> int | None:
        return self._widths.get(self._of_node[node])

    def _fits(self, node: ast.expr, largest: int) -> bool:
        width = self._width(node)
        return width is not None and width < (largest + 1).bit_length()

    def _narrow(self, number: int, width: int) -> None:
        self._widths[number] = min(width, self._widths.get(number, width))

    def _unknown(self, name: str) -> int:
        number = next(self._counter)
        self._holders[number] = [name]
        if name in self._declared:
            self._widths[number] = self._declared[name]
        return number

    def _hold(self, name: str, number: int, scope: _Scope) -> None:
        scope[name] = number
        if name in self._declared:
            self._narrow(number, self._declared[name])
        self._holders.setdefault(number, []).append(name)
