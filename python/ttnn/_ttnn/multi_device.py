"""Upstream's private names for meshes, as far as its tests use them."""

from tilework import _C
from ttnn._mesh_shape import MeshShape


class SystemMeshDescriptor:
    """All the chips of the machine."""

    def shape(self) -> MeshShape:
        """Rows of up to four chips."""
        chips = _C.ttnn_card()["chips"]
        return MeshShape(max(chips // 4, 1), min(chips, 4))

    local_shape = shape
