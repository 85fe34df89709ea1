"""What a command line names: the options that describe a model, and its compiled program."""

from __future__ import annotations

import argparse
import importlib
import os
from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

import tilework
from tilework import _C
from tilework._cli.arguments import whole_number
from tilework._cli.progress import Progress
from tilework._cli.report import UsageError

if TYPE_CHECKING:
    from tilework._cli.targets.model import Model

PROGRAM_SUFFIXES = (".twp", ".ttnn")
# By the names of forge's DataFormat.
FORMATS = {
    "float32": "Float32",
    "bfloat16": "Float16_b",
    "bfloat8_b": "Bfp8_b",
    "bfloat4_b": "Bfp4_b",
}

_MODELS = "a Hugging Face id, folder or config.json, FILE.pt2, FILE.py:FUNCTION or FILE.twp"
_SIZE = whole_number(1, 2**24)
_HUGGING_FACE_OPTIONS: dict[str, dict[str, Any]] = {
    "--text": {"action": "append", "help": "a real text; repeat it for a batch"},
    "--image": {"action": "append", "metavar": "FILE", "help": "a real image; likewise"},
    "--audio": {"action": "append", "metavar": "FILE.wav", "help": "a real sound; likewise"},
    "--batch": {"type": _SIZE, "metavar": "N", "help": "the size of the batch (default: 1)"},
    "--length": {"type": _SIZE, "metavar": "N", "help": "tokens (default: 32, or the text's)"},
    "--decoder-length": {"type": _SIZE, "metavar": "N", "help": "a decoder's tokens (default: 8)"},
    "--image-size": {"type": _SIZE, "metavar": "N", "help": "pixels a side (default: the model's)"},
    "--model-class": {"metavar": "NAME", "help": "such as AutoModel (default: the config's)"},
    "--revision": {"metavar": "NAME", "help": "a branch, a tag or a commit on the Hub"},
    "--random-weights": {"action": "store_const", "const": True, "help": "read only the config"},
}


class Subject(NamedTuple):
    """A program with inputs for it, and the model behind it unless it came from a file alone."""

    target: str
    program: tilework.Program
    inputs: list[Any]
    model: Model | None

    def output_names(self) -> list[str]:
        names = self.model.output_names if self.model else []
        count = len(self.program.outputs())
        return names if len(names) == count else [""] * count

    def facts(self) -> dict[str, Any]:
        outputs = zip(self.output_names(), self.program.outputs(), strict=True)
        return {
            "target": self.target,
            "card": self.program.memory().card,
            "inputs": [each._asdict() for each in self.program.inputs()],
            "outputs": [each._replace(name=name)._asdict() for name, each in outputs],
        }


def add_arguments(
    parser: argparse.ArgumentParser,
    target: str = _MODELS,
    card: dict[str, Any] | None = None,
) -> None:
    """A command may give its own help for the target, and its own details of --card."""
    parser.add_argument("target", metavar="MODEL", help=target)
    parser.add_argument(
        "inputs", metavar="INPUT.npy", nargs="*", default=[], help="in place of the sample inputs"
    )
    parser.add_argument("--cast", action="store_true", help="convert input files of another dtype")
    one_card: dict[str, Any] = {
        "choices": [each["name"] for each in _C.cards()],
        "help": "the card that the model must fit (default: TILEWORK_CARD, or n150)",
    }
    parser.add_argument("--card", **(card or one_card))
    parser.add_argument(
        "--format", choices=FORMATS, help="the number format (default: the model's)"
    )
    parser.add_argument(
        "--threads", metavar="N", type=whole_number(1, 256), help="(default: the usable cores)"
    )
    parser.add_argument(
        "--seed",
        metavar="N",
        type=whole_number(0, 2**63),
        help="for random weights and inputs (default: 0)",
    )
    group = parser.add_argument_group("Hugging Face models")
    for flag, details in _HUGGING_FACE_OPTIONS.items():
        group.add_argument(flag, **details)


def is_program_file(target: str) -> bool:
    return kind_of(target) == "saved"


def open_subject(
    options: argparse.Namespace, progress: Progress, saved_as: str | None = None
) -> Subject:
    """Compiles the target, unless its program is in the file `saved_as`."""
    kind = kind_of(options.target)
    refuse_foreign_options(options, kind)
    if options.card:
        os.environ["TILEWORK_CARD"] = options.card
    _C.ttnn_card()  # refuses a mistyped TILEWORK_CARD now
    tilework.configure(threads=options.threads)
    # Each kind imports what it needs, which takes seconds.
    with progress.step(f"Loading {options.target}"):
        loader = importlib.import_module(f"{__name__}.{kind}")
    if kind == "saved":
        loaded, inputs = loader.load(options)
        return Subject(options.target, loaded, inputs, None)

    from tilework._cli.targets import model as models

    saved = tilework.load(saved_as) if saved_as is not None else None
    models.prepare_torch(options.seed or 0)
    model: Model = loader.load(options, progress)
    if saved is None:
        with progress.step(f"Compiling {model.title}"):
            program = model.compile(FORMATS.get(options.format))
    return Subject(options.target, saved or program, model.inputs, model)


def kind_of(target: str) -> str:
    """The name of the module that loads it."""
    if os.path.isdir(target) or (target.endswith(".json") and os.path.isfile(target)):
        return "hugging_face"
    if target.endswith(".py") or target.rpartition(":")[0].endswith(".py"):
        return "function"
    if target.endswith(".pt2"):
        return "exported"
    if target.endswith(PROGRAM_SUFFIXES):
        return "saved"
    if os.path.exists(target) or target.startswith((".", "/", "~")) or not target:
        fault = "is none of these" if os.path.exists(target) else "does not exist"
        raise ValueError(f'a model is {_MODELS}; "{target}" {fault}')
    return "hugging_face"


def refuse_foreign_options(
    options: argparse.Namespace, kind: str, beside: Container[str] = ()
) -> None:
    flags = [] if kind == "hugging_face" else [f for f in _HUGGING_FACE_OPTIONS if f not in beside]
    for flag in flags + ["--format", "--seed"] * (kind in ("saved", "script")):
        if getattr(options, flag[2:].replace("-", "_")) is not None:
            scope = "Hugging Face models" if flag in flags else "a model that is yet to be compiled"
            raise UsageError(f"{flag} applies only to {scope}")
