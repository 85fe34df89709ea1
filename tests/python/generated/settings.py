"""The instruction sets, thread counts and passes that generated cases run under."""

import contextlib
import os

import tilework
from tilework import _C


@contextlib.contextmanager
def configured(isa=None, threads=1, skip=""):
    before = tilework.settings()
    tilework.configure(isa=isa, threads=threads)
    os.putenv("TILEWORK_SKIP_PASSES", skip)
    try:
        yield
    finally:
        os.putenv("TILEWORK_SKIP_PASSES", os.environ.get("TILEWORK_SKIP_PASSES", ""))
        tilework.configure(isa=before.isa, threads=before.threads)


def runs_here(isa):
    try:
        with configured(isa):
            return True
    except ValueError:
        return False


ISAS = [isa for isa in ("scalar", "neon", "avx2", "avx512") if runs_here(isa)]
PASSES = _C.pass_names()
