"""FILE.twp, which needs no PyTorch."""

import argparse

import tilework
from tilework._cli import arrays
from tilework._cli.report import UsageError
from tilework._tensors import describe


def load(options: argparse.Namespace) -> tuple[tilework.Program, list[arrays.Array]]:
    program = tilework.load(options.target)
    wanted = program.inputs()
    if not options.inputs:
        return program, [arrays.made_up((each.dtype, each.shape)) for each in wanted]
    if len(options.inputs) != len(wanted):
        listed = ", ".join(f"{each.name} ({describe(each[1:])})" for each in wanted)
        raise UsageError(f"the program takes {len(wanted)} input files: {listed}")
    inputs = []
    for path, each in zip(options.inputs, wanted, strict=True):
        inputs.append(arrays.as_dtype(arrays.read(path), each.dtype, options.cast, path))
        if inputs[-1].shape != each.shape:
            raise ValueError(
                f'"{path}" has the shape {list(inputs[-1].shape)}, but the program takes '
                f"{describe(each[1:])} as {each.name}"
            )
    return program, inputs
