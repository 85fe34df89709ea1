"""Opening meshes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ttnn._mesh_shape import MeshCoordinate, MeshShape
from ttnn._ttnn.multi_device import SystemMeshDescriptor
from ttnn.device import (
    DispatchCoreConfig,
    GetNumAvailableDevices,
    GetNumPCIeDevices,
    MeshDevice,
    close_device,
    open_device,
)
from ttnn.distributed._mapping import ConcatMesh2dToTensor as ConcatMesh2dToTensor
from ttnn.distributed._mapping import ConcatMeshToTensor as ConcatMeshToTensor
from ttnn.distributed._mapping import ReplicateTensorToMesh as ReplicateTensorToMesh
from ttnn.distributed._mapping import ShardTensor2dMesh as ShardTensor2dMesh
from ttnn.distributed._mapping import ShardTensorToMesh as ShardTensorToMesh

get_num_devices = GetNumAvailableDevices
get_num_pcie_devices = GetNumPCIeDevices


def get_device_ids() -> list[int]:
    """The chips on the card."""
    return list(range(get_num_devices()))


def get_pcie_device_ids() -> list[int]:
    """The chips that the host reaches directly."""
    return list(range(get_num_pcie_devices()))


def using_distributed_env() -> bool:
    """Whether several hosts share the mesh, which in Tilework they never do."""
    return False


def open_mesh_device(
    mesh_shape: MeshShape | None = None,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    num_command_queues: int = 1,
    dispatch_core_config: DispatchCoreConfig | None = None,
    offset: MeshCoordinate | None = None,
    physical_device_ids: Sequence[int] = (),
    worker_l1_size: int = 0,
) -> MeshDevice:
    """A mesh of one chip: that at `offset`, or that of `physical_device_ids`, or the first."""
    system = SystemMeshDescriptor()
    shape = system.shape() if mesh_shape is None else mesh_shape
    if not isinstance(shape, MeshShape):
        raise TypeError(f"mesh_shape must be a ttnn.MeshShape, not {type(shape).__name__}")
    if shape.mesh_size() > 1:
        raise NotImplementedError(
            f"ttnn.open_mesh_device: {shape} has several chips, and Tilework has only meshes of "
            "one so far; ask for MeshShape(1, 1)"
        )
    if shape.mesh_size() != 1 or len(physical_device_ids) > 1:
        raise RuntimeError(f"{shape} must have a chip, and one for each of physical_device_ids")
    placed_id = system.get_device_id(offset) if offset else 0
    device = open_device(
        physical_device_ids[0] if physical_device_ids else placed_id,
        l1_small_size=l1_small_size,
        trace_region_size=trace_region_size,
        num_command_queues=num_command_queues,
        dispatch_core_config=dispatch_core_config,
        worker_l1_size=worker_l1_size,
    )
    device.reshape(shape)
    return device


def close_mesh_device(mesh_device: MeshDevice) -> None:
    """Its tensors can no longer be used."""
    close_device(mesh_device)


@contextlib.contextmanager
def create_mesh_device(*args: Any, **options: Any) -> Iterator[MeshDevice]:
    """A mesh that is open within the `with` block. Takes the arguments of `open_mesh_device`."""
    device = open_mesh_device(*args, **options)
    try:
        yield device
    finally:
        close_device(device)
