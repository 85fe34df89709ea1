"""Tensors in files, which have upstream's .tensorbin format."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tilework import _C
from ttnn import _portability, _ranks
from ttnn._arrays import need_values
from ttnn._schemas import OPERATIONS
from ttnn._tensor import Tensor, from_torch
from ttnn.device import Device
from ttnn.distributed import TensorToMesh
from ttnn.distributed._mapping import check_distribution
from ttnn.types import DataType, Layout, MemoryConfig, Shape, Tile

if TYPE_CHECKING:
    import torch


def _checked_name(file_name: str | os.PathLike[str]) -> str:
    name = os.fspath(file_name)
    if "\0" in name:
        raise ValueError(f"the file name {name!r} has a null character")
    if not name.endswith(".tensorbin"):
        raise RuntimeError(f"File {name} must have .tensorbin extension")
    return name


def dump_tensor(file_name: str | os.PathLike[str], tensor: Tensor) -> None:
    """Writes a tensor with its spec. The file appears whole or not at all."""
    if isinstance(tensor, Tensor):
        need_values(tensor, "ttnn.dump_tensor")
    OPERATIONS["dump_tensor"](_checked_name(file_name), tensor)


def load_tensor(file_name: str | os.PathLike[str], *, device: Device | None = None) -> Tensor:
    """Reads a tensor to the host, or to the memory of `device` that the file names."""
    tensor: Tensor = OPERATIONS["load_tensor"](_checked_name(file_name), device=device)
    return tensor


def _shards_of(values: torch.Tensor, mapper: TensorToMesh | None) -> tuple[Shape, int]:
    """Their shape and their number."""
    outline = _C.ttnn_array((0, "float32", values.shape, values.stride()))
    mapper = check_distribution(mapper, TensorToMesh, values.dim())
    spread = _C.ttnn_call("from_torch", (outline,), mapper._arguments() if mapper else {})
    return spread.shape, spread._shard_count()


def _read_cache(
    path: Path,
    values: torch.Tensor | None,
    dtype: DataType | None,
    layout: Layout | None,
    mapper: TensorToMesh | None,
) -> Tensor | None:
    """None, with a warning, if the file does not hold what is asked for."""
    try:
        found = load_tensor(path)
    except RuntimeError as error:
        if values is None:
            raise
        warnings.warn(f"the cache is not used or changed: {error}", stacklevel=3)
        return None
    if values is not None and dtype is None:
        dtype = from_torch(values.new_empty(0, device="cpu")).dtype
    shape, shards = found.shape, found._shard_count()
    if values is not None:
        shape, shards = _shards_of(values, mapper)
    is_spread_alike = shards == found._shard_count() or not found._is_of_mesh()
    has_format = dtype in (None, found.dtype) and layout in (None, found.layout)
    if found.shape == shape and is_spread_alike and has_format and found.tile == Tile():
        return found
    message = (
        f"the cache {path} holds {found.dtype} {found.shape} in {found.layout} with {found.tile}, "
        "which is not the tensor that was asked for; upstream would use it, so delete it"
    )
    if values is None:
        raise RuntimeError(message)
    _portability.warn(message, stacklevel=3)
    return None


def as_tensor(
    tensor: torch.Tensor | None,
    dtype: DataType | None = None,
    *,
    layout: Layout | None = Layout.ROW_MAJOR,
    device: Device | None = None,
    memory_config: MemoryConfig | None = None,
    cache_file_name: str | os.PathLike[str] | None = None,
    preprocess: Callable[[torch.Tensor], torch.Tensor] | None = None,
    mesh_mapper: TensorToMesh | None = None,
) -> Tensor:
    """`from_torch` of `preprocess(tensor)`, through a file if `cache_file_name` is given.

    The file's name also has the dtype and the layout. If it exists, its values are used and not
    those of `tensor`, which may be None. A file that is damaged or has another shape or format is
    neither used nor changed.
    """
    if device is not None and memory_config is None:
        raise RuntimeError("memory_config must be specified when device is specified")
    values = preprocess(tensor) if preprocess and tensor is not None else tensor
    formats = f"dtype_{dtype and dtype.name}_layout_{layout and layout.name}"
    path = None if cache_file_name is None else Path(f"{cache_file_name}_{formats}.tensorbin")
    if (
        path
        and path.exists()
        and (found := _read_cache(path, values, dtype, layout, mesh_mapper)) is not None
    ):
        if device is None:
            return found
        placed = found.to(device, memory_config)
        if placed.memory_config() != found.memory_config():
            _portability.warn(
                f"the cache {path} was written for {found.memory_config()}, and upstream would put "
                f"it there, not in {memory_config}; give each placement its own cache",
                stacklevel=2,
            )
        return placed
    if values is None:
        raise RuntimeError(f"ttnn.as_tensor has no tensor, and no cache at {path}")

    options = {"device": device, "memory_config": memory_config, "mesh_mapper": mesh_mapper}
    made = from_torch(values, dtype, layout=layout, **options)
    is_whole = not (made._is_of_mesh() and _ranks.using_distributed_env())
    if path and not path.exists() and not made._is_dry() and is_whole:
        path.parent.mkdir(parents=True, exist_ok=True)
        dump_tensor(path, made)
    return made
