"""The tensors that `CompiledModel.backward` returns."""

import torch


class Tensor:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def to_torch(self) -> torch.Tensor:
        return self._tensor
