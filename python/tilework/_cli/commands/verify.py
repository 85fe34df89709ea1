"""Check a compiled model's outputs against PyTorch's, by error bounds."""

import argparse

from tilework._card.plan import FIDELITIES
from tilework._cli import arguments, targets
from tilework._cli.progress import Progress
from tilework._cli.report import Exit, Report, UsageError, table
from tilework._tensors import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--program", metavar="FILE.twp", help="check this saved program instead of compiling"
    )
    parser.add_argument(
        "--card-plan",
        nargs="?",
        const="HiFi4",
        choices=FIDELITIES,
        metavar="FIDELITY",
        help="check what the card plan computes, in the card's formats (default: HiFi4)",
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
    if options.program is not None and options.format is not None:
        raise UsageError("--format does not apply to --program, whose file holds its format")
    subject = targets.open_subject(options, progress, saved_as=options.program)
    return check(subject, options, progress, options.card_plan)


def check(
    subject: targets.Subject,
    options: argparse.Namespace,
    progress: Progress,
    fidelity: str | None = None,
) -> Report:
    """With a fidelity, it checks the card plan."""
    from tilework._cli import comparison

    assert subject.model is not None
    tolerance = options.tolerance
    if tolerance is None:
        number_format = subject.program.data_format()
        tolerance = comparison.default_tolerance(subject.model, number_format, fidelity)
    with progress.step("Comparing with PyTorch"):
        verdicts = comparison.compare(subject, subject.model, tolerance, fidelity)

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
    if not matches:
        with progress.step("Comparing op by op"):
            origin = comparison.locate(subject, subject.model, tolerance, fidelity)
        data["precision"] = origin
        lines += origin.splitlines()
    return Report(data, lines, Exit.OK if matches else Exit.MISMATCH)
