"""Picks the subcommand, and turns what it gives or raises into output and an exit status."""

import argparse
import contextlib
import json
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

import tilework
from tilework._cli.commands import bench, cards, compile, fit, run, verify
from tilework._cli.progress import Progress
from tilework._cli.report import Exit, Report, UsageError, printable

_COMMANDS = {
    "compile": compile,
    "run": run,
    "verify": verify,
    "bench": bench,
    "fit": fit,
    "cards": cards,
}
_JSON_VERSION = 1
_EXITS = (
    "exit status: 0 success, 1 an error, 2 a wrong command line, 3 the model does not fit the "
    "card, 4 its results differ from PyTorch's, 5 a trial of `fit` was cut short"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n`{self.prog} --help` says more.")


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    words, passed = _split(words)
    try:
        name, options = _parse(words)
        options.passed = passed
        progress = Progress(quiet=options.quiet)
        with _stdout_to_stderr(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: progress.note(f"warning: {message}")
            report = _COMMANDS[name].execute(options, progress)
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in words:
            traceback.print_exc()
        report = _failure(error)
    try:
        _show(report, as_json="--json" in words)
    except BrokenPipeError:  # as under `| head`; Python would complain again at its exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(report.status)


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """What follows `--` in `tilework fit` belongs to the script."""
    name = next((word for word in words if not word.startswith("-")), "")
    end = words.index("--") if name == "fit" and "--" in words else len(words)
    return words[:end], words[end + 1 :]


def _parse(words: list[str]) -> tuple[str, argparse.Namespace]:
    top = _Parser(
        prog="tilework",
        description="Compile PyTorch models for Tenstorrent cards, and run them on this CPU.",
        epilog=_EXITS,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"tilework {tilework.__version__}")
    choices = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        about = module.__doc__
        parser = choices.add_parser(
            name, help=about, description=about, epilog=_EXITS, allow_abbrev=False
        )
        module.add_arguments(parser)
        output = parser.add_argument_group("output")
        output.add_argument("--json", action="store_true", help="print one JSON object")
        output.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        output.add_argument("--debug", action="store_true", help="show an error's backtrace")
    # argparse cannot mix options among the files if it chooses the subcommand itself.
    name = next((word for word in words if not word.startswith("-")), "")
    if name not in _COMMANDS or words[0] in ("-h", "--help", "--version"):
        top.parse_args(words)
    words = words.copy()
    words.remove(name)
    return name, choices.choices[name].parse_intermixed_args(words)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """What a model or a library prints must not get among our results."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _failure(error: BaseException) -> Report:
    kinds = [
        (UsageError, "usage", Exit.USAGE),
        (tilework.OutOfMemory, "does_not_fit", Exit.DOES_NOT_FIT),
        (NotImplementedError, "unsupported", Exit.ERROR),
        (KeyboardInterrupt, "interrupted", Exit.INTERRUPTED),
        (BaseException, "error", Exit.ERROR),
    ]
    kind, status = next(row[1:] for row in kinds if isinstance(error, row[0]))
    text = str(error).strip()
    if kind == "error" and not (text and isinstance(error, OSError | ValueError | RuntimeError)):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    message = "\n".join([text or kind, *getattr(error, "__notes__", [])])
    return Report({"error": {"kind": kind, "message": message}}, [], status)


def _show(report: Report, as_json: bool) -> None:
    if "error" in report.data:
        print(f"tilework: {printable(report.data['error']['message'])}", file=sys.stderr)
    if as_json:
        whole = {"version": _JSON_VERSION, "ok": report.status == Exit.OK, **report.data}
        # JSON has no NaN or infinity, so they become null.
        print(json.dumps(json.loads(json.dumps(whole), parse_constant=lambda _: None), indent=2))
    elif report.lines:
        print(printable("\n".join(report.lines)))
    sys.stdout.flush()
