"""A PyTorch model on the meta device, where its weights take no memory."""

import argparse
import importlib

import torch

import tilework
from tilework._cli import targets
from tilework._cli.progress import Progress
from tilework._cli.report import UsageError
from tilework._cli.targets.model import Model, prepare_torch


class Weightless:
    """`program` is compiled for `batch`, in the model's own format."""

    def __init__(self, options: argparse.Namespace, kind: str, progress: Progress) -> None:
        self._progress = progress
        # Made-up inputs are made for one item, and only their shapes grow.
        is_real = options.text or options.image or options.audio or options.inputs
        given = argparse.Namespace(**vars(options) | {"batch": options.batch if is_real else None})
        with progress.step(f"Loading {options.target}"):
            loader = importlib.import_module(f"{targets.__name__}.{kind}")
        prepare_torch(options.seed or 0)
        if kind == "hugging_face":
            self._adopt(loader.load(given, progress, on_meta=True), "meta", options.batch)
            return
        if kind == "function":
            try:
                with torch.device("meta"):
                    model = loader.load(given, progress)
                self._adopt(model, "meta", options.batch)
                return
            except (UsageError, FileNotFoundError):
                raise
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                progress.note(f"trying again with weights; without them: {cause}")
        self._adopt(loader.load(given, progress), "cpu", options.batch)

    def compile(self, batch: int, number_format: str | None = None) -> tilework.Program:
        """Each input whose first dimension is that of the first input gets `batch` there."""
        self._model.inputs = [
            torch.empty(
                (batch, *shape[1:]) if shape[:1] == (self._sample_batch,) else shape,
                dtype=dtype,
                device=self._device,
            )
            for shape, dtype in self._samples
        ]
        with self._progress.step(f"Tracing {self._model.title} at batch {batch}"):
            return self._model.compile(targets.FORMATS.get(number_format or ""))

    def _adopt(self, model: Model, device: str, batch: int | None) -> None:
        self._model, self._device = model, device
        self._samples = [(tuple(each.shape), each.dtype) for each in model.inputs]
        sizes = [shape[0] for shape, _ in self._samples if shape]
        self._sample_batch = sizes[0] if sizes else 1
        if batch and not sizes:
            raise UsageError("the model has no input with a dimension for the batch")
        self.batch = batch or self._sample_batch
        self.program = self.compile(self.batch)
