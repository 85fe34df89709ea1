"""Meshes of one chip."""

from ttnn._fabric import FabricConfig, FabricReliabilityMode, FabricTensixConfig, set_fabric_config
from ttnn._mesh_shape import MeshCoordinate, MeshCoordinateRange, MeshShape
from ttnn.distributed.distributed import (
    close_mesh_device,
    get_device_ids,
    get_num_devices,
    get_pcie_device_ids,
    open_mesh_device,
    using_distributed_env,
)

__all__ = [
    "FabricConfig",
    "FabricReliabilityMode",
    "FabricTensixConfig",
    "MeshCoordinate",
    "MeshCoordinateRange",
    "MeshShape",
    "close_mesh_device",
    "get_device_ids",
    "get_num_devices",
    "get_pcie_device_ids",
    "open_mesh_device",
    "set_fabric_config",
    "using_distributed_env",
]
