"""Collectives, against PyTorch on a stack of every chip's values."""

import pytest
import torch
from mesh_support import each_chip, on_each_chip, opened, spread

import tilework
import ttnn

FORMATS = [
    (ttnn.float32, ttnn.TILE_LAYOUT),
    (ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT),
    (ttnn.bfloat8_b, ttnn.TILE_LAYOUT),
    (ttnn.int32, ttnn.TILE_LAYOUT),
]


def groups_of(shape, axis):
    chips = torch.arange(shape[0] * shape[1]).view(shape)
    return [chips.flatten().tolist()] if axis is None else chips.movedim(axis, 1).tolist()


@pytest.mark.parametrize(("dtype", "layout"), FORMATS)
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 4), 0), ((2, 4), 1), ((1, 8), None), ((3, 4), None)]
)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_each_collective_gives_each_chip_its_values(monkeypatch, dtype, layout, shape, axis, dim):
    # Small integers, whose sums every format holds exactly. No share is a whole tile.
    values = torch.randint(-4, 5, (shape[0] * shape[1], 24, 24, 24)).float()
    with opened(monkeypatch, *shape) as mesh:
        x = on_each_chip(values, mesh, dtype=dtype, layout=layout)
        along, sender = {"cluster_axis": axis}, ttnn.MeshCoordinate(shape[0] - 1, 2)
        results = [
            ttnn.all_gather(x, dim, **along),
            ttnn.reduce_scatter(x, dim, **along),
            ttnn.all_reduce(x, **along),
            ttnn.mesh_partition(x, dim, **along),
            ttnn.experimental.all_to_all_async_generic(x, dim, 1, **along),
            ttnn.broadcast(x, sender, **along),
            *ttnn.all_broadcast(x, **along),
        ]
        assert {(result.dtype, result.layout) for result in results} == {(dtype, layout)}
        results = [each_chip(result).float() for result in results]
    for group in groups_of(shape, axis):
        inputs, size = values[group], len(group)
        for position, chip in enumerate(group):
            expected = [
                torch.cat(list(inputs), dim),
                inputs.sum(0).chunk(size, dim)[position],
                inputs.sum(0),
                values[chip].chunk(size, dim)[position],
                torch.cat([each.chunk(size, 1)[position] for each in inputs], dim),
                inputs[mesh.shape._index_of(sender) if axis is None else sender[axis]],
                *inputs,
            ]
            for result, wanted in zip(results, expected, strict=True):
                assert torch.equal(result[chip], wanted)


def test_a_sum_is_rounded_once(mesh):
    values = torch.randn(8, 32, 64).bfloat16()
    total = sum(values.float())
    assert torch.equal(each_chip(ttnn.all_reduce(on_each_chip(values, mesh)))[3], total.bfloat16())


def test_point_to_point_writes_only_the_receiver(mesh):
    values, before = torch.randn(8, 3, 40), torch.randn(3, 40)
    x, output = on_each_chip(values, mesh), spread(before, mesh)
    ttnn.point_to_point(
        x, ttnn.MeshCoordinate(0, 6), ttnn.MeshCoordinate(0, 1), output_tensor=output
    )
    expected = before.repeat(8, 1, 1)
    expected[1] = values[6]
    assert torch.equal(each_chip(output), expected)


