import os
import subprocess
import sys
import threading

import pytest
import torch
from ttnn_support import sharded, stored, tiled

import tilework
import ttnn
from ttnn._ttnn import reports

WORKER, ETH = ttnn.DispatchCoreType
ROW, COL = ttnn.DispatchCoreAxis
L1 = ttnn.BufferType.L1


def cores(*corners):
    return ttnn.CoreRangeSet([ttnn.CoreRange(corners[:2], corners[2:])])


def l1_used(device):
    return ttnn.get_memory_view(device, L1).total_bytes_allocated_per_bank


@pytest.mark.parametrize(
    "card, dispatch, grid",
    [
        ("n150", (), (8, 8)),
        ("n150", (None, COL), (7, 9)),
        ("n300", (), (8, 8)),
        ("n300", (WORKER,), (8, 7)),
        ("t3k", (None, COL), (7, 8)),
        ("p100", (), (11, 10)),
        ("p150", (), (13, 10)),
        ("p150", (ETH,), (14, 10)),
        ("e150", (), (12, 9)),
    ],
)
def test_dispatch_decides_the_grid_and_the_banks(monkeypatch, card, dispatch, grid):
    monkeypatch.setenv("TILEWORK_CARD", card)
    device = ttnn.CreateDevice(0, dispatch_core_config=ttnn.DispatchCoreConfig(*dispatch))
    assert tuple(device.compute_with_storage_grid_size()) == grid
    assert ttnn.get_memory_view(device, L1).num_banks == grid[0] * grid[1]
    ttnn.close_device(device)


@pytest.mark.parametrize(
    "card, dispatch, message",
    [
        ("n150", (ETH, COL), "COL axis"),
        ("p150", (None, ROW), "ROW dispatch"),
        ("e150", (ETH,), "cannot dispatch from Ethernet"),
        ("n150", ("ETH",), "Invalid dispatch core type"),
    ],
)
def test_a_dispatch_that_the_card_lacks_is_refused(monkeypatch, card, dispatch, message):
    monkeypatch.setenv("TILEWORK_CARD", card)
    with pytest.raises(ValueError, match=message):
        ttnn.open_device(dispatch_core_config=ttnn.DispatchCoreConfig(*dispatch))


def test_worker_l1_size_sets_the_room_for_tensors():
    with ttnn.create_mesh_device(worker_l1_size=4096) as device:
        config = sharded("HEIGHT_SHARDED", 1, 1, (32, 64))
        kept = tiled(torch.zeros(32, 64), device, ttnn.bfloat16, memory_config=config)
        with pytest.raises(tilework.OutOfMemory):
            tiled(torch.zeros(1), device, memory_config=ttnn.L1_MEMORY_CONFIG)
        assert kept.buffer_address() == 1499136 - 4096
    with pytest.raises(ValueError, match="worker_l1_size"):
        ttnn.open_device(worker_l1_size=ttnn.get_max_worker_l1_unreserved_size() + 1)


