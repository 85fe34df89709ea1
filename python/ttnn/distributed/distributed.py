"""Opening meshes."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from ttnn import _fabric, _ranks
from ttnn._mesh_shape import MeshCoordinate, MeshCoordinateRange, MeshShape
from ttnn._ranks import using_distributed_env as using_distributed_env
from ttnn._ttnn.multi_device import SystemMeshDescriptor
from ttnn.device import (
    DispatchCoreConfig,
    GetNumAvailableDevices,
    GetNumPCIeDevices,
    MeshDevice,
    _check_device_id,
    _dispatch_options,
    close_device,
)
from ttnn.distributed._mapping import ConcatMesh2dToTensor as ConcatMesh2dToTensor
from ttnn.distributed._mapping import ConcatMeshToTensor as ConcatMeshToTensor
from ttnn.distributed._mapping import ReplicateTensorToMesh as ReplicateTensorToMesh
from ttnn.distributed._mapping import ShardTensor2dMesh as ShardTensor2dMesh
from ttnn.distributed._mapping import ShardTensorToMesh as ShardTensorToMesh

_MOST_CHIPS = 2048  # the C library refuses more

get_num_devices = GetNumAvailableDevices
get_num_pcie_devices = GetNumPCIeDevices


def get_device_ids() -> list[int]:
    """The chips on the card."""
    return list(range(get_num_devices()))


def get_pcie_device_ids() -> list[int]:
    """The chips that the host reaches directly."""
    return list(range(get_num_pcie_devices()))


def _device_ids(
    shape: MeshShape, offset: MeshCoordinate | None, chosen: Sequence[int]
) -> list[int]:
    count, system = shape.mesh_size(), SystemMeshDescriptor()
    if chosen:
        if len(chosen) != count or len(set(chosen)) != count:
            raise RuntimeError(f"{shape} must have one chip for each of physical_device_ids")
        for device_id in chosen:
            _check_device_id(device_id)
        return list(chosen)
    whole, first = system.shape(), offset or MeshCoordinate(0, 0)
    start = system.get_device_id(first)
    room = [size - place for size, place in zip(whole, first, strict=True)]
    if len(shape) == len(room) and count and all(map(operator.le, shape, room)):
        places = (map(operator.add, first, step) for step in MeshCoordinateRange(shape))
        return [system.get_device_id(MeshCoordinate(place)) for place in places]
    # A line winds through the card, and a box may lie on its side.
    fits = count in shape or (len(shape) == 2 and all(map(operator.le, shape[::-1], room)))
    if count <= whole.mesh_size() and not (fits and start + count <= whole.mesh_size()):
        raise RuntimeError(f"Requested mesh {shape} at {first} does not fit the card's {whole}")
    return list(range(start, start + min(count, _MOST_CHIPS)))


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
    """A mesh of the card's chips, by default of all. Under mpirun the ranks share its chips."""
    shape = SystemMeshDescriptor().shape() if mesh_shape is None else mesh_shape
    if not isinstance(shape, MeshShape):
        raise TypeError(f"mesh_shape must be a ttnn.MeshShape, not {type(shape).__name__}")
    ids = _device_ids(shape, offset, physical_device_ids)
    sizes = l1_small_size, trace_region_size, worker_l1_size
    options = *sizes, *_dispatch_options(dispatch_core_config, num_command_queues)
    if len(ids) == 1:
        device = MeshDevice(*options)
    else:
        _ranks.join()
        device = MeshDevice(*options, None, shape, _fabric.is_enabled())
    device._options, device._ids, device._shape = (*options, device._info()["card"]), ids, shape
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
