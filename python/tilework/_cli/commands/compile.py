"""Compile a model, say what it needs of the card, and save it."""

import argparse
import os

from tilework._cli import targets
from tilework._cli.progress import Progress
from tilework._cli.report import Report, UsageError, size_text, table
from tilework._tensors import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE.twp", help="save the program there")
    targets.add_arguments(parser)


def execute(options: argparse.Namespace, progress: Progress) -> Report:
    if options.output is not None:
        _check_destination(options.output)
    subject = targets.open_subject(options, progress)
    memory = subject.program.memory()
    data = subject.facts()
    data["memory"] = memory._asdict()

    def use(peak: int, size: int) -> str:
        return size_text(peak) + f" of {size_text(size)}" * (memory.card != "none")

    rows = [
        (f"{role} {index}", f"{describe((tensor['dtype'], tensor['shape']))}  {tensor['name']}")
        for role in ("input", "output")
        for index, tensor in enumerate(data[f"{role}s"])
    ]
    steps = len(subject.program.card_steps())
    rows += [
        ("host", f"{size_text(memory.host_scratch)} of scratch memory"),
        ("card", f"{memory.card}: {steps} steps, {memory.estimated_steps} of them estimates"),
        ("DRAM peak", use(memory.dram_peak, memory.dram_size)),
        ("L1 peak", use(memory.l1_peak, memory.l1_size)),
    ]
    if options.output is not None:
        with progress.step(f"Saving {options.output}"):
            subject.program.save(options.output)
        data["file"] = {"path": options.output, "bytes": os.path.getsize(options.output)}
        rows.append(("saved", f"{options.output} ({size_text(data['file']['bytes'])})"))
    return Report(data, table(rows))


def _check_destination(path: str) -> None:
    """Before minutes are spent on compiling. The suffix also keeps a slip from costing a source."""
    if not path.endswith(targets.PROGRAM_SUFFIXES):
        raise UsageError(f"the name after -o must end in .twp, and '{path}' does not")
    folder = os.path.dirname(path) or "."
    if not os.path.isdir(folder):
        raise FileNotFoundError(f'Cannot save "{path}": there is no folder "{folder}"')
