"""A reader, a compute kernel and a writer on every core give relu(a + b)."""

from pathlib import Path

import torch

import ttnn


def add_relu(device: ttnn.MeshDevice, a: ttnn.Tensor, b: ttnn.Tensor) -> ttnn.Tensor:
    """Of tiled tensors with one shape and one float format."""
    result: ttnn.Tensor = ttnn.empty_like(a, layout=ttnn.TILE_LAYOUT)
    grid = device.compute_with_storage_grid_size()
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (grid.x - 1, grid.y - 1))])
    tiles = torch.Size(a.padded_shape).numel() // 1024

    def share(core: int) -> list[int]:
        """The first tile of a core, and that of the next."""
        return [tiles * at // cores.num_cores() for at in (core, core + 1)]

    def kernel(name: str, config: object, *tensors: ttnn.Tensor) -> ttnn.KernelDescriptor:
        return ttnn.KernelDescriptor(
            kernel_source=str(Path(__file__).with_name(name)),
            core_ranges=cores,
            compile_time_args=[
                word for t in tensors for word in ttnn.TensorAccessorArgs(t).get_compile_time_args()
            ],
            runtime_args=[[share(y * grid.x + x) for y in range(grid.y)] for x in range(grid.x)],
            common_runtime_args=[t.buffer_address() for t in tensors],
            config=config,
        )

    kernels = [
        kernel("read_pairs.cpp", ttnn.ReaderConfigDescriptor(), a, b),
        kernel("add_relu.cpp", ttnn.ComputeConfigDescriptor()),
        kernel("write_tiles.cpp", ttnn.WriterConfigDescriptor(), result),
    ]
    tile_bytes = a.tile.get_tile_size(a.dtype)
    pages = [ttnn.CBFormatDescriptor(index, a.dtype, tile_bytes) for index in (0, 1, 16)]
    buffers = [ttnn.CBDescriptor(2 * tile_bytes, cores, [page]) for page in pages]
    ttnn.generic_op([a, b, result], ttnn.ProgramDescriptor(kernels, [], buffers))
    return result


if __name__ == "__main__":
    with ttnn.manage_device(0) as device:
        x, y = torch.randn(2, 512, 512).bfloat16()
        a, b = (ttnn.from_torch(t, layout=ttnn.TILE_LAYOUT, device=device) for t in (x, y))
        error = (ttnn.to_torch(add_relu(device, a, b)) - (x + y).relu()).abs().max()
        print(f"the largest error: {error:.4f}")
