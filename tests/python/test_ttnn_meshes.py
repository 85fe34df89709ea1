"""Meshes: mappers, ops on every chip, shared memory, files, traces and reports."""

import pytest
import torch
from mesh_support import each_chip, on_each_chip, opened, spread
from ttnn_support import assert_near

import tilework
import ttnn


def joined(tensor, mesh, dim):
    return ttnn.to_torch(tensor, mesh_composer=ttnn.ConcatMeshToTensor(mesh, dim))


def test_meshes_and_submeshes_name_their_chips(monkeypatch):
    with opened(monkeypatch, 2, 4) as whole:
        halves = whole.create_submeshes(ttnn.MeshShape(2, 2))
        assert [half.get_device_ids() for half in halves] == [[0, 1, 4, 5], [2, 3, 6, 7]]
        values = torch.randn(4, 40)
        assert torch.equal(joined(-1 * spread(values, halves[1], 0), halves[1], 0), -values)
        with pytest.raises(RuntimeError, match="same device"):
            spread(values, halves[0]) + spread(values, halves[1])
        with pytest.raises(RuntimeError, match="does not fit within parent mesh"):
            whole.create_submesh(ttnn.MeshShape(2, 2), ttnn.MeshCoordinate(0, 3))
        with pytest.raises(RuntimeError, match="same number of devices"):
            whole.reshape(ttnn.MeshShape(1, 4))
        left = spread(values, halves[0])
    assert not left.is_allocated()
    with pytest.raises(RuntimeError, match="too big.*galaxy has 32"):
        ttnn.open_mesh_device(ttnn.MeshShape(8, 4))
    monkeypatch.setenv("TILEWORK_CARD", "galaxy")
    with ttnn.create_mesh_device() as galaxy:
        assert galaxy.shape == (8, 4)
        assert (galaxy.core_grid.x, galaxy.core_grid.y) == (8, 9)


@pytest.mark.parametrize("dims", [(0, 2), (2, 1), (None, -1), (1, None)])
def test_a_grid_of_shards_is_split_and_joined(monkeypatch, dims):
    values = torch.randn(2, 6, 20)
    with opened(monkeypatch, 2, 2) as square:
        mapper = ttnn.ShardTensor2dMesh(square, (2, 2), dims)
        host = ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT)
        tensor = ttnn.distribute_tensor(host, mapper, square)

        def halves(whole, dim):
            return [whole, whole] if dim is None else whole.chunk(2, dim)

        expected = [shard for row in halves(values, dims[0]) for shard in halves(row, dims[1])]
        assert torch.equal(each_chip(tensor), torch.stack(expected))
        if None not in dims:
            whole = ttnn.aggregate_tensor(tensor, ttnn.ConcatMesh2dToTensor(square, (2, 2), dims))
            assert whole.layout is ttnn.TILE_LAYOUT
            assert torch.equal(ttnn.to_torch(whole), values)


def test_shards_are_even_and_may_leave_chips_empty(mesh):
    values = torch.randn(3, 30)
    few = spread(values, mesh, 0)
    assert len(ttnn.get_device_tensors(few)) == 3
    assert torch.equal(joined(few + few, mesh, 0), 2 * values)
    with pytest.raises(RuntimeError, match="every chip of the mesh must have a shard"):
        ttnn.all_gather(few, 0, cluster_axis=1)
    with pytest.raises(RuntimeError, match="Shard shape mismatch.*pad it to 32"):
        spread(values, mesh, 1)
    with pytest.raises(RuntimeError, match="Supply a mesh composer"):
        ttnn.to_torch(few)


def test_a_write_to_a_replicated_tensor_stays_on_its_chip(mesh):
    base, steps = torch.randn(1, 1, 32, 32), torch.randn(8, 1, 32, 32)
    total, untouched = spread(base, mesh), spread(base, mesh)
    ttnn.add_(total, spread(steps, mesh, 0))
    assert torch.equal(joined(total, mesh, 0), base + steps)

    cache = ttnn.zeros([1, 1, 32, 32], ttnn.float32, ttnn.TILE_LAYOUT, mesh)
    ttnn.update_cache(cache, spread(steps[:, :, :1], mesh, 0), 5)
    expected = torch.zeros(8, 1, 32, 32)
    expected[:, :, 5] = steps[:, :, 0]
    assert torch.equal(joined(cache, mesh, 0), expected)

    shards = ttnn.get_device_tensors(untouched)
    ttnn.multiply_(shards[3], 2.0)
    factors = torch.tensor([1, 1, 1, 2, 1, 1, 1, 1]).view(8, 1, 1, 1)
    assert torch.equal(joined(untouched, mesh, 0), base * factors)
    two = ttnn.combine_device_tensors(shards[2:4])
    assert torch.equal(joined(two, mesh, 0), base * factors[2:4])
    with pytest.raises(RuntimeError, match="shards of different chips"):
        shards[0] + shards[1]


