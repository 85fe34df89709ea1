"""Opening and closing devices. TILEWORK_CARD says which card they stand for."""

from __future__ import annotations

import array
import contextlib
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tilework import _C, _trial_marks
from ttnn import _ranks
from ttnn._dispatch import DispatchCoreAxis as DispatchCoreAxis
from ttnn._dispatch import DispatchCoreConfig as DispatchCoreConfig
from ttnn._dispatch import DispatchCoreType as DispatchCoreType
from ttnn._dispatch import get_default_dispatch_core_axis as get_default_dispatch_core_axis
from ttnn._dispatch import get_default_dispatch_core_type as get_default_dispatch_core_type
from ttnn._memory_reports import DisableMemoryReports as DisableMemoryReports
from ttnn._memory_reports import EnableMemoryReports as EnableMemoryReports
from ttnn._memory_view import dump_device_memory_state, get_memory_view
from ttnn._mesh_shape import MeshCoordinate, MeshCoordinateRange, MeshShape
from ttnn._sub_devices import SubDevice, SubDeviceId, SubDeviceManagerId, _PartitionedDevice
from ttnn.types import Arch as Arch
from ttnn.types import CoreCoord, CoreGrid

__all__ = [
    "CloseDevice",
    "CloseDevices",
    "CreateDevice",
    "CreateDevices",
    "Device",
    "DispatchCoreAxis",
    "DispatchCoreConfig",
    "DispatchCoreType",
    "GetDefaultDevice",
    "GetNumAvailableDevices",
    "GetNumPCIeDevices",
    "GetPCIeDeviceID",
    "MeshDevice",
    "ReadDeviceProfiler",
    "SetDefaultDevice",
    "SubDevice",
    "SubDeviceId",
    "SubDeviceManagerId",
    "close_device",
    "dump_device_memory_state",
    "get_arch_name",
    "get_max_worker_l1_unreserved_size",
    "get_memory_view",
    "manage_device",
    "open_device",
    "synchronize_device",
]

DEFAULT_L1_SMALL_SIZE = 0
DEFAULT_TRACE_REGION_SIZE = 0
DEFAULT_WORKER_L1_SIZE = 0


