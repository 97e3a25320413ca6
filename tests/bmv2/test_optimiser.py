"""The optimiser, on random code of the kind that the generator writes."""

import ast
from collections import defaultdict
from random import Random

import pytest

from mrc_bmv2.embedded.codegen.optimiser import Simplifier, remove_dead_stores
from mrc_bmv2.embedded.codegen.source import block, branches

WIDTHS = {"a": 1, "b": 3, "c": 4, "d": 4, "e": 8}


def optimise(lines):
    body, needed = remove_dead_stores(Simplifier(WIDTHS).body(ast.parse("\n".join(lines)).body, {}))
    return ast.unparse(ast.Module(body, [])).splitlines(), needed


def expression(random, depth=2):
    if depth == 0 or random.random() < 0.2:
        return random.choice([*WIDTHS, *WIDTHS, "index", "0", "1", "7", "8", "15"])
    one, other = expression(random, depth - 1), expression(random, depth - 1)
    return random.choice(
        [
            f"({one} {random.choice(['+', '-', '*', '|', '^', '&'])} {other})",
            f"({one} {random.choice(['<', '==', '!=', 'and', 'or'])} {other})",
            f"({one} {random.choice(['<<', '>>'])} {random.randrange(4)})",
            f"({one} & {random.choice([1, 6, 7, 15, 255])})",
            f"({one} < {random.choice([0, 7, 8, 15, 16])})",
            f"({one} if {random.choice([*WIDTHS])} else {other})",
            f"(~{one})",
        ]
    )


def statements(random, stock, depth=2):
    """Expressions come from a small stock, so that they repeat as p4c's do."""
    lines = []
    for _ in range(random.randint(1, 5)):
        name, value = random.choice([*WIDTHS]), random.choice(stock)
        choices = [
            [f"{name} = {value} & {2 ** WIDTHS[name] - 1}"],
            [f"index = {value}"],
            [f"index += {value}"],
            [f"cells[index & 1] = {value} & 1"],
            [f"{name} = cells[index & 1]"],
        ]
        if depth:
            then, otherwise = (statements(random, stock, depth - 1) for _ in range(2))
            choices += [block(f"if {value}", then), branches([(value, then)], otherwise)]
        lines += random.choice(choices)
    return lines


def run(lines, values):
    names = {}
    exec("\n".join(block(f"def f(cells, {', '.join(values)})", lines)), names)
    cells = defaultdict(int)
    return names["f"](cells, **values), cells


@pytest.mark.parametrize("batch", range(4))
def test_random_code_does_the_same_once_optimised(batch):
    random = Random(batch)
    for _ in range(100):
        stock = [expression(random, random.randrange(4)) for _ in range(6)]
        lines = [*statements(random, stock), f"return c, e, {stock[0]}"]
        optimised, needed = optimise(lines)
        for _ in range(6):
            values = {name: random.getrandbits(width) for name, width in WIDTHS.items()}
            values["index"] = random.randint(-20, 20)
            only_needed = {name: value for name, value in values.items() if name in needed}
            assert run(optimised, only_needed) == run(lines, values), "\n".join(lines)


def test_repeats_idle_masks_and_sure_tests_go():
    lines = [
        "e = (c << 3 | b) & 255",
        "index = c << 3 | b",
        "unread = e + 1",
        *block("if index < 128", ["cells[index] = ((d - c & 255) + a) & 15"]),
    ]
    assert optimise(lines) == (["e = c << 3 | b", "cells[e] = d - c + a & 15"], {*"abcd", "cells"})


def test_what_could_fail_stays_even_if_nothing_reads_it():
    lines = ["a = (0, 1)[b]", "c = d // e"]
    assert optimise(lines)[0] == lines
