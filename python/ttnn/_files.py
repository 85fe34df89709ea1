"""Writes that never leave half a file."""

import contextlib
import os
import pathlib
from collections.abc import Iterator


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[pathlib.Path]:
    """A name to write a file or a folder under, which becomes `path` if the block ends well."""
    import tempfile

    target = pathlib.Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tilework-") as folder:
        new = pathlib.Path(folder, "new")
        yield new
        if new.is_dir() and target.is_dir():
            target.rename(pathlib.Path(folder, "old"))
        new.replace(target)
