"""Whether a script or a pytest run fits. Each trial is a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tilework._cli import targets
from tilework._cli.fit.verdict import Estimate, Verdict
from tilework._cli.progress import Progress
from tilework._cli.report import UsageError

_BATCH = "{batch}"


def is_script(target: str) -> bool:
    return _is_pytest(target) or target.endswith(".py")


def _is_pytest(target: str) -> bool:
    file = os.path.basename(target.partition("::")[0])
    is_test = file.startswith("test_") or file.endswith("_test.py") or "::" in target
    return target == "pytest" or (file.endswith(".py") and is_test)


class ScriptTrials:
    def __init__(self, options: argparse.Namespace, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self.batch = options.batch or 1
        targets.refuse_foreign_options(options, "script", beside=["--batch"])
        if options.inputs or options.cast:
            raise UsageError(f"the arguments of {options.target} go after --")
        has_batch = any(_BATCH in word for word in options.passed)
        if (options.batch or options.max_batch) and not has_batch:
            raise UsageError(f"say where the batch goes, as in: {options.target} -- -b '{_BATCH}'")
        file = options.target.partition("::")[0]
        if file != "pytest" and not os.path.isfile(file):
            raise FileNotFoundError(f'The file does not exist: "{file}"')

    def facts(self) -> dict[str, object]:
        return {"arguments": self._arguments(self.batch)}

    def verdict(self, card: str) -> Verdict:
        return self.trial(card, self.batch, self._options.report)

    def trial(self, card: str, batch: int, report: str | None = None) -> Verdict:
        options, words = self._options, self._arguments(batch)
        is_pytest = _is_pytest(options.target)
        environment = os.environ | {"TILEWORK_CARD": card}
        if options.threads:
            environment["TILEWORK_THREADS"] = str(options.threads)
        title = f"Running {' '.join([options.target, *words])} on the {card}"
        with tempfile.TemporaryDirectory() as folder, self._progress.step(title, with_clock=False):
            answer = Path(folder, "verdict.json")
            job = {
                "card": card,
                "is_pytest": is_pytest,
                "words": words if options.target == "pytest" else [options.target, *words],
                "values": options.values,
                "report": report and os.path.abspath(report),
                "answer": str(answer),
            }
            command = [sys.executable, "-m", "tilework._cli.fit.trial", json.dumps(job)]
            status = subprocess.run(command, env=environment, check=False).returncode
            if status != 0 or not answer.exists():
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                return Verdict(card, "incomplete", f"Its process ended {how}, in mid-run.")
            fields = json.loads(answer.read_text())
        return Verdict(**fields | {"estimates": [Estimate(**each) for each in fields["estimates"]]})

    def explain(self, verdicts: list[Verdict]) -> None:
        """A run stops at its first refusal, so the whole need is that on a card without limits."""
        short = [each for each in verdicts if " B DRAM buffer" in each.reason]
        if short and not self._options.values:
            whole = self.trial("none", self.batch)
            for verdict in short:
                verdict.dram_peak = whole.dram_peak if whole.verdict == "fits" else None

    def _arguments(self, batch: int) -> list[str]:
        return [word.replace(_BATCH, str(batch)) for word in self._options.passed]