class MeshDevice(_PartitionedDevice):
    """A mesh of chips, each with a ledger of its memory; `open_device` gives one of one chip."""

    def __init__(self, *options: Any) -> None:
        super().__init__()
        _trial_marks.note_work()
        self._options = options
        self._ids = [0]
        self._shape = MeshShape(1, 1)
        self._submeshes: list[MeshDevice] = []
        _open_devices[self._key()] = self

    def id(self) -> int:
        """The number of the first chip."""
        return self._ids[0]

    def get_device_ids(self) -> list[int]:
        """The numbers of the mesh's chips, row by row."""
        return list(self._ids)

    def get_num_devices(self) -> int:
        """The number of chips in the mesh."""
        return len(self._ids)

    def get_device_id(self, coord: MeshCoordinate) -> int:
        """The number of the chip at this place of the mesh."""
        return self._ids[self._shape._index_of(coord)]

    def is_local(self, coord: MeshCoordinate) -> bool:
        """Whether this rank holds the chip at this place of the mesh."""
        return (
            not self._is_mesh() or self._ranks()[self._shape._index_of(coord)] == _ranks.join()[0]
        )

    def reshape(self, new_shape: MeshShape) -> None:
        """Arranges the same chips along other axes."""
        self._check_holds(new_shape)
        if self._is_mesh():
            self._reshape(new_shape)
        self._shape = new_shape

    def create_submesh(
        self, submesh_shape: MeshShape, offset: MeshCoordinate | None = None
    ) -> MeshDevice:
        """A mesh of some of the chips. As on a card, it has an allocator of its own."""
        self._check_holds(submesh_shape)
        first = offset or MeshCoordinate([0] * self._shape.dims())
        is_one_chip = submesh_shape.mesh_size() == 1 and len(set(self._ranks())) == 1
        if is_one_chip and self.is_local(first):
            ids = [self.get_device_id(first)]
            submesh = MeshDevice(*self._options)
        else:
            submesh = self._submesh(submesh_shape, first)
            MeshDevice.__init__(submesh, *self._options)
            places = (map(operator.add, first, step) for step in MeshCoordinateRange(submesh_shape))
            ids = [self.get_device_id(MeshCoordinate(place)) for place in places]
        submesh._ids, submesh._shape = ids, submesh_shape
        self._submeshes.append(submesh)
        return submesh

    def create_submeshes(self, submesh_shape: MeshShape) -> list[MeshDevice]:
        """Cuts the whole mesh into equal ones."""
        self._check_holds(submesh_shape)
        if (
            len(submesh_shape) != len(self._shape)
            or not submesh_shape.mesh_size()
            or any(map(operator.mod, self._shape, submesh_shape))
        ):
            raise RuntimeError(f"Shape {self._shape} is not divisible by submesh {submesh_shape}")
        steps = MeshCoordinateRange(MeshShape(map(operator.floordiv, self._shape, submesh_shape)))
        offsets = (MeshCoordinate(map(operator.mul, step, submesh_shape)) for step in steps)
        return [self.create_submesh(submesh_shape, offset) for offset in offsets]

    def get_submeshes(self) -> list[MeshDevice]:
        """The meshes that were cut from this one."""
        return list(self._submeshes)

    def _check_holds(self, shape: MeshShape) -> None:
        if not isinstance(shape, MeshShape):
            raise TypeError(f"expected a ttnn.MeshShape, not {type(shape).__name__}")
        if shape.mesh_size() != 1 and not self._is_mesh():
            raise RuntimeError(f"{shape} does not fit the one chip of {self._shape}")

    @property
    def shape(self) -> MeshShape:
        """The chips along each axis."""
        return self._shape

    def arch(self) -> Arch:
        """The chip's generation."""
        return Arch[self._info()["arch"].upper()]

    def compute_with_storage_grid_size(self) -> CoreCoord:
        """The columns and rows of the cores that compute."""
        return CoreCoord(*self._info()["grid"])

    def worker_core_from_logical_core(self, logical_core: CoreCoord) -> CoreCoord:
        """The coordinates by which kernels name a core on the NoC."""
        return CoreCoord(*_C.ttnn_call("tensor.noc_coordinates", (self, logical_core), {}))

    def dram_grid_size(self) -> CoreCoord:
        """The DRAM banks, as one row."""
        return CoreCoord(self._info()["dram_banks"], 1)

    @property
    def core_grid(self) -> CoreGrid:
        """The cores that compute."""
        x, y = self._info()["grid"]
        return CoreGrid(x=x, y=y)

    def sfpu_eps(self) -> float:
        """The vector unit's machine epsilon, as upstream rounds it."""
        return array.array("f", [1.19209e-7])[0]

    def num_program_cache_entries(self) -> int:
        """How many programs a card would have compiled and kept."""
        return self._program_count()

    def enable_program_cache(self) -> None:
        """Counts programs again. A new device does so already."""
        self._keep_programs(True)

    def set_program_cache_misses_allowed(self, allowed: bool) -> None:
        """With False, an op that needs a program not yet in the cache is an error."""
        self._allow_new_programs(bool(allowed))

    def clear_program_cache(self) -> None:
        """Forgets the programs so far."""
        self._clear_programs()

    def disable_and_clear_program_cache(self) -> None:
        """Forgets the programs so far, and counts no more."""
        self._keep_programs(False)
        self._clear_programs()

    def __repr__(self) -> str:
        name = "x".join(map(str, self._shape)) if self._is_mesh() else self.id()
        return f"<ttnn.MeshDevice {name}: a model of the {self._info()['card']}>"


Device = MeshDevice

_open_devices: dict[int, Device] = {}
_default_device: Device | None = None


def open_device(
    device_id: int = 0,
    *,
    l1_small_size: int = DEFAULT_L1_SMALL_SIZE,
    trace_region_size: int = DEFAULT_TRACE_REGION_SIZE,
    num_command_queues: int = 1,
    dispatch_core_config: DispatchCoreConfig | None = None,
    worker_l1_size: int = DEFAULT_WORKER_L1_SIZE,
) -> Device:
    """A new, empty device. Its ops run in the order of their calls, whichever queue they name."""
    _check_device_id(device_id)
    sizes = l1_small_size, trace_region_size, worker_l1_size
    device = Device(*sizes, *_dispatch_options(dispatch_core_config, num_command_queues))
    device._ids = [device_id]
    return device


def _dispatch_options(
    dispatch_core_config: DispatchCoreConfig | None, num_command_queues: int
) -> tuple[int, int]:
    if num_command_queues not in (1, 2):
        raise ValueError(f"num_command_queues is {num_command_queues}; a card has 1 or 2")
    if not isinstance(dispatch_core_config, DispatchCoreConfig | None):
        raise TypeError("dispatch_core_config must be a ttnn.DispatchCoreConfig")
    return dispatch_core_config._dispatch if dispatch_core_config else 0, num_command_queues


def _check_device_id(device_id: int) -> None:
    card = _C.ttnn_card()
    if device_id not in range(card["chips"]):
        raise RuntimeError(
            f"Device index {device_id!r} out of range: the {card['name']} has {card['chips']}; "
            "TILEWORK_CARD=n300 has 2, t3k has 8 and galaxy has 32"
        )


