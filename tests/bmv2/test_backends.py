"""C and Python run a program alike, and C is had safely or its absence is explained."""

import json
import logging
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest

from mrc_bmv2.embedded import native
from mrc_bmv2.embedded.codegen import c_backend, ir, layout, python_backend
from mrc_bmv2.embedded.codegen.stages import DROPPED, Stages
from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.program import Program, python_build
from mrc_fabric.frames import Hollow
from tests.bmv2.comparison import BACKENDS, new_datapath, run_in_process
from tests.bmv2.fabric_frames import fabric_case
from tests.bmv2.features import FEATURES, compiled, feature_case
from tests.conftest import require_compiler

WIDTHS = [1, 7, 8, 32, 48, 63, 64, 65, 100, 128]
SIGNED = {7, 48, 64}
RESULTS = 2 * len(WIDTHS)  # The first cell after those of the inputs.


def formula(random, depth):
    """A tree of operators, whose leaves are constants and the positions of inputs."""
    if depth == 0 or random.random() < 0.15:
        if random.random() < 0.7:
            return "input", random.randrange(len(WIDTHS))
        return "constant", random.choice([0, 1, -1, 5, 63, 64, 2 ** random.choice(WIDTHS) - 1])
    op = random.choice([*ir.ARITHMETIC, *ir.COMPARISONS, "?"])
    operands = [formula(random, depth - 1) for _ in range(3 if op == "?" else 2)]
    if op in ("<<", ">>"):
        operands[1] = "&", operands[1], ("constant", random.choice([7, 63, 255]))
    return op, *operands


def exactly(tree, inputs):
    """Plain Python arithmetic, which owes nothing to the bounds that the back ends rely on."""
    op, *operands = tree
    if op in ("input", "constant"):
        return inputs[operands[0]] if op == "input" else operands[0]
    if op == "?":
        return exactly(operands[1 if exactly(operands[0], inputs) else 2], inputs)
    return int((ir.ARITHMETIC | ir.COMPARISONS)[op](*(exactly(one, inputs) for one in operands)))


def translated(tree):
    op, *operands = tree
    if op == "input":
        width, cells = WIDTHS[operands[0]], (2 * operands[0] + 1, 2 * operands[0])
        bits = ir.joined([(ir.load(ir.constant(cell)), 64) for cell in cells]) & 2**width - 1
        return bits - 2 ** (width - 1) if width in SIGNED else bits
    if op == "constant":
        return ir.constant(operands[0])
    parts = map(translated, operands)
    return ir.choose(*parts) if op == "?" else ir.apply(op, *parts)


def storing(trees):
    """A program that leaves in memory the low 128 bits of the formula that the port selects."""
    result, cases = ir.variable("result", 128), []
    for number, tree in enumerate(trees):
        cases += ir.when(ir.equal(layout.PORT, number), [ir.assign(result, translated(tree))])
    stores = [ir.Store(ir.constant(RESULTS + n), result >> 64 * n & 2**64 - 1) for n in range(2)]
    ingress = [*cases, *stores, ir.assign(DROPPED, 1)]
    return Stages([], ingress, [], [], [], [], False, RESULTS + 2, 0, 0)


def fits_in_c(tree):
    try:
        return bool(c_backend.generate(storing([tree])))
    except c_backend.TooWide:
        return False


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_arithmetic_is_exact(backend):
    random = Random(1)
    trees = [formula(random, random.randint(1, 4)) for _ in range(500)]
    if backend == "c":
        require_compiler()
        trees = list(filter(fits_in_c, trees))
        assert 300 < len(trees) < 500
        build = native.load(c_backend.generate(storing(trees))).build
    else:
        build = python_build(compile(python_backend.generate(storing(trees)), "test", "exec"))
    cells, drops = memoryview(bytearray(8 * (RESULTS + 2))).cast("Q"), []
    _, ingress, _ = build(cells, bytearray(), (), (), (), None, drops.append, Hollow, 511)
    for _ in range(30):
        bits = [
            random.choice([0, 1, 2**w - 1, 2 ** (w - 1), random.getrandbits(w)]) for w in WIDTHS
        ]
        inputs = [n - 2 ** (w - 1) * (w in SIGNED) for n, w in zip(bits, WIDTHS, strict=True)]
        for position, number in enumerate(bits):
            cells[2 * position + 1], cells[2 * position] = divmod(number, 2**64)
        for number, tree in enumerate(trees):
            drops.clear()
            ingress(b"", number, 0.0)
            try:
                expected = exactly(tree, inputs) % 2**128
            except ZeroDivisionError:
                continue  # It is dropped, unless the bounds show that the quotient cannot matter.
            assert (cells[RESULTS + 1] << 64 | cells[RESULTS], drops) == (expected, []), tree


