"""Writes that never leave half a file."""

import contextlib
import errno
import os
import pathlib
from collections.abc import Iterator


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[pathlib.Path]:
    """A name to write a file or a folder under, which becomes `path` if the block ends well."""
    import tempfile

    target = pathlib.Path(path)
    # A rename would put a file in the place of a device or a pipe.
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise FileExistsError(errno.EEXIST, "It is there and is not a file", str(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tilework-") as folder:
        new, old = pathlib.Path(folder, "new"), pathlib.Path(folder, "old")
        yield new
        try:
            if not new.is_dir():
                _settle(new, target)
            elif target.is_dir():
                target.rename(old)
            new.replace(target)
        except BaseException:
            if old.exists() and not target.exists():
                old.rename(target)
            raise


def save_with_torch(contents: object, path: pathlib.Path) -> None:
    """`torch.save` hides a full disk behind an error about positions in its archive."""
    import torch

    with path.open("wb") as file:
        try:
            torch.save(contents, file)
        except RuntimeError as error:
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def _settle(new: pathlib.Path, target: pathlib.Path) -> None:
    """Puts a file on the disk, with the permissions of the one that it will replace."""
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    with open(new, "rb") as file:
        os.fsync(file.fileno())
    if target.exists():
        new.chmod(target.stat().st_mode & 0o777)
