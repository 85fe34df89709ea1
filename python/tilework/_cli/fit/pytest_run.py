"""Runs pytest, and notices any test that did not run to its end."""

import pytest


class _Tally:
    def __init__(self) -> None:
        self.collected = self.passed = 0
        self.unfinished: dict[str, str] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected = len(session.items)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.unfinished[report.nodeid] = report.outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self.unfinished[report.nodeid] = report.outcome
        elif report.when == "call":
            self.passed += 1


def run_tests(words: list[str]) -> str:
    """What cut the run short, if anything did."""
    tally = _Tally()
    status = pytest.main(words, plugins=[tally])
    if tally.unfinished:
        name, outcome = next(iter(tally.unfinished.items()))
        more = len(tally.unfinished) - 1
        verb = "was skipped" if outcome == "skipped" else "failed"
        return f"{name} {verb}" + f", and {more} more did not pass" * bool(more) + "."
    if status != pytest.ExitCode.OK or tally.passed < tally.collected:
        return f"pytest ended with status {int(status)}, after {tally.passed} passed tests."
    return ""
