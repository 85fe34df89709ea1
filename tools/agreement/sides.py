"""The two interpreters, and how cases are run in them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
TIME_LIMIT_SECONDS = 600

Facts = dict[str, Any]


class ProbeError(Exception):
    """A side could not run its cases."""


@dataclass(frozen=True)
class Case:
    """An expression in the names of `vocabulary.py`, and options for `ttnn.open_device`."""

    family: str
    code: str
    options: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Side:
    name: str
    python: str
    environment: dict[str, str]

    def run(self, cases: Sequence[Case], folder: Path) -> list[Facts]:
        """The facts of each case. One that kills the interpreter has the outcome "crash"."""
        found: list[Facts] = []
        while len(found) < len(cases):
            facts, process = self._run_until_crash(cases[len(found) :], folder)
            found += facts
            if len(found) < len(cases):
                if process.returncode >= 0:
                    raise ProbeError(f"the probe of {self.name} failed:\n{process.stdout[-2000:]}")
                found.append({"outcome": "crash", "note": f"signal {-process.returncode}"})
        return found

    def _run_until_crash(
        self, cases: Sequence[Case], folder: Path
    ) -> tuple[list[Facts], subprocess.CompletedProcess[str]]:
        cases_path, facts_path = folder / "cases.json", folder / "facts.jsonl"
        cases_path.write_text(json.dumps([[case.code, case.options] for case in cases]))
        facts_path.unlink(missing_ok=True)
        try:
            process = subprocess.run(
                [self.python, "-m", "tools.agreement.probe", self.name, cases_path, facts_path],
                cwd=folder,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=TIME_LIMIT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ProbeError(f"the probe of {self.name} failed: {error}") from error
        if not facts_path.exists():
            raise ProbeError(f"{self.python} could not start the probe:\n{process.stdout[-2000:]}")
        return [json.loads(line) for line in facts_path.read_text().splitlines()], process


def tilework_side(card: str) -> Side:
    paths = [os.path.abspath(path) for path in sys.path]
    settings = {"TILEWORK_CARD": card, "TILEWORK_STRICT": "0"}
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join([str(ROOT), *paths])}
    return Side("tilework", sys.executable, environment)


def upstream_side(python: Path, descriptor: Path, folder: Path) -> Side:
    """With no server and no network transport, and with all its files kept in `folder`."""
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(folder),
        "PYTHONPATH": str(ROOT),
        "PYTHONDONTWRITEBYTECODE": "1",
        "OMP_NUM_THREADS": "1",
        "OMPI_MCA_btl": "self",
        "OMPI_MCA_pml": "ob1",
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(descriptor.absolute()),
        "TT_METAL_INSPECTOR": "0",
        "TT_METAL_INSPECTOR_RPC": "0",
        "TT_METAL_DISABLE_BACKTRACE": "1",
        "TT_METAL_CACHE": str(folder),
        "TT_METAL_LOGS_PATH": str(folder),
    }
    return Side("upstream", str(python.absolute()), environment)
