"""Tensors that are handed out again and again, since new memory costs a fault for each page."""

import torch

from tilework import _tensors


class RecycledTensors:
    """Memory is written again only once its last holder has let it go."""

    def __init__(self, types: list[_tensors.Type]) -> None:
        self._types = types
        self._kept: list[_Kept | None] = [None] * len(types)

    def take(self) -> tuple[list[torch.Tensor], list[_tensors.Array]]:
        tensors, arrays = [], []
        for index, kept in enumerate(self._kept):
            if kept is None or not kept.is_free():
                kept = self._kept[index] = _Kept(self._types[index])
            tensors.append(kept.tensor.detach())
            arrays.append(kept.array)
        return tensors, arrays


class _Kept:
    def __init__(self, tensor_type: _tensors.Type) -> None:
        with torch.inference_mode(False):
            self.tensor = _tensors.empty(tensor_type)
        self.array = _tensors.array_of(self.tensor)
        self._storage = self.tensor.untyped_storage()._cdata
        self._own_uses = torch._C._storage_Use_Count(self._storage)

    def is_free(self) -> bool:
        # A storage that has moved may be in shared memory, where another process holds it.
        is_unused = torch._C._storage_Use_Count(self._storage) == self._own_uses
        return is_unused and self.tensor.data_ptr() == self.array[0]