def test_chips_allocate_in_lock_step_and_fill_up_together(mesh):
    x = spread(torch.randn(8, 32, 32), mesh, 0)
    on_one_chip = ttnn.exp(ttnn.get_device_tensors(x)[5])
    with tilework.record() as run:
        ttnn.neg(x)
    assert len({op.outputs[0].buffer.address for op in run.ops}) == 1
    assert run.ops[0].outputs[0].buffer.address > on_one_chip.buffer_address()
    with tilework.dry_run():
        weights = torch.empty(8 << 15, 1 << 15, dtype=torch.bfloat16, device="meta")
        assert spread(weights, mesh, 0).shape == [1 << 15, 1 << 15]
        with pytest.raises(tilework.OutOfMemory, match="Not enough space"):
            spread(weights, mesh)


def test_an_error_on_one_chip_names_it(mesh):
    indexes = torch.zeros(8, 32, dtype=torch.int32)
    indexes[6, 0] = 99
    options = {"dtype": ttnn.uint32, "layout": ttnn.ROW_MAJOR_LAYOUT}
    table = spread(torch.randn(4, 32).bfloat16(), mesh, layout=ttnn.ROW_MAJOR_LAYOUT)
    with pytest.raises(RuntimeError, match="on chip 6"):
        ttnn.embedding(spread(indexes, mesh, 0, **options), table)


def test_host_shards_move_both_ways(mesh):
    values = torch.randn(8, 3, 5)
    host = ttnn.from_host_shards([ttnn.from_torch(shard) for shard in values], mesh.shape)
    placed = spread(torch.zeros(3, 5), mesh, layout=ttnn.ROW_MAJOR_LAYOUT)
    ttnn.copy_host_to_device_tensor(host, placed)
    back = ttnn.allocate_tensor_on_host(placed.spec, mesh)
    ttnn.copy_device_to_host_tensor(placed, back)
    assert torch.equal(each_chip(back), values)
    assert repr(placed).count("ttnn.Tensor(") == 8
    with pytest.raises(RuntimeError, match="a shard for each chip"):
        ttnn.copy_device_to_host_tensor(placed, ttnn.from_torch(values[0]))


def test_files_keep_shards_and_store_copies_once(mesh, tmp_path):
    values = torch.randn(8, 32, 32)
    split, copied = tmp_path / "split.tensorbin", tmp_path / "copied.tensorbin"
    ttnn.dump_tensor(split, spread(values, mesh, 0))
    ttnn.dump_tensor(copied, spread(values, mesh))
    assert max(split.stat().st_size, copied.stat().st_size) < 1.1 * values.nbytes
    assert torch.equal(joined(ttnn.load_tensor(split, device=mesh), mesh, 0), values)
    assert torch.equal(each_chip(ttnn.load_tensor(copied, device=mesh))[7], values)
    with ttnn.manage_device(0) as chip, pytest.raises(RuntimeError, match="the device is one chip"):
        ttnn.load_tensor(split, device=chip)

    def cached(source, dim):
        options = {"memory_config": ttnn.DRAM_MEMORY_CONFIG, "cache_file_name": tmp_path / "cache"}
        mapper = ttnn.ShardTensorToMesh(mesh, dim)
        return joined(ttnn.as_tensor(source, device=mesh, mesh_mapper=mapper, **options), mesh, dim)

    cached(values, 0)
    assert torch.equal(cached(-values, 0), values)
    with pytest.warns(tilework.PortabilityWarning, match="not the tensor that was asked for"):
        assert torch.equal(cached(-values, 1), -values)


def test_a_trace_replays_collectives(mesh):
    weight = torch.randn(256, 32)
    x, split = spread(torch.zeros(32, 256), mesh, 1), spread(weight, mesh, 0)

    def model():
        return ttnn.relu(ttnn.all_reduce(x @ split))

    model()
    trace = ttnn.begin_trace_capture(mesh)
    y = model()
    ttnn.end_trace_capture(mesh, trace)
    for values in torch.randn(2, 32, 256):
        mapper = ttnn.ShardTensorToMesh(mesh, 1)
        host = ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, mesh_mapper=mapper)
        ttnn.copy_host_to_device_tensor(host, x)
        ttnn.execute_trace(mesh, trace)
        for shard in ttnn.get_device_tensors(y):
            assert_near(shard, (values @ weight).relu())


def test_a_recording_has_each_chip_and_the_bytes_that_reached_it(mesh, tmp_path):
    x = on_each_chip(torch.randn(8, 32, 256), mesh)
    size = 32 * 256 * 4
    with tilework.record() as run:
        ttnn.all_gather(x, 0)
        ttnn.reduce_scatter(x, 1)
        ttnn.point_to_point(x, ttnn.MeshCoordinate(0, 0), ttnn.MeshCoordinate(0, 2))
    assert [chip.name.split(" of ")[0] for chip in run.chips] == [f"chip {i}" for i in range(8)]
    assert [op.received for op in run.chips[2].ops] == [7 * size, 7 * size // 8, size]
    assert run.chips[2].received - run.chips[3].received == size
    run.save_html(tmp_path / "report.html")
    assert run.chips[7].name in (tmp_path / "report.html").read_text()
