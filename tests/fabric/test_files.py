import json

import pytest

from mrc_fabric import Fabric, InputError, load_fabric
from mrc_lab import load_scenario
from mrc_lab.conformance.target import load_target

COUNTS = "planes: 2\nt0_per_plane: 2\nt1_per_plane: 2\nhosts_per_t0: 2\n"
SCENARIO = "fabric: {planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 2}\n"
TRAFFIC = "traffic:\n  - {from: h0, to: h2, size: 1MiB}\n"
TARGET = "adapter: mine:Switch\nports: {1: eth1, 2: eth2, 3: eth3}\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="file.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        COUNTS.replace("\n", "\r\n").encode("utf-8-sig"),
        COUNTS.encode("utf-16"),
        COUNTS.upper(),
        COUNTS.replace(": 2", ': "02"'),
        json.dumps(
            dict.fromkeys(["planes", "t0_per_plane", "t1_per_plane", "hosts_per_t0"], 2),
            indent="\t",
        ),
        "format: 1\n" + COUNTS,
        COUNTS + "link_delay: !\n",
        COUNTS + "ecn: {enabled: !a, true}\n",
        COUNTS + "trimming:\n  # size: 200\nentries:\nexternal:\n",
    ],
)
def test_other_spellings_give_the_same_fabric(write, content):
    assert load_fabric(write(content)) == load_fabric(write(COUNTS, "plain.yaml"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("- 1\n", "expected a mapping with keys from: format, planes"),
        ("planes: [\n", "not valid YAML"),
        (b"planes: \xff\n", "not UTF-8"),
        ("planes: 2\n", "t0_per_plane: missing; required here: planes, t0_per_plane"),
        (
            COUNTS + "link_rat: 1G\n",
            ":5: link_rat: unknown key (did you mean link_rate?); allowed:",
        ),
        (COUNTS + "planes: 3\n", ":5: planes: this key is given twice; keep this or line 1's"),
        (COUNTS + "size: 200\n", ":5: size: unknown key (it belongs under trimming, indented)"),
        (COUNTS + "trimming: {size:200}\n", "unknown key (put a space after the colon)"),
        (COUNTS + "trimming: {size: 1,024}\n", "so write numbers without one"),
        (COUNTS + '"a\\nb\\e[1m": 1\n', r":5: a\nb\x1b[1m: unknown key"),
        (COUNTS + "mtu:4096\n", ":5: not valid YAML: this line needs a space after the colon"),
        ("mtu:4096\n" + COUNTS, ":1: not valid YAML: this line needs a space after the colon"),
        (COUNTS + "ecn:\n\tenabled: no\n", ":6: not valid YAML: this line is indented with a tab"),
        (f"```yaml\n{COUNTS}```\n", ":1: not valid YAML: this line is a Markdown fence"),
        ('// Four\n{\n"planes": 4}', ":1: not valid YAML: this line has a comment that does not"),
        (COUNTS + "entries: [{switch: p0-*]\n", ":5: not valid YAML: while parsing a flow mapping"),
        (COUNTS + "entries: [{switch: *-t0-*}]\n", ":5: not valid YAML: this line has a glob"),
        (COUNTS.replace(" ", "\N{NO-BREAK SPACE}", 1), "(line 1 has a no-break space"),
        (COUNTS.encode() + b"# caf\xe9\n", ":5: this is not UTF-8 text; save it as UTF-8"),
        (COUNTS + "\0", ":5: this is not plain text: it holds the character U+0000"),
        (
            COUNTS + "mtu:\n",
            ":5: mtu: expected a size in bytes, such as 4096, 8MiB or 100MB, not no",
        ),
        (COUNTS.replace("planes: 2", "planes: 17"), ":1: planes: expected 16 or less"),
        (
            COUNTS.replace("planes: 2", "planes: many"),
            "planes: expected a whole number, found 'many'",
        ),
        (COUNTS + "link_rate: 100\n", ":5: link_rate: '100' has no unit"),
        (COUNTS + "mtu: 1500\n", "mtu: expected one of 256, 512"),
        (COUNTS + "format: 2\n", "this release reads format 1"),
        (
            COUNTS + "trimming:\n  size: 121\n",
            ":6: trimming.size: expected 122 (which keeps the sequence",
        ),
        (COUNTS + "trimming: {queue: 0}\n", "trimming.queue: expected 1 or more"),
        (COUNTS + "trimming: {dscp: 48}\n", "trimming.dscp: 48 is the DSCP of control"),
        (
            COUNTS + "trimming: {threshold: 1KiB}\n",
            "trimming.threshold: expected 4234 (one full frame)",
        ),
        (
            COUNTS + "trimming: {threshold: 9KiB, retransmit_threshold: 8KiB}\n",
            "9216 (the threshold)",
        ),
        (
            COUNTS + "trimming: {ports: [{switch: p9-*, enabled: no}]}\n",
            "ports[0]: this selects no port",
        ),
        (
            COUNTS + "trimming: {opt_out: [{from: h9}]}\n",
            "opt_out[0].from: expected a host or an IPv6",
        ),
        (COUNTS + "ecn: {min_depth: 9, max_depth: 1}\n", "ecn: expected min_depth to be no more"),
        (COUNTS + "dscp: {control: 26}\n", "trimmable and control are both 26"),
        (
            COUNTS + "entries: [{table: t, action: a, match: {k: 1.2.3}}]\n",
            "entries[0].match.k: expected a number",
        ),
        (
            COUNTS + "external: {p0-t1-0: {ports: {1: eth1}}}\n",
            "ports: 1 (to p0-t0-0), 2 (to p0-t0-1)",
        ),
        (SCENARIO + TRAFFIC, "looks like a scenario"),
        ("a: &a [*a]\n", "nested more than 32 deep"),
        ("a: " + "[" * 5000, "nested more than 32 deep"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 40}]", "characters, with aliases expanded"),
        ("#" * 2**20 + "\n", "larger than"),
        (
            "a0: &a0 [1, 1, 1, 1]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "aliases expanded",
        ),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_wrong_fabric_gets_one_line_with_the_key_and_what_is_allowed(write, content, message):
    with pytest.raises(InputError) as error:
        load_fabric(write(content))
    assert message in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("", "traffic: missing"),
        ("traffic: []\n", "traffic: expected a list of 1 or more"),
        (TRAFFIC.replace("h2", "h4"), ":3: traffic[0].to: no host 'h4'; this fabric has h0 to h3"),
        (TRAFFIC.replace("1MiB", "1Mb"), "traffic[0].size: '1Mb' could mean bits or bytes"),
        (TRAFFIC.replace("1MiB", "3GiB"), "expected 2 GiB or less"),
        (TRAFFIC + "transport: tcp\n", "transport: expected mrc, roce"),
        (
            TRAFFIC + "faults: [{link: [h0, p0-t1-0], action: down}]\n",
            "faults[0].link: no link joins",
        ),
        (TRAFFIC + "faults: [{plane: 2, action: down}]\n", "faults[0].plane: expected 0 to 1"),
        (TRAFFIC + "faults: [{plane: 0, action: loss}]\n", "faults[0].rate: a rate, such as 1%"),
        (
            TRAFFIC + "faults: [{plane: 0, action: melt}]\n",
            "faults[0].action: expected 'down', 'blackhole'",
        ),
        (TRAFFIC + "faults: [{plane: 0, action: dwon}]\n", "found 'dwon' (did you mean down?)"),
        (TRAFFIC + "faults: [{plane: 0, action: down, duration: 1s}]\n", "(did you mean for?)"),
        (TRAFFIC + "faults: [{switch: h*, action: down}]\n", "no switch matches 'h*'"),
        (TRAFFIC.replace("- ", ""), "(start each item with a dash)"),
        (TRAFFIC + "faults: [{action: down}]\n", "exactly one of the keys link, switch and plane"),
    ],
)
def test_a_wrong_scenario_gets_one_line_too(write, rest, message):
    with pytest.raises(InputError) as error:
        load_scenario(write(SCENARIO + rest))
    assert message in str(error.value)


