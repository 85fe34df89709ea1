"""Short spellings for programs of inline kernels."""

import pytest

import ttnn

READER, WRITER = ttnn.ReaderConfigDescriptor(), ttnn.WriterConfigDescriptor()
COMPUTE = ttnn.ComputeConfigDescriptor()


@pytest.fixture(autouse=True)
def kernel_settings(monkeypatch, tmp_path_factory):
    """Keeps the user's cache and settings out of the tests."""
    monkeypatch.setenv("TILEWORK_KERNEL_CACHE", str(tmp_path_factory.getbasetemp() / "kernels"))
    monkeypatch.setenv("TILEWORK_STRICT", "1")
    for name in "TILEWORK_KERNEL_SEED", "TT_METAL_DPRINT_CORES", "TT_METAL_DPRINT_FILE":
        monkeypatch.delenv(name, raising=False)


def cores(width=1, height=1):
    return ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (width - 1, height - 1))])


def kernel(code, config, arguments=(), on=None, tensors=(), **fields):
    """Each core gets the same arguments. The tensors' addresses are the common ones."""
    on = on or cores()
    size = on.bounding_box().grid_size()
    return ttnn.KernelDescriptor(
        kernel_source=code,
        source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
        core_ranges=on,
        compile_time_args=[
            word for t in tensors for word in ttnn.TensorAccessorArgs(t).get_compile_time_args()
        ],
        runtime_args=[[list(arguments)] * size.y] * size.x,
        common_runtime_args=[tensor.buffer_address() for tensor in tensors],
        config=config,
        **fields,
    )


def cb(index, tiles, dtype=ttnn.bfloat16, on=None):
    size = ttnn.Tile().get_tile_size(dtype)
    page = ttnn.CBFormatDescriptor(index, dtype, size)
    return ttnn.CBDescriptor(tiles * size, on or cores(), [page])


def run(tensors, kernels, cbs=(), semaphores=()):
    program = ttnn.ProgramDescriptor(kernels, list(semaphores), list(cbs))
    return ttnn.to_torch(ttnn.generic_op(tensors, program))


def tiled(values, device, dtype=None, **options):
    return ttnn.from_torch(values, dtype, layout=ttnn.TILE_LAYOUT, device=device, **options)
