"""Programs of users' kernels: the examples, memory, the compiler and its cache."""

import os
import subprocess
import sys

import kernel_ring
import pytest
import torch
from kernel_support import COMPUTE, READER, WRITER, cb, cores, kernel, run, tiled
from kernel_support import kernel_settings as kernel_settings

import tilework
import ttnn
from examples.kernels.add_on_grid import add_relu
from examples.kernels.copy_tensor import copy_tensor
from examples.kernels.multicast_matmul import matmul_program


def sharded(layout, grid, shape, orientation="ROW_MAJOR", buffer=ttnn.BufferType.L1):
    spec = ttnn.ShardSpec(grid, shape, ttnn.ShardOrientation[orientation])
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout[layout], buffer, spec)


def words(device, count=8, **options):
    return ttnn.from_torch(torch.zeros(1, count, dtype=torch.int32), device=device, **options)


MEMORIES = {
    "interleaved L1": ttnn.L1_MEMORY_CONFIG,
    "short height shards": sharded("HEIGHT_SHARDED", cores(3), (64, 96)),
    "blocks by columns": sharded("BLOCK_SHARDED", cores(3, 2), (64, 64), "COL_MAJOR"),
    "shards in DRAM": sharded("WIDTH_SHARDED", cores(3), (160, 32), buffer=ttnn.BufferType.DRAM),
    "several shards a core": ttnn.MemoryConfig(
        ttnn.BufferType.L1, ttnn.NdShardSpec([64, 32], cores(2, 2))
    ),
}


@pytest.mark.parametrize("memory", MEMORIES)
def test_the_copy_finds_the_pages_in_any_memory(device, memory):
    values = torch.randn(160, 96).bfloat16()
    copied = copy_tensor(tiled(values, device, memory_config=MEMORIES[memory]))
    assert torch.equal(ttnn.to_torch(copied), values)


def test_the_sum_runs_on_every_core_and_in_a_trace():
    device = ttnn.open_device(device_id=0, trace_region_size=1 << 20)
    x, y = torch.randn(2, 224, 352).bfloat16()
    a, b = tiled(x, device), tiled(y, device)
    assert torch.equal(ttnn.to_torch(add_relu(device, a, b)), (x + y).relu())

    def chain():
        return add_relu(device, ttnn.neg(a), b)

    chain()
    trace = ttnn.begin_trace_capture(device)
    result = chain()
    ttnn.end_trace_capture(device, trace)
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(y * 2, layout=ttnn.TILE_LAYOUT), b)
    ttnn.execute_trace(device, trace)
    assert torch.equal(ttnn.to_torch(result), (y * 2 - x).relu())
    ttnn.close_device(device)


def test_the_multicast_product_is_the_same_under_any_schedule(device, monkeypatch):
    x, y = torch.randn(192, 160).bfloat16(), torch.randn(160, 256).bfloat16()
    tensors = [tiled(values, device) for values in (x, y, torch.zeros(192, 256).bfloat16())]
    program = matmul_program(device, tensors, ttnn.CoreGrid(x=4, y=3))
    product = ttnn.to_torch(ttnn.generic_op(tensors, program))
    torch.testing.assert_close(product.float(), x.float() @ y.float(), rtol=2**-8, atol=1e-4)
    for seed in range(1, 6):
        monkeypatch.setenv("TILEWORK_KERNEL_SEED", str(seed))
        tensors[2] = ttnn.fill(tensors[2], 0, output_tensor=tensors[2])
        assert torch.equal(ttnn.to_torch(ttnn.generic_op(tensors, program)), product)


def test_circular_buffers_lie_on_shards(device):
    code = """
        #include "compute_kernel_api/tile_move_copy.h"
        namespace NAMESPACE { void MAIN {
            init_sfpu(0, 1);
            for (int tile = 0; tile < 2; tile++) {
                acquire_dst(); copy_tile(0, tile, 0); add_unary_tile(0, 0x3F800000);
                pack_tile(0, 1); release_dst();
            }
        } }"""
    values = torch.randn(128, 64)
    memory = sharded("HEIGHT_SHARDED", cores(2, 2), (32, 64))
    tensors = [tiled(values, device, memory_config=memory) for _ in range(2)]
    cbs = [ttnn.cb_descriptor_from_sharded_tensor(i, tensor) for i, tensor in enumerate(tensors)]
    kernels = [kernel(code, COMPUTE, on=cores(2, 2))]
    assert torch.equal(run(tensors, kernels, cbs), values + 1)
    cbs[0].total_size *= 2
    with pytest.raises(RuntimeError, match="larger than the associated .* bank size of 8192"):
        run(tensors, kernels, cbs)


def test_cores_keep_their_own_globals_and_print_in_order(device, capfd, monkeypatch):
    assert ttnn.to_torch(kernel_ring.ring(device)).tolist() == kernel_ring.TABLE
    assert capfd.readouterr().out.splitlines() == kernel_ring.LINES
    monkeypatch.setenv("TT_METAL_DPRINT_CORES", "(0,0),(2,0)-(3,0)")
    assert ttnn.to_torch(kernel_ring.ring(device)).tolist() == kernel_ring.TABLE
    assert capfd.readouterr().out.splitlines() == [kernel_ring.LINES[x] for x in (0, 2, 3)]


