#!/usr/bin/env bash
# Installs the committed project as a user would, from a wheel and from a git URL, and uses it.
#
# Usage: tests/install/check.sh [PYTHON...]
#
# It is not part of pytest, whose tests run in a network namespace where pip could fetch nothing.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
commit=$(git -C "$checkout" rev-parse HEAD)
started_in=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH MRC_LAB
export MRC_STATE_DIR=$scratch/state

step() {
    if "$@" >"$scratch/log" 2>&1; then
        echo "  ok  ${*##*/}"
    else
        cat "$scratch/log"
        echo "  FAILED  $*"
        exit 1
    fi
}

use() {
    cd "$(mktemp -d "$scratch/use.XXXX")"
    step "$python" -m venv venv
    step venv/bin/pip install "$1"
    step venv/bin/mrc doctor
    step test "$(grep -c '^ok  compiled' "$scratch/log")" = 2
    step venv/bin/mrc demo
    step venv/bin/mrc ptf --engine embedded
    step venv/bin/mrc compose --out containers
    step venv/bin/python -m p4runtime_sh --help
    step venv/bin/mrc init mine
    examples=$(venv/bin/python -c 'from mrc_lab import bundled; print(bundled.EXAMPLES)')
    for scenario in "$examples"/scenarios/*.yaml; do
        step venv/bin/mrc run "$scenario" --engine sim
    done
    step venv/bin/python "$examples/verbs.py"
    PATH=$PWD/venv/bin:$PATH step env --chdir mine/naive_switch python start.py mrc ptf --target target.yaml
}

git clone --quiet "$checkout" "$scratch/source"
for name in "${@:-python3}"; do
    python=$(cd "$started_in" && "$name" -c 'import sys; print(sys.executable)')
    echo "$("$python" --version), from a wheel"
    step "$python" -m pip wheel --no-deps --wheel-dir "$scratch/dist" "$scratch/source"
    use "$scratch"/dist/*.whl
    echo "$("$python" --version), from a git URL"
    use "git+file://$checkout@$commit"
done
