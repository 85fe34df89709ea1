"""What the tests of meshes share."""

import contextlib

import torch

import ttnn


@contextlib.contextmanager
def opened(monkeypatch, *shape, fabric=ttnn.FabricConfig.FABRIC_1D):
    monkeypatch.setenv("TILEWORK_CARD", "t3k" if shape[0] * shape[1] <= 8 else "galaxy")
    ttnn.set_fabric_config(fabric)
    try:
        with ttnn.create_mesh_device(ttnn.MeshShape(shape), trace_region_size=1 << 20) as mesh:
            yield mesh
    finally:
        ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


def spread(values, mesh, dim=None, layout=ttnn.TILE_LAYOUT, **options):
    mapper = ttnn.ReplicateTensorToMesh(mesh) if dim is None else ttnn.ShardTensorToMesh(mesh, dim)
    return ttnn.from_torch(values, layout=layout, device=mesh, mesh_mapper=mapper, **options)


def on_each_chip(values, mesh, **options):
    """Chip i gets values[i]."""
    return spread(values.flatten(0, 1), mesh, 0, **options)


def each_chip(tensor):
    return torch.stack([ttnn.to_torch(shard) for shard in ttnn.get_device_tensors(tensor)])
