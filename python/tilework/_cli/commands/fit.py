"""Say whether a model, a ttnn script or a pytest run fits a card, without computing it."""

import argparse
import dataclasses
import functools
import os

import tilework
from tilework import _C
from tilework._cli import targets
from tilework._cli.fit import batches, wording
from tilework._cli.fit.models import ModelTrials
from tilework._cli.fit.scripts import ScriptTrials, is_script
from tilework._cli.progress import Progress
from tilework._cli.report import Exit, Report, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    targets.add_arguments(
        parser,
        target="a model as for `compile`, FILE.py, test_FILE.py or `pytest`; "
        "a script's or pytest's arguments follow --",
        card={
            "action": "append",
            "choices": [*(card["name"] for card in _C.cards()), "all"],
            "help": "repeat it to compare cards (default: TILEWORK_CARD, or n150)",
        },
    )
    parser.add_argument(
        "--max-batch",
        action="store_true",
        help="find the largest batch that fits; a script gets it as {batch} among its arguments",
    )
    parser.add_argument(
        "--values", action="store_true", help="compute values, for a script that needs them"
    )
    parser.add_argument("--report", metavar="FILE.html", help="write a report for the one card")


def execute(options: argparse.Namespace, progress: Progress) -> Report:
    cards = _cards(options.card)
    if options.report is not None:
        _check_destination(options.report, cards)
    tilework.configure(threads=options.threads)
    trials: ModelTrials | ScriptTrials
    if is_script(options.target):
        trials = ScriptTrials(options, progress)
    else:
        trials = ModelTrials(options, cards, progress)
    verdicts = [trials.verdict(card) for card in cards]
    trials.explain(verdicts)
    if options.report is not None and isinstance(trials, ModelTrials):
        trials.record(verdicts[0]).save_html(options.report)
    if options.max_batch:
        for verdict in verdicts:
            trial = functools.partial(trials.trial, verdict.card)
            verdict.largest_batch, verdict.batch_search = batches.search(
                trial, trials.batch, verdict
            )

    answers = {verdict.verdict for verdict in verdicts}
    if "does_not_fit" in answers:
        answer, status = "does_not_fit", Exit.DOES_NOT_FIT
    elif "incomplete" in answers or any("incomplete" in each.batch_search for each in verdicts):
        answer, status = "incomplete", Exit.INCOMPLETE
    else:
        answer, status = "fits", Exit.OK
    data = {"target": options.target, "verdict": answer, **trials.facts()}
    data["cards"] = [dataclasses.asdict(v) | {"dram_excess": v.dram_excess} for v in verdicts]
    return Report(data, wording.lines_of(verdicts), status)


def _cards(names: list[str] | None) -> list[str]:
    real = [card["name"] for card in _C.cards() if card["dram_bytes"] is not None]
    chosen = names or [_C.ttnn_card()["name"]]
    return list(dict.fromkeys(c for name in chosen for c in (real if name == "all" else [name])))


def _check_destination(path: str, cards: list[str]) -> None:
    if len(cards) > 1:
        raise UsageError("--report shows one card; name only that")
    if not path.endswith((".html", ".htm")):
        raise UsageError(f"the name after --report must end in .html, and '{path}' does not")
    folder = os.path.dirname(path) or "."
    if not os.path.isdir(folder):
        raise FileNotFoundError(f'Cannot save "{path}": there is no folder "{folder}"')
