"""Writes a card plan's script and its tensors into a folder: all the files, or none."""

import contextlib
import errno
import os
import pathlib
import tempfile
from collections.abc import Iterator, Sequence

import torch

from tilework import _dry_run
from tilework._card import replay
from tilework._card.plan import CardPlan, Value
from tilework._card.script import FORMAT, SAMPLE_FILE, WEIGHTS_FILE, Script
from tilework._files import save_with_torch

SCRIPT_FILE = "model.py"


def write(
    plan: CardPlan,
    folder: str | os.PathLike[str],
    inputs: Sequence[torch.Tensor] | None = None,
    with_outputs: bool = True,
) -> pathlib.Path:
    """Gives the script's path. Its `main` uses `inputs`, and compares with what they give here."""
    plan.refuse_estimates("written out")
    if inputs is not None and _dry_run.is_on():
        raise RuntimeError("a dry run computes no outputs to save; leave out the sample inputs")
    target = pathlib.Path(folder)
    # The script would take another model's sample for its own.
    for name in SCRIPT_FILE, WEIGHTS_FILE, SAMPLE_FILE:
        if os.path.lexists(target / name):
            reason = "a written-out plan replaces no file; choose another folder, or remove"
            raise FileExistsError(errno.EEXIST, reason, str(target / name))
    script = Script(plan)
    with _new_files(target) as staging:
        tensors = {key: _checked(plan, value) for key, value in script.stored.items()}
        _save(staging / WEIGHTS_FILE, tensors=tensors)
        tensors.clear()
        if inputs is not None:
            outputs = {"outputs": replay.run(plan, inputs)} if with_outputs else {}
            _save(staging / SAMPLE_FILE, inputs=[x.detach().clone() for x in inputs], **outputs)
        (staging / SCRIPT_FILE).write_text(script.text, encoding="utf-8")
    return target / SCRIPT_FILE


def _checked(plan: CardPlan, value: Value) -> torch.Tensor:
    """Upstream's `from_torch` would wrap such integers, and say nothing."""
    tensor = plan.read(value)
    if tensor.dtype is torch.int64 and not torch.equal(tensor.int().long(), tensor):
        raise ValueError(f"the constant '{value.name}' does not fit int32, a card's widest integer")
    return tensor


def _save(path: pathlib.Path, **contents: object) -> None:
    save_with_torch({"format": FORMAT, **contents}, path)


@contextlib.contextmanager
def _new_files(target: pathlib.Path) -> Iterator[pathlib.Path]:
    """A folder whose files move to `target` if the block ends well, the script last."""
    with contextlib.ExitStack() as undo:
        for folder in *reversed(target.parents), target:
            if not folder.is_dir():
                folder.mkdir()
                undo.callback(_remove_if_empty, folder)
        with tempfile.TemporaryDirectory(dir=target, prefix=".tilework-") as staging:
            yield pathlib.Path(staging)
            for name in sorted(os.listdir(staging), key=SCRIPT_FILE.__eq__):
                (target / name).touch(exist_ok=False)  # one may have appeared meanwhile
                undo.callback((target / name).unlink)
                os.replace(os.path.join(staging, name), target / name)
        undo.pop_all()


def _remove_if_empty(folder: pathlib.Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
