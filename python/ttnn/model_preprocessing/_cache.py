"""Trees of parameters on disk: a folder with `index.json` and a numbered file for each tensor."""

from __future__ import annotations

import itertools
import json
import pickle
import subprocess
import urllib.parse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import ttnn
from tilework import _dry_run
from tilework._files import replacing, save_with_torch
from ttnn.model_preprocessing._parameters import ParameterDict, ParameterList

_FORMAT = 1


def git_hash() -> str:
    """The commit of the working directory, which is the default version of a cache."""
    command = ["git", "rev-parse", "--short", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, check=True, text=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError("Couldn't get git hash; give the model a version=") from error


def _has_values(item: object) -> bool:
    if isinstance(item, ParameterDict | ParameterList):
        return all(map(_has_values, item.values() if isinstance(item, ParameterDict) else item))
    return not (item._is_dry() if isinstance(item, ttnn.Tensor) else _dry_run.is_result(item))


def _write(item: object, folder: Path, numbers: Iterator[int]) -> dict[str, Any]:
    if isinstance(item, ParameterDict):
        return {"dict": [[key, _write(child, folder, numbers)] for key, child in item.items()]}
    if isinstance(item, ParameterList):
        return {"list": [_write(child, folder, numbers) for child in item]}
    number = next(numbers)
    if isinstance(item, ttnn.Tensor):
        ttnn.dump_tensor(folder / f"{number}.tensorbin", item)
        return {"ttnn": number}
    if isinstance(item, torch.Tensor):
        save_with_torch(item, folder / f"{number}.pt")
        return {"torch": number}
    raise RuntimeError(f"Unsupported type: the model cache holds only tensors, not {type(item)}")


def _read(entry: object, folder: Path) -> Any:
    match entry:
        case {"dict": list(items)}:
            return ParameterDict((key, _read(child, folder)) for key, child in items)
        case {"list": list(items)}:
            return ParameterList(_read(child, folder) for child in items)
        case {"ttnn": int(number)}:
            return ttnn.load_tensor(folder / f"{number}.tensorbin")
        case {"torch": int(number)}:
            return torch.load(folder / f"{number}.pt", weights_only=True)
    raise ValueError("its index has an entry of an unknown kind")


def _load(folder: Path, version: str) -> Any:
    """None if the cache is of another version of the model."""
    index = json.loads((folder / "index.json").read_text())
    if index["format"] != _FORMAT:
        raise ValueError(f"it has format {index['format']}, and this release reads {_FORMAT}")
    return _read(index["tree"], folder) if index["version"] == version else None


def cached(model_name: str, version: str | None, make: Callable[[], Any]) -> Any:
    """The tree in the cache, or else that of `make`, which replaces one of another version."""
    version = git_hash() if version is None else version
    # Upstream's caches, which have another layout, may share the parent folder.
    name = urllib.parse.quote(model_name, safe="")
    folder = ttnn.CONFIG.model_cache_path / f"tilework-{name}"
    try:
        tree = _load(folder, version) if folder.exists() else None
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        EOFError,
        pickle.PickleError,
    ) as error:
        warnings.warn(f"the model cache {folder} is not used or changed: {error}", stacklevel=3)
        return make()
    if tree is None:
        tree = make()
        if _dry_run.is_on() or not _has_values(tree):
            return tree
        with replacing(folder) as new:
            new.mkdir()
            entry = _write(tree, new, itertools.count())
            index = {"format": _FORMAT, "version": version, "tree": entry}
            (new / "index.json").write_text(json.dumps(index))
    return tree
