"""What test_ranks.py runs, alone and under mpirun. The first argument names the function."""

import hashlib
import os
import signal
import sys
import time

import numpy

import ttnn


def open_mesh(*shape):
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    return ttnn.open_mesh_device(ttnn.MeshShape(shape), trace_region_size=1 << 20)


def split(mesh, dtype=ttnn.bfloat16):
    values = numpy.random.default_rng(0).normal(size=(8 * 8, 3, 40)).astype("float32")
    mapper = ttnn.ShardTensorToMesh(mesh, 0)
    return ttnn.from_torch(values, dtype, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper)


def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\n").encode())


def through_experts(mesh, x):
    def indexes(array):
        return ttnn.from_torch(array.astype("int32")[None, None], ttnn.uint16, device=mesh)

    rows = ttnn.to_layout(ttnn.typecast(x, ttnn.bfloat16), ttnn.ROW_MAJOR_LAYOUT)
    tokens = ttnn.reshape(rows, [1, 1, 8, -1])
    choices, mapping = indexes(numpy.arange(16).reshape(8, 2) * 3 % 8), indexes(numpy.eye(8))
    arrived, metadata = ttnn.all_to_all_dispatch(tokens, choices, mapping, cluster_axis=0)
    combined = ttnn.all_to_all_combine(arrived, metadata, mapping, cluster_axis=0)
    return [ttnn.to_layout(result, ttnn.TILE_LAYOUT) for result in (arrived, combined)]


def collectives():
    mesh, digest = open_mesh(2, 4), hashlib.sha256()
    corners = ttnn.MeshCoordinate(1, 3), ttnn.MeshCoordinate(0, 1)
    for dtype in ttnn.float32, ttnn.bfloat16, ttnn.bfloat8_b:
        x = ttnn.exp(split(mesh, dtype))
        results = [ttnn.point_to_point(x, *corners)]
        for axis in None, 0, 1:
            along = {"cluster_axis": axis}
            results += [
                ttnn.all_gather(x, 1, **along),
                ttnn.reduce_scatter(x, 2, **along),
                ttnn.all_reduce(x, **along),
                ttnn.broadcast(x, corners[0], **along),
                ttnn.experimental.all_to_all_async_generic(x, 1, 0, **along),
                *ttnn.all_broadcast(x, **along),
            ]
        results += through_experts(mesh, x)
        trace = ttnn.begin_trace_capture(mesh)
        results.append(ttnn.all_reduce(x))
        ttnn.end_trace_capture(mesh, trace)
        ttnn.execute_trace(mesh, trace)
        for result in results:
            wide = ttnn.typecast(result, ttnn.float32)
            digest.update(wide.to_numpy(ttnn.ConcatMeshToTensor(mesh, 0)).tobytes())
    readable = []
    for chip, shard in enumerate(ttnn.get_device_tensors(x)):
        try:
            shard.to_list()
            readable.append(chip)
        except RuntimeError as error:
            assert "is on rank" in str(error)
    say(digest.hexdigest(), *readable)


def models():
    import torch

    import torch_ttnn
    from examples import llama_mesh

    mesh = open_mesh(1, 8)
    model = llama_mesh.Llama(mesh, llama_mesh.Checkpoint(sys.argv[2]), 64)
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(5, 3), torch.randn(16, 5)
    with torch.no_grad():
        on_mesh = torch.compile(layer, backend=torch_ttnn.backend, options={"device": mesh})
        torch.testing.assert_close(on_mesh(x), layer(x))
    say(*model.generate(range(5, 45), 6))


def fails():
    x, rank = split(open_mesh(1, 8)), ttnn.distributed_context_get_rank()
    if rank == 1:
        {
            "disagrees": lambda: ttnn.all_gather(x, 1),
            "raises": lambda: 1 / 0,
            "returns": sys.exit,
            "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
            "stalls": lambda: time.sleep(300),
        }[sys.argv[2]]()
    ttnn.all_gather(x, 2)
    say("went on")


globals()[sys.argv[1]]()
