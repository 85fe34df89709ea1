"""A matrix product on a grid of cores, which share both operands by multicast."""

from pathlib import Path

import torch

import ttnn

TILE_BYTES = 2048
REGISTERS = 16  # with dst_full_sync_en


def matmul_program(
    device: ttnn.MeshDevice, tensors: list[ttnn.Tensor], grid: ttnn.CoreGrid
) -> ttnn.ProgramDescriptor:
    """For the tiled bfloat16 matrices `a`, `b` and `result`."""
    a, b, result = tensors
    height, depth, width = (size // 32 for size in (*a.padded_shape, b.padded_shape[1]))
    rows, columns = height // grid.y, width // grid.x
    if height % grid.y or width % grid.x or rows * columns > REGISTERS:
        raise ValueError(f"each core must get an equal block of at most {REGISTERS} tiles")
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (grid.x - 1, grid.y - 1))])

    def on_noc(x: int, y: int) -> list[int]:
        return list(device.worker_core_from_logical_core(ttnn.CoreCoord(x, y)))

    def pages_of(tensor: ttnn.Tensor) -> list[int]:
        return ttnn.TensorAccessorArgs(tensor).get_compile_time_args()

    along_rows = ttnn.KernelDescriptor(
        kernel_source=str(Path(__file__).with_name("share_operand.cpp")),
        core_ranges=cores,
        compile_time_args=[0, depth, rows, depth, 1, grid.x - 1, *pages_of(a)],
        runtime_args=[
            [[*on_noc(0, y), *on_noc(grid.x - 1, y), y * rows * depth] for y in range(grid.y)]
        ]
        * grid.x,
        common_runtime_args=[a.buffer_address()],
        config=ttnn.ReaderConfigDescriptor(),
    )
    down_columns = ttnn.KernelDescriptor(
        kernel_source=along_rows.kernel_source,
        core_ranges=cores,
        compile_time_args=[
            1,
            depth,
            columns,
            1,
            width,
            grid.y - 1,
            *pages_of(b),
            *pages_of(result),
        ],
        defines=[("WRITES_RESULT", "1")],
        runtime_args=[
            [[*on_noc(x, 0), *on_noc(x, grid.y - 1), x * columns]] * grid.y for x in range(grid.x)
        ],
        common_runtime_args=[b.buffer_address(), result.buffer_address(), rows],
        config=ttnn.WriterConfigDescriptor(),
    )
    multiply = ttnn.KernelDescriptor(
        kernel_source=str(Path(__file__).with_name("multiply_blocks.cpp")),
        core_ranges=cores,
        compile_time_args=[rows, columns, depth],
        runtime_args=[],
        config=ttnn.ComputeConfigDescriptor(),
    )
    multiply.config.dst_full_sync_en = True

    buffers = [
        ttnn.CBDescriptor(
            tiles * TILE_BYTES, cores, [ttnn.CBFormatDescriptor(index, ttnn.bfloat16, TILE_BYTES)]
        )
        for index, tiles in {0: 2 * rows, 1: 2 * columns, 16: rows * columns}.items()
    ]
    semaphores = [ttnn.SemaphoreDescriptor(core_ranges=cores, initial_value=0)] * 4
    return ttnn.ProgramDescriptor([along_rows, down_columns, multiply], semaphores, buffers)


if __name__ == "__main__":
    with ttnn.manage_device(0) as device:
        x, y = torch.randn(2, 1024, 1024).bfloat16()
        tensors = [
            ttnn.from_torch(t, layout=ttnn.TILE_LAYOUT, device=device) for t in (x, y, x * 0)
        ]
        product = ttnn.generic_op(tensors, matmul_program(device, tensors, ttnn.CoreGrid(x=8, y=8)))
        exact = x.float() @ y.float()
        error = (ttnn.to_torch(product) - exact).abs().max() / exact.abs().max()
        print(f"the largest error, relative to the largest value: {error:.4f}")
