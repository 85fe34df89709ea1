"""FILE.py:FUNCTION, where the function gives a module and its sample inputs."""

import argparse
import importlib.util
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from tilework._cli import arrays
from tilework._cli.progress import Progress
from tilework._cli.report import UsageError
from tilework._cli.targets.model import Model


def load(options: argparse.Namespace, progress: Progress) -> Model:
    file, _, name = options.target.rpartition(":")
    if not file.endswith(".py") or not name:
        raise UsageError(
            f"name the function that gives the model, as in {options.target.rstrip(':')}:build"
        )
    if not Path(file).is_file():
        raise FileNotFoundError(f'The file does not exist: "{file}"')
    with progress.step(f"Calling {name}"):
        result = _call(Path(file).resolve(), name)

    if isinstance(result, torch.nn.Module) and options.inputs:
        result = result, [_guess_sample(path) for path in options.inputs]
    if not (isinstance(result, tuple | list) and len(result) == 2):
        result = result, None
    module, samples = result
    if not isinstance(module, torch.nn.Module) or samples is None:
        raise ValueError(
            f"{options.target} gave a {type(module).__name__}; it must give (module, sample "
            "inputs), or a module alone if the inputs come from .npy files"
        )
    if isinstance(samples, Mapping):
        samples = dict(samples)
    elif not isinstance(samples, tuple | list):
        samples = [samples]
    model = Model(type(module).__name__, module, samples)
    model.read_inputs(options)
    return model


def _guess_sample(path: str) -> torch.Tensor:
    sample = torch.from_numpy(arrays.read(path))
    return sample.float() if sample.dtype == torch.float64 else sample


def _call(path: Path, name: str) -> Any:
    """As `python FILE.py` would run the file, but under another name than `__main__`."""
    module_name = path.stem if path.stem not in sys.modules else f"_tilework_{path.stem}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec and spec.loader
    script = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(script)
        function = getattr(script, name, None)
        if callable(function):
            return function()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path.name}:{lines[-1] if lines else name}"
        raise RuntimeError(f"{place} raised {type(error).__name__}: {error}") from error
    known = [
        key
        for key, value in vars(script).items()
        if callable(value) and getattr(value, "__module__", None) == module_name
    ]
    raise ValueError(f"{path.name} has no function '{name}'; it has: {', '.join(known) or 'none'}")
