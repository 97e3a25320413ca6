"""Records every golden result again. Run it with `make goldens`, then read the diff."""

from tests.golden.results import SCENARIOS, differences, record, recorded, simulate


def main():
    for scenario in SCENARIOS:
        old = recorded(scenario) if scenario.with_suffix(".json").exists() else {}
        new = simulate(scenario)
        record(scenario, new)
        changed = len(differences(old, new))
        print(f"{scenario.stem}: {f'{changed} keys changed' if changed else 'the same'}")


if __name__ == "__main__":
    main()
