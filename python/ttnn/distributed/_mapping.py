"""How a tensor is spread over a mesh and gathered again."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tilework import _C
from ttnn._mesh_shape import MeshShape
from ttnn.device import MeshDevice

if TYPE_CHECKING:
    from ttnn._tensor import Tensor


class PlacementReplicate(NamedTuple):
    """Each chip along an axis of the mesh gets all values."""


class PlacementShard(NamedTuple):
    """The chips along an axis of the mesh split the tensor's dimension `dim`."""

    dim: int


def _per_axis(items: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Reads `(items, mesh_shape_override)` or `(row_dim, col_dim, mesh_shape_override)`."""
    if not isinstance(items, Iterable):
        if arguments:
            items, arguments = [items, arguments[0]], arguments[1:]
        else:
            items = [options.pop("row_dim", items), options.pop("col_dim", None)]
    override = arguments[0] if arguments else options.pop("mesh_shape_override", None)
    if options or len(arguments) > 1:
        raise TypeError(f"a mesh config does not take {[*arguments[1:], *options]}")
    return list(items), override


class MeshMapperConfig:
    """A placement for each axis of the mesh, or a `row_dim` and a `col_dim` that may be None."""

    def __init__(self, placements: Any = None, *arguments: Any, **options: Any) -> None:
        items, self.mesh_shape_override = _per_axis(placements, arguments, options)
        self.placements = [
            PlacementShard(item) if isinstance(item, int) else item or PlacementReplicate()
            for item in items
        ]


class MeshComposerConfig:
    """A dimension to join for each axis of the mesh, or a `row_dim` and a `col_dim`."""

    def __init__(self, dims: Any = None, *arguments: Any, **options: Any) -> None:
        self.dims, self.mesh_shape_override = _per_axis(dims, arguments, options)


class _Distribution:
    def __init__(self, device: MeshDevice, dims: list[int | None], shape: MeshShape | None) -> None:
        if not isinstance(device, MeshDevice):
            raise TypeError(f"expected a mesh device, not {type(device).__name__}")
        shape = shape or device.shape
        if shape.mesh_size() > device.get_num_devices():
            raise RuntimeError(
                f"The size of the supplied mesh shape {shape} does not match the device shape "
                f"size {device.get_num_devices()}"
            )
        if len(dims) != shape.dims():
            raise RuntimeError(
                f"The number of dimensions in the mesh shape {shape} does not match the "
                f"{len(dims)} in the config"
            )
        self._device, self._shape, self._dims = device, shape, dims

    def _check(self, rank: int) -> None:
        for dim in self._dims:
            if dim is not None and not -rank <= dim < rank:
                raise RuntimeError(f"mesh dim {dim} is out of range for a tensor of rank {rank}")


class CppTensorToMesh(_Distribution):
    """The `mesh_mapper` of `from_torch`."""

    def unwrap(self) -> CppTensorToMesh:
        """Itself; upstream wraps the mappers that replicate."""
        return self

    def _arguments(self) -> dict[str, object]:
        """Those of the row from_torch; none for one chip, whose shard is the whole tensor."""
        if not self._device._is_mesh():
            return {}
        return {"mesh": self._device, "mesh_shape": self._shape, "mesh_dims": self._dims}


class CppMeshToTensor(_Distribution):
    """The `mesh_composer` of `to_torch`."""

    def _join(self, tensor: Tensor) -> Tensor:
        joined: Tensor = _C.ttnn_call("tensor.compose", (tensor, self._shape, self._dims), {})
        return joined


def _line_of(mesh_device: MeshDevice) -> MeshShape | None:
    return MeshShape(mesh_device.get_num_devices()) if isinstance(mesh_device, MeshDevice) else None


class ReplicateTensorToMeshWrapper(CppTensorToMesh):
    """Gives each chip the whole tensor."""

    def __init__(self, mesh_device: MeshDevice) -> None:
        super().__init__(mesh_device, [None], _line_of(mesh_device))


def create_mesh_mapper(mesh_device: MeshDevice, config: MeshMapperConfig) -> CppTensorToMesh:
    """Splits or replicates along each axis of the mesh."""
    dims = [getattr(placement, "dim", None) for placement in config.placements]
    return CppTensorToMesh(mesh_device, dims, config.mesh_shape_override)


def create_mesh_composer(mesh_device: MeshDevice, config: MeshComposerConfig) -> CppMeshToTensor:
    """Joins along each axis of the mesh."""
    return CppMeshToTensor(mesh_device, config.dims, config.mesh_shape_override)


def shard_tensor_to_mesh_mapper(mesh_device: MeshDevice, dim: int) -> CppTensorToMesh:
    """Splits `dim` over all chips."""
    return CppTensorToMesh(mesh_device, [dim], _line_of(mesh_device))


def concat_mesh_to_tensor_composer(mesh_device: MeshDevice, dim: int) -> CppMeshToTensor:
    """Joins the shards of all chips along `dim`."""
    return CppMeshToTensor(mesh_device, [dim], _line_of(mesh_device))


def ShardTensor2dMesh(
    mesh_device: MeshDevice, mesh_shape: Sequence[int], dims: Sequence[int | None]
) -> CppTensorToMesh:
    """Splits one dimension over the rows and one over the columns. None replicates."""
    return CppTensorToMesh(mesh_device, list(dims), MeshShape(mesh_shape))


def ConcatMesh2dToTensor(
    mesh_device: MeshDevice, mesh_shape: Sequence[int], dims: Sequence[int]
) -> CppMeshToTensor:
    """Joins the rows along one dimension and the columns along another."""
    return CppMeshToTensor(mesh_device, list(dims), MeshShape(mesh_shape))


TensorToMesh = CppTensorToMesh
MeshToTensor = CppMeshToTensor
ReplicateTensorToMesh = replicate_tensor_to_mesh_mapper = ReplicateTensorToMeshWrapper
ShardTensorToMesh = shard_tensor_to_mesh_mapper
ConcatMeshToTensor = concat_mesh_to_tensor_composer

_defaults: contextvars.ContextVar[tuple[_Distribution, ...]]
_defaults = contextvars.ContextVar("distributions", default=())


@contextlib.contextmanager
def distribute(default: CppTensorToMesh | CppMeshToTensor) -> Iterator[None]:
    """Within the `with` block, the mapper of `from_torch` or the composer of `to_torch`."""
    if not isinstance(default, _Distribution):
        raise ValueError("Argument must be an instance of either TensorToMesh or MeshToTensor")
    token = _defaults.set((default, *_defaults.get()))
    try:
        yield
    finally:
        _defaults.reset(token)


_Kind = TypeVar("_Kind", bound=_Distribution)


def check_distribution(given: object, kind: type[_Kind], rank: int) -> _Kind | None:
    """A `mesh_mapper` or a `mesh_composer`, or for None that of `distribute`, checked."""
    if given is None and _defaults.get():
        given = next((item for item in _defaults.get() if isinstance(item, kind)), None)
    if isinstance(given, kind):
        given._check(rank)
    elif given is not None:
        raise TypeError(f"expected a ttnn.{kind.__name__}, not {type(given).__name__}")
    return given


def composed(tensor: Tensor, composer: object) -> Tensor:
    """What a read with this `mesh_composer` sees."""
    found = check_distribution(composer, CppMeshToTensor, len(tensor._shape()))
    return found._join(tensor) if found and tensor._is_of_mesh() else tensor


def distribute_tensor(
    tensor: Tensor, mapper: CppTensorToMesh, mesh_device: MeshDevice | None = None
) -> Tensor:
    """Spreads a tensor, and moves it to the mesh if one is given."""
    check_distribution(mapper, CppTensorToMesh, len(tensor.shape))
    spread = tensor.cpu()
    if arguments := mapper._arguments():
        spread = _C.ttnn_call("tensor.distribute", (spread,), arguments)
    return spread.to(mesh_device) if mesh_device else spread


def aggregate_tensor(tensor: Tensor, composer: CppMeshToTensor) -> Tensor:
    """Joins the shards on the host."""
    joined = composed(tensor, composer).cpu()
    if joined.layout is not tensor.layout:
        joined = joined.to(tensor.layout)
    result: Tensor = _C.ttnn_call("to_dtype", (joined, tensor.dtype), {})
    return result


def get_device_tensors(tensor: Tensor) -> list[Tensor]:
    """Each chip's shard. An op on one computes on its chip alone, and takes memory on all."""
    if not tensor._is_of_mesh():
        return [tensor]
    shards: list[Tensor] = _C.ttnn_call("tensor.shards", (tensor,), {})
    return shards


def from_host_shards(tensors: Sequence[Tensor], mesh_shape: MeshShape) -> Tensor:
    """One host tensor from a shard for each chip."""
    whole: Tensor = _C.ttnn_call("tensor.from_host_shards", (list(tensors), mesh_shape), {})
    return whole


def combine_device_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """Undoes `get_device_tensors`."""
    whole: Tensor = _C.ttnn_call("tensor.combine", (list(tensors),), {})
    return whole
