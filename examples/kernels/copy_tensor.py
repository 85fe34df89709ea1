"""One kernel on one core copies a tensor."""

from pathlib import Path

import torch

import ttnn


def copy_tensor(source: ttnn.Tensor) -> ttnn.Tensor:
    """Of a tiled tensor, in any memory."""
    target: ttnn.Tensor = ttnn.empty_like(source, layout=ttnn.TILE_LAYOUT)
    core = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (0, 0))])
    tiles = torch.Size(source.padded_shape).numel() // 1024
    tile_bytes = source.tile.get_tile_size(source.dtype)

    kernel = ttnn.KernelDescriptor(
        kernel_source=str(Path(__file__).with_name("copy_pages.cpp")),
        core_ranges=core,
        compile_time_args=ttnn.TensorAccessorArgs(source).get_compile_time_args()
        + ttnn.TensorAccessorArgs(target).get_compile_time_args(),
        runtime_args=[[[source.buffer_address(), target.buffer_address(), tiles]]],
        config=ttnn.ReaderConfigDescriptor(),
    )
    page = ttnn.CBFormatDescriptor(buffer_index=0, data_format=source.dtype, page_size=tile_bytes)
    scratch = ttnn.CBDescriptor(total_size=tile_bytes, core_ranges=core, format_descriptors=[page])
    program = ttnn.ProgramDescriptor(kernels=[kernel], semaphores=[], cbs=[scratch])
    ttnn.generic_op([source, target], program)
    return target


if __name__ == "__main__":
    with ttnn.manage_device(0) as device:
        values = torch.randn(64, 96).bfloat16()
        copied = copy_tensor(ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=device))
        print("the copy is equal:", torch.equal(ttnn.to_torch(copied), values))