def test_the_chips_of_a_card_are_separate_devices(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWORK_CARD", "t3k")
    assert (ttnn.get_num_devices(), ttnn.get_pcie_device_ids()) == (8, [0, 1, 2, 3])
    assert ttnn.cluster.get_cluster_type() is ttnn.cluster.ClusterType.T3K
    with (
        ttnn.manage_config("tmp_dir", tmp_path),
        open(ttnn.cluster.serialize_cluster_descriptor()) as file,
    ):
        assert file.read().count("wormhole_b0") == 8
    devices = ttnn.CreateDevices([0, 7])
    a, b = (tiled(torch.ones(2), device) for device in devices.values())
    assert (a.device().id(), b.device().id()) == (0, 7)
    with pytest.raises(RuntimeError, match="same device"):
        a + b
    ttnn.CloseDevices(devices)
    with pytest.raises(RuntimeError, match="index 8 out of range"):
        ttnn.open_device(8)
    with ttnn.create_mesh_device(ttnn.MeshShape(1, 1), offset=ttnn.MeshCoordinate(1, 2)) as mesh:
        assert mesh.get_device_ids() == [6]
    with ttnn.create_mesh_device() as mesh:
        assert mesh.shape == (2, 4)


def test_the_program_cache_counts_until_it_is_disabled(device):
    x = tiled(torch.ones(32, 32), device)
    counts = []
    steps = [
        device.id,
        device.id,
        device.disable_and_clear_program_cache,
        device.enable_program_cache,
    ]
    for step in steps:
        step()
        ttnn.relu(x)
        counts.append(device.num_program_cache_entries())
    device.clear_program_cache()
    assert [*counts, device.num_program_cache_entries()] == [1, 1, 0, 1, 0]


def test_a_mesh_of_one_keeps_the_whole_tensor(device):
    values = torch.randn(4, 6)
    config = ttnn.MeshMapperConfig([ttnn.PlacementReplicate(), ttnn.PlacementShard(0)])
    for mapper in (
        ttnn.ReplicateTensorToMesh(device),
        ttnn.ShardTensorToMesh(device, dim=-1),
        ttnn.ShardTensor2dMesh(device, (1, 1), (None, 1)),
        ttnn.create_mesh_mapper(device, config),
        ttnn.create_mesh_mapper(device, ttnn.MeshMapperConfig(row_dim=0, col_dim=None)),
    ):
        (shard,) = ttnn.get_device_tensors(tiled(values, device, mesh_mapper=mapper))
        composer = ttnn.create_mesh_composer(device, ttnn.MeshComposerConfig(0, 1))
        assert torch.equal(ttnn.to_torch(shard, mesh_composer=composer), values)
        assert torch.equal(ttnn.aggregate_tensor(shard, composer).to_torch(), values)


def test_mappers_and_composers_are_checked(device):
    values = torch.ones(2, 2)
    with pytest.raises(RuntimeError, match="dim 2 is out of range"):
        ttnn.from_torch(values, mesh_mapper=ttnn.ShardTensorToMesh(device, 2))
    with ttnn.distribute(ttnn.ConcatMeshToTensor(device, -3)):
        tensor = ttnn.from_torch(values)
        with pytest.raises(RuntimeError, match="dim -3 is out of range"):
            ttnn.to_torch(tensor)
    with pytest.raises(TypeError, match="CppMeshToTensor"):
        ttnn.to_torch(tensor, mesh_composer=ttnn.ReplicateTensorToMesh(device))
    with pytest.raises(RuntimeError, match="does not match"):
        ttnn.ShardTensor2dMesh(device, (2, 4), (0, 1))


def test_a_submesh_has_the_options_of_its_mesh_and_closes_with_it(device):
    (submesh,) = device.create_submeshes(ttnn.MeshShape(1, 1))
    assert device.get_submeshes() == [submesh]
    assert ttnn.get_memory_view(submesh, ttnn.BufferType.L1_SMALL).total_bytes_per_bank == 32768
    tensor = tiled(torch.ones(2), submesh)
    with pytest.raises(RuntimeError, match="does not fit"):
        device.create_submesh(ttnn.MeshShape(1, 2))
    ttnn.close_mesh_device(device)
    assert not tensor.is_allocated()


def test_memory_reports_have_a_line_for_each_new_program(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = tiled(torch.ones(32, 32), device)
    ttnn.device.EnableMemoryReports()
    try:
        kept = [ttnn.neg(x), ttnn.neg(x), ttnn.exp(x)]
    finally:
        ttnn.device.DisableMemoryReports()
    ttnn.sqrt(kept[0])
    text = (tmp_path / "generated/reports/program_memory_usage_summary.csv").read_text()
    rows = [line.split(",") for line in text.splitlines() if ",DRAM," in line]
    assert [(row[0], int(row[4])) for row in rows] == [("ttnn.neg", 8192), ("ttnn.exp", 16384)]


def test_the_memory_view_shows_blocks_and_holes(device, tmp_path, monkeypatch):
    tensors = [tiled(torch.ones(32, 32 * 13), device) for _ in range(3)]
    tensors.pop(1)
    view = ttnn.get_memory_view(device, ttnn.BufferType.DRAM)
    table = [(int(block["address"]), block["allocated"]) for block in view.block_table]
    assert table == [(0, "yes"), (8192, "no"), (16384, "yes"), (24576, "no")]
    assert view.total_bytes_free_per_bank - view.largest_contiguous_bytes_free_per_bank == 8192
    found = [(info.address, info.max_size_per_bank) for info in reports.get_buffers(device)]
    assert found == [(tensor.buffer_address(), 8192) for tensor in tensors]
    assert reports.get_buffer_pages(device) == []
    monkeypatch.chdir(tmp_path)
    ttnn.dump_device_memory_state(device, "a_")
    report = tmp_path / "generated/reports/a_detailed_memory_usage.csv"
    assert "DRAM,16384,8192,yes" in report.read_text()
    ttnn.device.DeallocateBuffers(device)
    assert reports.get_buffers(device) == [] and not tensors[0].is_allocated()


ND = ttnn.MemoryConfig(L1, ttnn.NdShardSpec([1, 32, 64], cores(0, 0, 3, 0)))


@pytest.mark.parametrize(
    "config, last_page_core",
    [
        (ttnn.L1_MEMORY_CONFIG, (1, 2)),
        (sharded("HEIGHT_SHARDED", 2, 2, (64, 96)), (0, 1)),
        (sharded("WIDTH_SHARDED", 2, 1, (192, 64)), (1, 0)),
        (sharded("BLOCK_SHARDED", 3, 2, (128, 64)), (1, 1)),
        (ND, (3, 0)),
    ],
)
def test_each_page_in_l1_has_a_place_of_its_own(device, config, last_page_core):
    tensor = tiled(torch.ones(3, 64, 96), device, memory_config=config)
    pages = sorted(reports.get_buffer_pages(device), key=lambda page: page.page_index)
    assert [page.page_index for page in pages] == list(range(18))
    assert len({(page.bank_id, page.page_address) for page in pages}) == 18
    assert (pages[-1].core_x, pages[-1].core_y) == last_page_core
    end = max(page.page_address + page.page_size for page in pages)
    assert 0 < end - tensor.buffer_address() <= l1_used(device)


def test_global_semaphores_and_circular_buffers_take_l1(device):
    semaphore = ttnn.create_global_semaphore(device, cores(0, 0, 3, 3), 7)
    ttnn.reset_global_semaphore_value(semaphore, 9)
    assert semaphore._counters.to_torch().tolist() == [[9]] * 16
    assert ttnn.get_global_semaphore_address(semaphore) == 1499136 - 32768 - 32
    mapping = [(ttnn.CoreCoord(0, 0), cores(1, 0, 2, 0))]
    buffer = ttnn.create_global_circular_buffer(device, mapping, 3200)
    assert l1_used(device) == 32 + 3200 + 128
    del semaphore, buffer
    with pytest.raises(tilework.OutOfMemory):
        ttnn.create_global_circular_buffer(device, mapping, 1 << 21)
    with pytest.raises(RuntimeError, match="Duplicate"):
        ttnn.create_global_circular_buffer(device, mapping * 2, 32)
    with pytest.raises(RuntimeError, match="L1 buffer types"):
        ttnn.create_global_semaphore(device, cores(0, 0, 0, 0), 0, ttnn.BufferType.DRAM)
    assert l1_used(device) == 0


def test_a_loaded_sub_device_manager_takes_l1(device):
    def allocate():
        config = sharded("HEIGHT_SHARDED", 1, 1, (32 * 400, 32))
        return tiled(torch.ones(32, 32), device, ttnn.bfloat16, memory_config=config)

    halves = [ttnn.SubDevice([cores(0, y, 7, y + 3)]) for y in (0, 4)]
    manager = device.create_sub_device_manager(halves, 600_000)
    kept = allocate()
    with pytest.raises(tilework.OutOfMemory, match="local_l1_size"):
        device.load_sub_device_manager(manager)
    del kept
    device.load_sub_device_manager(manager)
    device.set_sub_device_stall_group([ttnn.SubDeviceId(1)])
    with pytest.raises(tilework.OutOfMemory):
        allocate()
    with pytest.raises(RuntimeError, match="Cannot remove active"):
        device.remove_sub_device_manager(manager)
    device.clear_loaded_sub_device_manager()
    assert allocate().is_allocated()
    with pytest.raises(RuntimeError, match="index 1 out of bounds"):
        ttnn.synchronize_device(device, sub_device_ids=[ttnn.SubDeviceId(1)])
    for parts, message in (
        (halves * 2, "intersect"),
        ([ttnn.SubDevice([cores(0, 0, 8, 0)])], "grid"),
    ):
        with pytest.raises(RuntimeError, match=message):
            device.create_sub_device_manager(parts, 0)


def test_the_second_queue_must_be_asked_for(device):
    x = tiled(torch.ones(2), device)
    for use in lambda: ttnn.neg(x, queue_id=1), lambda: ttnn.record_event(device, 1):
        with pytest.raises(RuntimeError, match="cq_id 1 is out of range"):
            use()
    with ttnn.create_mesh_device(num_command_queues=2) as other, ttnn.command_queue(1):
        y = ttnn.neg(tiled(torch.ones(2), other, cq_id=1), cq_id=ttnn.QueueId(1))
        event = ttnn.record_event(other)
        ttnn.wait_for_event(0, event)
        assert (event.cq_id, stored(y).tolist()) == (1, [-1, -1])
    assert ttnn.get_current_command_queue_id_for_thread() == 0


def test_two_threads_share_a_device(device):
    results = {}

    def count(step):
        total = tiled(torch.zeros(64, 64), device)
        for _ in range(300):
            total = ttnn.add(total, step, memory_config=ttnn.L1_MEMORY_CONFIG)
            reports.get_buffers(device)
        results[step] = stored(total).unique().tolist()

    threads = [threading.Thread(target=count, args=(step,)) for step in (1, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: [300], 3: [900]}
    assert reports.get_buffers(device) == []


def run_python(source):
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_exit_with_an_open_device_is_silent_and_needs_no_torch():
    source = """if True:
        import sys, ttnn
        device = ttnn.open_device(device_id=0, trace_region_size=4096)
        kept = ttnn.neg(ttnn.ones([32, 32], layout=ttnn.TILE_LAYOUT, device=device))
        ttnn.begin_trace_capture(device)
        traced = ttnn.neg(kept)
        assert not {"torch", "numpy", "sqlite3"} & set(sys.modules)
    """
    assert run_python(source) == ""


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="counts Linux's pages")
def test_a_long_loop_does_not_grow_the_process():
    source = """if True:
        import sys, ttnn
        device = ttnn.open_device(device_id=0)
        x = ttnn.ones([32, 32], layout=ttnn.TILE_LAYOUT, device=device)
        def run(rounds):
            for _ in range(rounds):
                y = ttnn.add(x, x, memory_config=ttnn.L1_MEMORY_CONFIG)
                ttnn.deallocate(ttnn.reshape(ttnn.relu(y), [1, 32, 32]))
                try:
                    ttnn.reshape(x, [3])
                except RuntimeError:
                    pass
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]), sys.getallocatedblocks()
        before, after = run(6000), run(20_000)  # the ledger's history has a bound to reach
        print(after[0] - before[0], after[1] - before[1])
    """
    pages, python_blocks = map(int, run_python(source).split())
    assert pages < 64 and python_blocks < 1000
