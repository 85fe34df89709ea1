"""One model on disk, so that every runtime's process gets the very same weights and inputs."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from bench.models import Case

Array = NDArray[np.generic]

# PyTorch's two ONNX exporters spell some ops differently, and either may suit a runtime better.
ONNX_EXPORTERS = ("dynamo", "torchscript")


@dataclass(frozen=True)
class CaseFiles:
    """Methods import torch only if they need it: its threads stay out of the ONNX runtimes."""

    folder: Path

    def write(self, case: "Case", with_onnx: bool) -> None:
        import torch

        model, inputs = case
        with torch.no_grad():
            expected = model(*inputs)
        torch.save(case, self.folder / "model.pt")
        np.savez(self.folder / "inputs.npz", *(tensor.numpy() for tensor in inputs))
        np.save(self.folder / "expected.npy", expected.numpy())
        exported = self.folder / "exported"
        if not with_onnx or exported.exists():
            return
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            for exporter in ONNX_EXPORTERS:
                dynamo = exporter == "dynamo"
                path = self.onnx(exporter)
                torch.onnx.export(model, tuple(inputs), path, dynamo=dynamo, verbose=False)
        exported.touch()

    @property
    def program(self) -> Path:
        """Tilework's worker saves it."""
        return self.folder / "model.twp"

    @property
    def inductor_cache(self) -> Path:
        return self.folder / "inductor"

    def torch_case(self) -> "Case":
        import torch

        case: Case = torch.load(self.folder / "model.pt", weights_only=False)
        return case

    def onnx(self, exporter: str) -> str:
        return str(self.folder / f"{exporter}.onnx")

    def inputs(self) -> list[Array]:
        with np.load(self.folder / "inputs.npz") as arrays:
            return list(arrays.values())

    def expected(self) -> Array:
        array: Array = np.load(self.folder / "expected.npy")
        return array