def with_near_twins(case):
    """Follows each frame with damaged ones, which reach what the recordings may not."""
    random, frames = Random(case.name), []
    for port, frame in case.frames[:: 1 + len(case.frames) // 300]:
        changed = bytearray(frame)
        changed[random.randrange(min(len(frame), 120))] ^= 1 << random.randrange(8)
        twins = [frame, bytes(changed), frame + bytes(700), frame[: random.randint(1, len(frame))]]
        frames += [(port, twin) for twin in twins]
    return replace(case, frames=frames)


@pytest.mark.parametrize("name", ["mrc", *FEATURES])
def test_both_give_the_same_frames_and_counts(name):
    case = with_near_twins(fabric_case() if name == "mrc" else feature_case(name))
    in_python, in_c = (run_in_process(case, new_datapath(case, one)) for one in BACKENDS)
    assert in_python == in_c


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["checksums", "lookahead", "recirculate", "stacks", "varbit"])
def test_a_hollow_frame_goes_as_one_that_ends_in_zeros(name, backend):
    case, random = feature_case(name), Random(0)
    hollow = [
        (port, Hollow(frame[: random.randrange(len(frame))], len(frame)))
        for port, frame in case.frames
    ]
    sent = [
        run_in_process(replace(case, frames=frames), new_datapath(case, backend)).sent
        for frames in (hollow, [(port, bytes(frame)) for port, frame in hollow])
    ]
    assert [(port, bytes(frame)) for port, frame in sent[0]] == sent[1] != []


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_kind_of_write_reaches_the_very_next_frame(backend):
    datapath = new_datapath(feature_case("match_kinds"), backend)
    [table] = [table for name, table in datapath.tables.items() if name.endswith("by_ternary")]

    def forward():
        [(port, _, state)] = datapath.ingress(bytes(48), 0, 0)
        return datapath.egress(state, port, 0, 0, 0, 0)[0]

    missed = forward()
    table.insert({}, "ingress.mark", {"value": 1}, 1)
    inserted = forward()
    table.modify({}, "ingress.mark", {"value": 2}, 1)
    modified = forward()
    table.delete({}, 1)
    assert forward() == missed
    table.set_default("ingress.mark", {"value": 3})
    assert len({missed, inserted, modified, forward()}) == 4


def with_statement(value):
    """The arithmetic program, in which each action ends by giving this value to a field."""
    program = json.loads(compiled("arithmetic").device_config)
    for action in program["actions"]:
        parameters = [{"type": "field", "value": ["test", "x"]}, value]
        action["primitives"].append({"op": "assign", "parameters": parameters})
    return Program(json.dumps(program).encode())


def operation(op, left, right):
    return {"type": "expression", "value": {"op": op, "left": left, "right": right}}


X = {"type": "field", "value": ["test", "x"]}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_division_by_zero_drops_the_packet_and_says_so(backend, caplog):
    program = with_statement(operation("/", X, X))
    if backend == "c":
        require_compiler()
    program.backend = program.c_backend() if backend == "c" else program.python_backend("asked")
    with caplog.at_level(logging.ERROR):
        assert not Datapath(program, Random(0)).ingress(bytes(60), 0, 0)
    assert "a packet was dropped in ingress" in caplog.text


def test_numbers_too_wide_for_c_run_as_python(monkeypatch):
    monkeypatch.delenv("MRC_COMPILED", raising=False)
    far = {"type": "hexstr", "value": "0x100"}
    program = with_statement(operation(">>", operation("<<", X, far), far))
    assert "more than 128 bits" in program.backend.fallback_reason
    assert Datapath(program, Random(0)).ingress(bytes(60), 0, 0)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    require_compiler()
    monkeypatch.delenv("MRC_COMPILED", raising=False)
    monkeypatch.setenv("MRC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fallback_reason():
    return Program(compiled("registers").device_config).backend.fallback_reason


def test_a_program_is_compiled_once_into_a_private_folder(cache, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: fallback_reason(), range(3))) == [None] * 3
    assert (cache.stat().st_mode & 0o777, len(list(cache.iterdir()))) == (0o700, 1)
    monkeypatch.setenv("PATH", "")
    assert fallback_reason() is None
    assert "is not on PATH" in Program(compiled("meters").device_config).backend.fallback_reason


def test_nothing_is_loaded_from_a_folder_that_others_can_write(cache):
    assert fallback_reason() is None
    cache.chmod(0o770)
    assert f"others can write to {cache}" in fallback_reason()


def test_a_damaged_file_in_the_cache_is_compiled_again(cache, monkeypatch):
    assert fallback_reason() is None
    [good] = cache.iterdir()
    monkeypatch.setenv("MRC_CACHE_DIR", str(other := cache.with_name("other")))
    other.mkdir(mode=0o700)
    (other / good.name).write_bytes(b"")
    assert fallback_reason() is None


def test_without_a_compiler_a_run_says_so_once_and_gives_the_same_result(cache, mrc, tmp_path):
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text(
        "fabric: {planes: 1, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 2}\n"
        "traffic: [{from: [h0, h1, h2], to: h3, size: 256KiB}]\n"
    )
    command = "sweep", scenario, "--seeds", 2, "--json"
    slow = mrc(*command, env=os.environ | {"CC": "no-such-compiler"})
    assert slow.stderr.count("the P4 runs as Python") == 1
    assert "no-such-compiler is not on PATH" in slow.stderr
    fast = mrc(*command)
    assert "the P4 runs as Python" not in fast.stderr
    one, other = (re.sub(r'"wall_seconds": [^,]+', "", run.stdout) for run in (fast, slow))
    assert one == other