def test_a_scenario_as_typed_on_windows_is_the_clean_one(write):
    clean = (
        "traffic: [{from: h0, to: h2, size: 8388608, at: 0.01ms}]\n"
        "faults: [{link: [p0-t0-0, p0-t1-1], action: loss, rate: 0.01}]\n"
    )
    typed = (
        "Traffic:\r\n- From: H0\r\n  To: H2\r\n  Size: 8 MiB\r\n  At: 10\N{MICRO SIGN}s\r\n"
        "Faults:\r\n- {Link: P0-T0-0--P0-T1-1, Action: Loss, Rate: 1 %}"
    )
    expected = load_scenario(write(SCENARIO + clean, "clean.yaml"))
    assert load_scenario(write((SCENARIO + typed).encode("utf-8-sig"))) == expected


def test_json_escapes_give_the_text_that_was_saved(write):
    name = "Zo\N{LATIN SMALL LETTER E WITH DIAERESIS} \N{WRENCH}"
    scenario = load_scenario(write(SCENARIO + TRAFFIC)).to_json()
    scenario["traffic"][0]["name"] = name
    assert load_scenario(write(json.dumps(scenario))).flows[0].name == name


@pytest.mark.parametrize("mac", ["02:00:00:00:00:0A", "02-00-00-00-00-0A", "0200.0000.000A"])
def test_a_target_takes_a_mac_address_as_each_system_prints_it(write, mac):
    target = load_target(write(f"{TARGET}router_mac: {mac}\ncapabilities:\n  # srh: false\n"))
    assert target.router_mac == "02:00:00:00:00:0A"
    assert target.capabilities.srh


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TARGET + "router_mac: 02:00\n", ":3: router_mac: expected a MAC address, such as"),
        (
            TARGET + "capabilities: {shr: no}\n",
            ":3: capabilities.shr: unknown key (did you mean srh",
        ),
        (TARGET + "wait: 1s\n", ":3: wait: unknown key (it belongs under tolerances"),
        (TARGET.replace("1:", "one:"), ":2: ports.one: expected a whole number, found 'one'"),
        (TARGET.replace("mine", "x" * 300 + ".py"), ":1: adapter: there is no file 'xxx"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_wrong_target_gets_one_line_too(write, content, message):
    with pytest.raises(InputError) as error:
        load_target(write(content))
    assert message in str(error.value)


def test_a_scenario_finds_its_fabric_file_beside_itself(write):
    write(COUNTS + "mtu: 1024\n", "small.yaml")
    assert load_scenario(write("fabric: small.yaml\n" + TRAFFIC)).fabric.mtu == 1024


def test_a_fabric_survives_being_written_out(write):
    extras = (
        "link_delay: 1.5us\nlink_rate: 2.5G\necn: {min_depth: 1KiB, max_depth: 9KiB}\n"
        "trimming: {max_share: 12.5%, ports: [{to: h*, dscp: 9}], opt_out: [{from: h1}]}\n"
        "entries: [{table: t, match: {k: '::/0'}, action: a, params: {p: 0x10}}]\n"
        "external: {p0-t1-0: {ports: {1: eth1, 2: eth2}}}\n"
    )
    fabric = load_fabric(write(COUNTS + extras))
    assert load_fabric(write(json.dumps(fabric.to_json()), "copy.json")) == fabric
    assert Fabric.model_validate_json(fabric.model_dump_json(by_alias=True)) == fabric


def test_a_value_with_an_exponent_of_three_digits_survives_it_too(write):
    fabric = load_fabric(write(COUNTS + "link_delay: 1e-99ns\n"))
    assert Fabric.from_values(fabric.to_json()).link_delay == 1e-108


def test_the_command_prints_the_message_alone_and_exits_with_2(mrc, write):
    path = write(SCENARIO + TRAFFIC.replace("size", "sise"))
    done = mrc("run", path, "--json", status=2)
    assert done.stdout == ""
    assert done.stderr.startswith(
        f"mrc: {path}:3: traffic[0].sise: unknown key (did you mean size?)"
    )
    assert done.stderr.count("\n") == 1