def test_the_asynchronous_spellings_write_their_persistent_buffers(mesh):
    values, weight = torch.randint(-3, 4, (8, 32, 256)).float(), torch.eye(256).roll(1, 0)
    x, ops = on_each_chip(values, mesh), ttnn.experimental
    cores = ttnn.num_cores_to_corerangeset(2, mesh.compute_with_storage_grid_size())
    flags = [ttnn.create_global_semaphore(mesh, cores, 0) for _ in range(3)]

    def buffer(*shape):
        return spread(torch.zeros(shape), mesh)

    gathered = buffer(256, 256)
    ops.all_gather_async(x, gathered, 0, flags, subdevice_id=ttnn.SubDeviceId(0), num_links=1)
    assert torch.equal(each_chip(gathered)[5], values.flatten(0, 1))
    with pytest.warns(tilework.PortabilityWarning, match="no longer takes"):
        ops.all_gather_async(x, gathered, 0, flags, persistent_intermediate_buffer=gathered)
    by_axis = ops.all_gather_async(x, 0, 1, mesh, ttnn.Topology.Linear, flags)
    assert torch.equal(each_chip(by_axis), each_chip(gathered))

    shares = torch.stack(values.sum(0).chunk(8, 1))
    buffers = [buffer(32, 256), buffer(32, 32)]
    ops.reduce_scatter_minimal_async(x, buffers, dim=1, multi_device_global_semaphore=flags)
    assert torch.equal(each_chip(buffers[1]), shares)
    total = ops.all_reduce_async(x, 8, flags, flags, flags, ttnn.ReduceType.Sum)
    assert torch.equal(each_chip(total)[2], values.sum(0))
    turned = ops.all_to_all_async(x, None, buffer(256, 32), 0, 1, flags[0])
    assert torch.equal(each_chip(turned)[1], values.flatten(0, 1)[:, 32:64])

    w, offset = spread(weight, mesh), ttnn.CoreCoord(0, 4)
    _, product = ops.all_gather_matmul_async(x, w, None, 0, flags, offset)
    assert torch.equal(each_chip(product)[0], values.flatten(0, 1) @ weight)
    _, scattered = ops.matmul_reduce_scatter_async(x, w, *buffers, 1, flags, offset)
    assert torch.equal(each_chip(scattered), torch.stack((values.sum(0) @ weight).chunk(8, 1)))

    with pytest.raises(RuntimeError, match="only sums"):
        ops.all_reduce_async(x, 8, flags, flags, flags, ttnn.ReduceType.Max)
    with pytest.raises(TypeError, match="incompatible arguments"):
        ops.all_gather_async(x, 0, "no semaphore")


def test_a_dry_collective_has_a_shape_and_no_values(mesh):
    x = on_each_chip(torch.randn(8, 32, 32), mesh)
    with tilework.dry_run():
        planned = ttnn.all_gather(x, 1)
    assert ttnn.all_reduce(planned).shape == [32, 256]
    with pytest.raises(tilework.NoValues):
        ttnn.get_device_tensors(ttnn.all_reduce(planned))[4].to_list()
    assert each_chip(x).isfinite().all()


def test_misuse_is_refused(monkeypatch, mesh):
    x = spread(torch.randn(32, 20), mesh)
    here = ttnn.MeshCoordinate(0, 1)
    for call, phrase in [
        (lambda: ttnn.all_gather(x, 2), "dim"),
        (lambda: ttnn.all_gather(x, 0, cluster_axis=2), "cluster_axis 2 is out of range"),
        (lambda: ttnn.all_gather(x, 0, cluster_axis=0), "num_devices > 1"),
        (lambda: ttnn.all_gather(x, 0, output_tensor=x), "output_tensor is"),
        (lambda: ttnn.all_reduce(x, num_links=0), "num_links"),
        (lambda: ttnn.all_reduce(x.cpu()), "on the host"),
        (lambda: ttnn.reduce_scatter(x, 1), "the number of chips"),
        (lambda: ttnn.broadcast(x, ttnn.MeshCoordinate(1, 0)), "out of bounds"),
        (lambda: ttnn.point_to_point(x, here, here), "same device"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            call()
    unlinked = opened(monkeypatch, 1, 2, fabric=ttnn.FabricConfig.DISABLED)
    with unlinked as pair, pytest.raises(RuntimeError, match="set_fabric_config"):
        ttnn.all_reduce(spread(torch.ones(2, 2), pair))


def test_a_tensor_on_the_first_chips_makes_them_the_group(mesh):
    values = torch.randint(-4, 5, (3, 6, 40)).float()
    placements = [ttnn.PlacementReplicate(), ttnn.PlacementShard(0)]
    mapper = ttnn.create_mesh_mapper(mesh, ttnn.MeshMapperConfig(placements, ttnn.MeshShape(1, 3)))
    x = ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper)
    assert torch.equal(each_chip(ttnn.all_gather(x, 0)), values.expand(3, -1, -1, -1))
    assert torch.equal(each_chip(ttnn.all_reduce(x)), values.sum(0).expand(3, 1, -1, -1))
    assert torch.equal(each_chip(ttnn.reduce_scatter(x, 1)), values.sum(0).view(3, 1, 2, 40))
    with pytest.raises(RuntimeError, match="must have a shard of the input"):
        ttnn.broadcast(x, ttnn.MeshCoordinate(0, 5))
    with pytest.raises(RuntimeError, match="if there is no cluster_axis"):
        ttnn.all_gather(x, 0, cluster_axis=1)
