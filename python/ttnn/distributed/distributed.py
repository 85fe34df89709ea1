"""Opening meshes."""

from typing import Any

from ttnn._mesh_shape import MeshShape
from ttnn.device import (
    GetNumAvailableDevices,
    GetNumPCIeDevices,
    MeshDevice,
    close_device,
    open_device,
)


def get_num_devices() -> int:
    """The number of chips on the card."""
    return GetNumAvailableDevices()


def get_device_ids() -> list[int]:
    """The chips on the card."""
    return list(range(GetNumAvailableDevices()))


def get_pcie_device_ids() -> list[int]:
    """The chips that the host reaches directly."""
    return list(range(GetNumPCIeDevices()))


def using_distributed_env() -> bool:
    """Whether several hosts share the mesh, which in Tilework they never do."""
    return False


def open_mesh_device(mesh_shape: MeshShape, **options: Any) -> MeshDevice:
    """A mesh of one chip."""
    if mesh_shape.mesh_size() != 1:
        raise NotImplementedError(f"{mesh_shape}: meshes of several chips are not in Tilework yet")
    return open_device(**options)


close_mesh_device = close_device
