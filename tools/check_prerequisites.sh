#!/bin/sh
# Says what to install if this machine cannot build Tilework. Reads PYTHON and CC.
set -u

fail() {
    echo "Cannot build Tilework: $1" >&2
    exit 1
}

$PYTHON -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    fail "'$PYTHON' is not Python 3.11 or later. Name one that is: make PYTHON=python3.12"
$PYTHON -c 'import ensurepip, venv' 2>/dev/null ||
    fail "'$PYTHON' cannot create virtual environments. On Debian or Ubuntu, install python3-venv."
test -f "$($PYTHON -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ||
    fail "the C headers of '$PYTHON' are missing. On Debian or Ubuntu, install python3-dev."
echo '#include <stdatomic.h>' | $CC -std=c11 -fsyntax-only -x c - 2>/dev/null ||
    fail "'$CC' is not a C11 compiler. Install gcc or clang, or name one: make CC=clang"
