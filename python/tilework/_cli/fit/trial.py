"""The process of one trial: runs a script or pytest, and judges what the recorder saw."""

import ast
import atexit
import contextlib
import dataclasses
import json
import os
import runpy
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tilework
from tilework import _C, _dry_run, _trial_marks
from tilework._cli.fit.verdict import Verdict

_NEEDS_VALUES = "--values computes them."
_until_exit = contextlib.ExitStack()


def main(job: dict[str, Any]) -> None:
    process = os.getpid()
    mark = Path(job["answer"]).with_name("work elsewhere")
    os.environ[_trial_marks.VARIABLE] = f"{process}:{mark}"
    os.register_at_fork(after_in_child=_mark_forked_work)
    failures: list[tuple[type[Exception], str]] = []
    _C.log_failures(failures)
    with (
        contextlib.nullcontext() if job["values"] else tilework.dry_run(),
        _dry_run.watch_refusals() as refusals,
        tilework.record() as run,
        _thread_errors() as thread_errors,
    ):
        if job["is_pytest"]:
            from tilework._cli.fit.pytest_run import run_tests

            cut_short = run_tests(job["words"])
        else:
            cut_short = _run_script(job["words"], failures)
    if os.getpid() != process:  # the script forked
        return

    # A passing test may well check that an op refuses what a card would.
    lacking = NotImplementedError if job["is_pytest"] else Exception
    problems = [
        cut_short and f"{cut_short} {_NEEDS_VALUES * bool(refusals)}".rstrip(),
        *thread_errors,
        "It left work to another process, which is not seen." * mark.exists(),
        *(f"It went on after this error: {error}. {_NEEDS_VALUES}" for error in refusals),
        *(
            f"It went on after this error: {text}"
            for kind, text in failures
            if issubclass(kind, lacking) and text.startswith("ttnn.")
        ),
    ]
    refused = next((text for kind, text in failures if kind is tilework.OutOfMemory), "")
    verdict = _judge(job["card"], run, refused, next(filter(None, problems), ""))
    if job["report"]:
        run.save_html(job["report"])
    Path(job["answer"]).write_text(json.dumps(dataclasses.asdict(verdict)))


def _mark_forked_work() -> None:
    """A fork can use its parent's device without opening one."""

    def mark(operation: object, arguments: object, run: Callable[[], object]) -> object:
        _trial_marks.note_work()
        return run()

    if "ttnn" in sys.modules:
        from ttnn import _watching

        _until_exit.enter_context(_watching.intercepted(mark))


def _judge(card: str, run: tilework.Run, refused: str, problem: str) -> Verdict:
    chips = [chip for chip in run.chips if chip.ops]
    calls = [op for chip in chips for op in chip.ops if not op.stands_for]
    doubts = [op for op in calls if "by an estimate" in op.warning]
    if others := sorted({chip.card.name for chip in chips} - {card}):
        return Verdict(card, "incomplete", f"It chose another card itself: {', '.join(others)}.")
    if refused:
        verdict = Verdict(card, "does_not_fit", refused)
    elif doubts:
        verdict = Verdict(card, "does_not_fit", f"{doubts[0].warning} (at {doubts[0].source})")
    elif problem or not chips:
        verdict = Verdict(card, "incomplete", problem or "No op reached a device of its process.")
    else:
        verdict = Verdict(card, "fits")

    if not problem and not refused and chips:
        verdict.dram_peak, verdict.l1_peak = run.dram_peak, run.l1_peak
    if chips and card != "none":
        verdict.dram_size = max(chips, key=lambda chip: chip.dram_peak).card.dram_size
        verdict.l1_size = max(chips, key=lambda chip: chip.l1_peak).card.l1_size
    counts = Counter(
        (op.name, op.source, op.warning) if op.stands_for else (op.name, "", "")
        for chip in chips
        for op in chip.ops
        if op.is_estimate
    )
    verdict.add_estimates(counts)
    return verdict


@contextlib.contextmanager
def _thread_errors() -> Iterator[list[str]]:
    """Also ends the script as the interpreter would: waits for threads and runs exit handlers."""
    errors: list[str] = []

    def note(failure: threading.ExceptHookArgs) -> None:
        errors.append(f"A thread raised {failure.exc_type.__name__}: {failure.exc_value}")
        threading.__excepthook__(failure)

    threading.excepthook = note
    yield errors
    threading._shutdown()  # type: ignore[attr-defined]  # idle pools end only through this
    atexit._run_exitfuncs()
    own = sys.argv[0]
    for thread, frame in sys._current_frames().items():
        lines = [
            line for each, line in traceback.walk_stack(frame) if each.f_code.co_filename == own
        ]
        if lines and thread != threading.get_ident():
            errors.append(f"A daemon thread was still at {own}:{lines[0]} when it ended.")


def _run_script(words: list[str], failures: list[tuple[type[Exception], str]]) -> str:
    """What cut it short, if anything did."""
    path = words[0]
    sys.argv = words
    sys.path[0] = os.path.dirname(os.path.abspath(path))
    source = Path(path).read_bytes()
    try:
        runpy.run_path(path, run_name="__main__")
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == path]
        place = f"{path}:{own[-1].lineno}" if own else path
        if isinstance(error, tilework.OutOfMemory):
            failures.insert(0, (tilework.OutOfMemory, str(error)))
        elif not isinstance(error, SystemExit):
            traceback.print_exc()
        elif error.code not in (None, 0):
            return f"{place} exited with {error.code!r}."
        elif len(own) == 1 and own[0].lineno in _last_lines(ast.parse(source).body):
            return "" if _is_called_exit(frames[-1], path) else f"{place} exited in mid-call."
        else:
            return f"{place} exited before the script's last statement."
        cause = str(error).strip().partition("\n")[0].removesuffix(".")
        return f"{place} raised {type(error).__name__}: {cause}."
    return ""


def _is_called_exit(innermost: traceback.FrameSummary, path: str) -> bool:
    """`sys.exit` has no frame, and the builtin `exit` has one."""
    return innermost.filename == path or "_sitebuiltins" in innermost.filename


def _last_lines(body: list[ast.stmt]) -> set[int]:
    """Those of the statements after which nothing is left to run."""
    match body:
        case []:
            return set()
        case [*_, ast.If(body=first, orelse=second)]:
            return _last_lines(first) | _last_lines(second)
        case [*_, ast.With(body=inner) | ast.Try(body=inner, orelse=[])]:
            return _last_lines(inner)
        case [*_, ast.Expr() | ast.Raise() as last]:
            return set(range(last.lineno, (last.end_lineno or last.lineno) + 1))
    return set()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
