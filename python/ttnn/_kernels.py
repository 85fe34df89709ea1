"""What the descriptors of `ttnn.generic_op` need beyond what is generated from their schemas."""

import math
from typing import Any

from ttnn._schemas import CONFIGS, ENUMS, Config
from ttnn._tensor import Tensor
from ttnn.types import TILE_SIZE, BufferType, Layout, Tile

_L1_ALIGNMENT = 16


class KernelDescriptor(Config):
    """One kernel on some cores. `runtime_args[x][y]` are those of the core (x, y)."""

    SourceType = ENUMS["KernelSourceType"]

    kernel_source: str
    config: Any


def cb_descriptor_from_sharded_tensor(cb_index: int, tensor: Tensor) -> Any:
    """A circular buffer that lies on each core's shard. Keep the tensor among `io_tensors`."""
    memory = tensor.memory_config()
    if memory.shard_spec is None or memory.buffer_type == BufferType.DRAM:
        raise RuntimeError(
            f"a circular buffer can lie only on a tensor that is sharded in L1, not on {memory}"
        )
    height, width = memory.shard_spec.shape
    if tensor.layout == Layout.TILE:
        page_size = tensor.tile.get_tile_size(tensor.dtype)
        pages = height * width // math.prod(tensor.tile.tile_shape)
    else:
        row_bytes = width * Tile().get_tile_size(tensor.dtype) // TILE_SIZE**2
        page_size, pages = math.ceil(row_bytes / _L1_ALIGNMENT) * _L1_ALIGNMENT, height
    page = CONFIGS["CBFormatDescriptor"](cb_index, tensor.dtype, page_size)
    return CONFIGS["CBDescriptor"](
        pages * page_size, memory.shard_spec.grid, [page], address=tensor.buffer_address()
    )
