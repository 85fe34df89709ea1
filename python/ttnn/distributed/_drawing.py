"""Meshes and their tensors as tables of text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ttnn._mesh_shape import MeshCoordinateRange, MeshShape
from ttnn._ttnn.multi_device import SystemMeshDescriptor
from ttnn.device import MeshDevice
from ttnn.distributed._mapping import get_device_tensors

if TYPE_CHECKING:
    from ttnn._tensor import Tensor


def _print_table(title: str, shape: MeshShape, notes: Sequence[str]) -> None:
    places = map(tuple, MeshCoordinateRange(shape))
    cells = [f"{place} {note}" for place, note in zip(places, notes, strict=True)]
    width, columns = max(map(len, cells)), shape[-1]
    print(title)
    for first in range(0, len(cells), columns):
        print(" | ".join(cell.ljust(width) for cell in cells[first : first + columns]).rstrip())


def visualize_mesh_device(mesh_device: MeshDevice) -> None:
    """Prints the place, the number and the rank of each chip."""
    chips = zip(mesh_device.get_device_ids(), mesh_device._ranks(), strict=True)
    notes = [f"chip {chip} on rank {rank}" for chip, rank in chips]
    _print_table(str(mesh_device.shape), mesh_device.shape, notes)


def visualize_system_mesh() -> None:
    """Prints the chips of the card."""
    shape = SystemMeshDescriptor().shape()
    _print_table(str(shape), shape, [f"chip {chip}" for chip in range(shape.mesh_size())])


def visualize_tensor(tensor: Tensor) -> None:
    """Prints the format of each shard."""
    shards = get_device_tensors(tensor)
    device = tensor.device()
    fills_mesh = device and device.get_num_devices() == len(shards)
    shape = device.shape if device and fills_mesh else MeshShape(1, len(shards))
    notes = [str(list(shard.shape)) for shard in shards]
    _print_table(f"{tensor.dtype} {tensor.layout} {tensor.storage_type()}", shape, notes)
