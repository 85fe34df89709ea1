"""Check a compiled model's outputs against PyTorch's, by error bounds."""

import argparse

from tilework._cli import arguments, targets
from tilework._cli.progress import Progress
from tilework._cli.report import Exit, Report, UsageError, table
from tilework._tensors import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--program", metavar="FILE.twp", help="check this saved program instead of compiling"
    )
    add_tolerance(parser)
    targets.add_arguments(parser)


def add_tolerance(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        metavar="SHARE",
        type=arguments.amount,
        help="the error allowed, as a share of an output's largest value "
        "(default: 0.001 for float32, and more for coarser formats)",
    )


def execute(options: argparse.Namespace, progress: Progress) -> Report:
    if targets.is_program_file(options.target):
        raise UsageError(
            "a saved program holds no PyTorch model to compare with; "
            f"use `tilework verify MODEL --program {options.target}`"
        )
    subject = targets.open_subject(options, progress, saved_as=options.program)
    return check(subject, options, progress)


def check(subject: targets.Subject, options: argparse.Namespace, progress: Progress) -> Report:
    from tilework._cli import comparison

    assert subject.model is not None
    tolerance = options.tolerance
    if tolerance is None:
        tolerance = comparison.default_tolerance(subject.model, options.format)
    with progress.step("Comparing with PyTorch"):
        verdicts = comparison.compare(subject, subject.model, tolerance)

    lines = table(
        (
            "FAIL" if verdict.problem else "ok",
            f"output {index}",
            describe((verdict.dtype, verdict.shape)),
            verdict.name,
            f"error {verdict.error:.2g}",
            verdict.problem or "",
        )
        for index, verdict in enumerate(verdicts)
    )
    matches = not any(verdict.problem for verdict in verdicts)
    lines.append(
        f"The outputs {'match' if matches else 'differ from'} PyTorch's; "
        f"{tolerance:g} of the largest value is allowed."
    )
    data = subject.facts() | {"tolerance": tolerance, "outputs": [v._asdict() for v in verdicts]}
    return Report(data, lines, Exit.OK if matches else Exit.MISMATCH)