def CreateDevice(
    device_id: int,
    num_command_queues: int = 1,
    l1_small_size: int = DEFAULT_L1_SMALL_SIZE,
    trace_region_size: int = DEFAULT_TRACE_REGION_SIZE,
    dispatch_core_config: DispatchCoreConfig | None = None,
    *,
    worker_l1_size: int = DEFAULT_WORKER_L1_SIZE,
) -> Device:
    """`open_device`, with its options in another order."""
    return open_device(
        device_id,
        l1_small_size=l1_small_size,
        trace_region_size=trace_region_size,
        num_command_queues=num_command_queues,
        dispatch_core_config=dispatch_core_config,
        worker_l1_size=worker_l1_size,
    )


def CreateDevices(device_ids: Iterable[int], *args: Any, **options: Any) -> dict[int, Device]:
    """A device for each id, with the other arguments of `CreateDevice`."""
    device_ids = list(dict.fromkeys(device_ids))
    for device_id in device_ids:
        _check_device_id(device_id)
    return {device_id: CreateDevice(device_id, *args, **options) for device_id in device_ids}


def close_device(device: Device) -> None:
    """Its tensors can no longer be used."""
    if not isinstance(device, Device):
        raise TypeError(f"ttnn.close_device takes a device, not {type(device).__name__}")
    for submesh in device._submeshes:
        close_device(submesh)
    device._close()
    _open_devices.pop(device._key(), None)


CloseDevice = close_device


def CloseDevices(devices: Mapping[int, Device]) -> None:
    """Closes what `CreateDevices` gave."""
    for device in devices.values():
        close_device(device)


@contextlib.contextmanager
def manage_device(device_id: int) -> Iterator[Device]:
    """A device that is open within the `with` block."""
    device = open_device(device_id)
    try:
        yield device
    finally:
        close_device(device)


def synchronize_device(
    device: Device, cq_id: int | None = None, sub_device_ids: Iterable[SubDeviceId] = ()
) -> None:
    """Waits for an op that another thread is running; your own have finished when they return."""
    _C.ttnn_call("synchronize_device", (device, cq_id), {})
    device._check_sub_devices(sub_device_ids)


def SetDefaultDevice(device: Device | None) -> None:
    """Sets what `GetDefaultDevice` returns."""
    global _default_device
    if not isinstance(device, Device | None):
        raise TypeError(f"ttnn.SetDefaultDevice takes a device, not {type(device).__name__}")
    _default_device = device


def GetDefaultDevice() -> Device | None:
    """What `SetDefaultDevice` was given last."""
    return _default_device


def GetNumAvailableDevices() -> int:
    """The number of chips on the card."""
    return int(_C.ttnn_card()["chips"])


def GetNumPCIeDevices() -> int:
    """The number of chips that the host reaches directly."""
    return int(_C.ttnn_card()["pcie_chips"])


def GetPCIeDeviceID(device_id: int) -> int:
    """The chip through which the host reaches this one."""
    _check_device_id(device_id)
    return device_id % GetNumPCIeDevices()


def get_max_worker_l1_unreserved_size() -> int:
    """The largest `worker_l1_size`, in bytes."""
    return int(_C.ttnn_card()["max_worker_l1_size"])


def get_arch_name() -> str:
    """`wormhole_b0`, `blackhole` or `grayskull`."""
    return str(_C.ttnn_card()["arch"])


def _has_arch(device: Device | None, arch: Arch) -> bool:
    return (device.arch() if device else Arch[get_arch_name().upper()]) is arch


def is_grayskull(device: Device | None = None) -> bool:
    """Of the device, or else of the card."""
    return _has_arch(device, Arch.GRAYSKULL)


def is_wormhole_b0(device: Device | None = None) -> bool:
    """Of the device, or else of the card."""
    return _has_arch(device, Arch.WORMHOLE_B0)


def is_blackhole(device: Device | None = None) -> bool:
    """Of the device, or else of the card."""
    return _has_arch(device, Arch.BLACKHOLE)


def EnablePersistentKernelCache() -> None:
    """Changes nothing: Tilework compiles no kernels, so there are none to keep on disk."""


def DisablePersistentKernelCache() -> None:
    """Changes nothing: Tilework keeps no kernels on disk."""


def ReadDeviceProfiler(device: Device) -> None:
    """Waits for the device. As in upstream's builds without the profiler, it reads nothing."""
    device._info()


def DeallocateBuffers(device: Device) -> None:
    """Deallocates every tensor of the device."""
    _C.ttnn_call("device.DeallocateBuffers", (device,), {})
