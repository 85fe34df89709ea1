"""Upstream's private names for meshes, as far as its tests and models use them."""

from ttnn._mesh_shape import MeshCoordinate, MeshShape
from ttnn.device import GetNumAvailableDevices
from ttnn.device import MeshDevice as MeshDevice


class SystemMeshDescriptor:
    """All the chips of the machine."""

    def shape(self) -> MeshShape:
        """Rows of up to four chips, as in a T3K and a Galaxy."""
        chips = GetNumAvailableDevices()
        return MeshShape(max(chips // 4, 1), min(chips, 4))

    local_shape = shape

    def get_device_id(self, coord: MeshCoordinate) -> int:
        """Chips are numbered row by row."""
        return self.shape()._index_of(coord)