def test_processes_share_the_cache_whatever_their_threads(device, tmp_path):
    cache = tmp_path / "a cache"

    def run_together(*settings):
        command, shared = [sys.executable, kernel_ring.__file__], {"TILEWORK_KERNEL_CACHE": cache}
        processes = [
            subprocess.Popen(command, env={**os.environ, **shared, **own}, stdout=subprocess.PIPE)
            for own in settings
        ]
        for output in [process.communicate()[0] for process in processes]:
            assert output.decode().splitlines() == kernel_ring.LINES

    run_together({"TILEWORK_THREADS": "1"}, {"TILEWORK_THREADS": "3"})
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    run_together({})
    run_together({"CXX": "/no/compiler"})


def test_a_c_kernel_is_compiled_again_when_its_header_changes(device, tmp_path, monkeypatch):
    folder = tmp_path / "my $kernels #1"
    folder.mkdir()
    (folder / "store.c").write_text("""
        #include "value.h"
        void kernel_main(void) {
            *(uint32_t *)get_write_ptr(0) = VALUE;
            InterleavedAddrGen output = {true, get_arg_val(0), 4};
            noc_async_write_page(0, output, get_write_ptr(0));
            noc_async_write_barrier();
        }""")
    monkeypatch.setenv("TT_METAL_KERNEL_PATH", str(folder))
    output = words(device, 1)
    store = ttnn.KernelDescriptor(
        "store.c", core_ranges=cores(), runtime_args=[[[output.buffer_address()]]], config=WRITER
    )

    def stored(value):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        return run([output, output], [store], [cb(0, 1)]).item()

    assert [stored(5), stored(6)] == [5, 6]
    monkeypatch.setenv("CC", "/no/compiler")
    assert stored(6) == 6
    with pytest.raises(RuntimeError, match="need a C compiler, and /no/compiler cannot be started"):
        stored(7)


def test_compile_errors_have_the_users_line(device, monkeypatch):
    tensors = [words(device)] * 2
    code = "void kernel_main() {\n    cb_push_front(0, 1);\n}"
    with pytest.raises(
        RuntimeError, match=r"(?s)reader kernel.*\ninline_kernel.cpp:2:.*push_front"
    ):
        run(tensors, [kernel(code, READER)])
    with pytest.raises(RuntimeError, match="A compute kernel starts at"):
        run(tensors, [kernel("void kernel_main() {}", COMPUTE)])
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(RuntimeError, match=r"need a C\+\+ compiler.*set CXX"):
        run(tensors, [kernel(code, READER)])


def test_circular_buffers_are_charged_to_the_ledger(device):
    tensors = [words(device)] * 2
    elsewhere = ttnn.CoreRangeSet([ttnn.CoreRange((1, 0), (1, 0))])
    with tilework.record() as recording:
        run(tensors, [], [cb(0, 400), cb(0, 500, on=elsewhere), cb(1, 100, on=cores(2))])
    assert recording.l1_peak == 600 * 2048
    with pytest.raises(tilework.OutOfMemory, match="beyond max L1 size"):
        run(tensors, [], [cb(0, 400), cb(1, 400)])
    held = tiled(torch.zeros(4096, 4096).bfloat16(), device, memory_config=ttnn.L1_MEMORY_CONFIG)
    with pytest.raises(tilework.OutOfMemory, match="clash with L1 buffers"):
        run([held, held], [], [cb(0, 500)])
    with tilework.dry_run():
        run(tensors, [kernel("not compiled", READER)], [cb(0, 1)])
    with pytest.raises(tilework.NoValues):
        ttnn.to_torch(tensors[1]).tolist()


def bad_programs():
    page = ttnn.CBFormatDescriptor(0, ttnn.bfloat16, 2048)
    idle = kernel("", READER)
    misplaced = kernel("", READER)
    misplaced.runtime_args = [[[], [1]]]
    yield "has a reader kernel already", [idle, idle], []
    yield r"reaches \(8, 0\)", [kernel("", READER, on=cores(9))], []
    yield "Too many runtime args", [kernel("", READER, [0] * 342)], []
    yield r"core \(0, 1\), where it does not run", [misplaced], []
    yield "not the name of a macro", [kernel("", READER, defines=[("A -o x", "1")])], []
    yield "must be one line", [kernel("", READER, defines=[("A", "1\n#error")])], []
    yield "doesn't exist", [ttnn.KernelDescriptor("no.cpp", core_ranges=cores(), config=READER)], []
    yield "another circular buffer at index 0", [], [cb(0, 1), cb(0, 1)]
    yield "exceeds max number", [], [cb(32, 1)]
    yield "divisible by page size", [], [ttnn.CBDescriptor(3000, cores(), [page])]
    yield "where no tensor", [], [ttnn.CBDescriptor(2048, cores(), [page], address=500000)]


def test_a_bad_program_is_refused(device):
    tensors = [words(device)] * 2
    for phrase, kernels, cbs in bad_programs():
        with pytest.raises(RuntimeError, match=phrase):
            run(tensors, kernels, cbs)
    with pytest.raises(RuntimeError, match="at least one input tensor and one output"):
        run(tensors[:1], [])
