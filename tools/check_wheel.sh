#!/bin/sh
# Installs Tilework into a new environment outside the checkout, and there runs the README's first
# example and tests/install. Usage: check_wheel.sh [SOURCE]
#
# SOURCE is a wheel, a source archive or a git URL. Without it, the archive is built into dist/, and
# from that a wheel. PYTHON names the interpreter, and TORCH a requirement such as torch==2.14.1.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ $# = 0 ]; then
    rm -f dist/tilework-*
    python -m build > "$scratch/log" 2>&1 || { cat "$scratch/log" >&2; exit 1; }
    set -- dist/tilework-*abi3*.whl
fi
"${PYTHON:-python}" -m venv "$scratch/venv"
# By default the PyTorch that the other tests use.
"$scratch/venv/bin/pip" install --quiet pytest "${TORCH:-$(grep '^torch' requirements/run.txt)}" "$1"

cp tests/install/*.py "$scratch"
awk '/^```/ && inside { exit } inside; /^```python/ { inside = 1 }' README.md > "$scratch/readme.py"

cd "$scratch"
unset PYTHONPATH
test -s readme.py || { echo "README.md has no Python example" >&2; exit 1; }
venv/bin/python readme.py
venv/bin/python -m pytest -q
