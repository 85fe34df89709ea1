"""Run a model once, and show or save its outputs."""

import argparse
from pathlib import Path

from tilework._cli import targets
from tilework._cli.progress import Progress
from tilework._cli.report import Report, UsageError, table
from tilework._tensors import describe

_VALUES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", type=Path, help="write output0.npy and so on there"
    )
    targets.add_arguments(parser)


def execute(options: argparse.Namespace, progress: Progress) -> Report:
    from tilework._cli import arrays

    subject = targets.open_subject(options, progress)
    if subject.model is None and subject.inputs and not options.inputs:
        wanted = (f"{each.name} ({describe(each[1:])})" for each in subject.program.inputs())
        raise UsageError(f"name a .npy file for each input: {', '.join(wanted)}")
    with progress.step("Running"):
        outputs = [arrays.of(output) for output in subject.program(*subject.inputs)]

    data, rows = subject.facts(), []
    if options.output is not None:
        options.output.mkdir(parents=True, exist_ok=True)
    for index, (facts, output) in enumerate(zip(data["outputs"], outputs, strict=True)):
        facts["first_values"] = output.flat[:_VALUES_SHOWN].tolist()
        shown = [f"{x:.5g}" if isinstance(x, float) else str(x) for x in facts["first_values"]]
        if options.output is not None:
            facts["file"] = str(options.output / f"output{index}.npy")
            arrays.write(Path(facts["file"]), output)
        rows.append(
            (
                facts.get("file", f"output {index}"),
                describe((facts["dtype"], facts["shape"])),
                facts["name"],
                " ".join(shown + ["..."] * (output.size > _VALUES_SHOWN)),
            )
        )
    lines = table(rows)
    if subject.model is not None and subject.model.predict is not None:
        named = dict(zip(subject.output_names(), outputs, strict=True))
        data["predictions"] = [guess._asdict() for guess in subject.model.predict(named)]
        lines += [f"{guess['probability']:7.1%}  {guess['label']}" for guess in data["predictions"]]
    return Report(data, lines)
