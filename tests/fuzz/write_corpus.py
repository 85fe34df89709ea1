"""Writes inputs for the fuzzers to start from, a folder for each. Usage: write_corpus.py FOLDER."""

import copy
import io
import itertools
import struct
import sys
import warnings
from pathlib import Path

import numpy
import torch
from numpy.lib.format import write_array
from torch import nn

import forge
import ttnn

sys.path.append(str(Path(__file__).parents[1] / "python"))
from aten_calls import CALLS
from compiling import Apply


def smallest_models():
    """One for each ATen op that the tests' calls end in, without the other calls."""
    inputs, seen = (torch.randn(2, 4, 5, 7),), set()
    for family in CALLS:
        whole = torch.export.export(Apply(family), inputs).module(check_guards=False)
        for index, node in enumerate(whole.graph.output_node().args[0]):
            if node is None or (name := str(node.target)) in seen:
                continue
            seen.add(name)
            graph = copy.deepcopy(whole.graph)
            graph.set_codegen(torch.fx.CodeGen())
            graph.output_node().args = (graph.output_node().args[0][index],)
            model = torch.fx.GraphModule(whole, graph)
            graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output"))
            model.recompile()
            yield name, model, list(inputs)


def models_for_passes():
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.MaxPool2d(2)
    yield "convolutions", nn.Sequential(*layers).eval(), [torch.randn(1, 2, 8, 8)]
    yield "encoder", nn.TransformerEncoderLayer(8, 2, 8).eval(), [torch.randn(3, 1, 8)]


def write_programs(folder):
    for name, model, inputs in itertools.chain(smallest_models(), models_for_passes()):
        path = folder / f"{name}.twp"
        forge.compile(model, inputs).program.save(path)
        whole = path.read_bytes()
        count, size = struct.unpack_from("<QQ", whole, 32)
        listing = bytes([count]) + whole[48 + 8 * count :][:size]  # see program_file.c
        path.with_suffix(".listing").write_bytes(listing)


def write_tensors(folder):
    cores = ttnn.CoreRangeSet([ttnn.CoreRange((0, 0), (1, 1))])
    shards = ttnn.ShardSpec(cores, [32, 32], ttnn.ShardOrientation.ROW_MAJOR)
    places = [
        ttnn.DRAM_MEMORY_CONFIG,
        ttnn.MemoryConfig(ttnn.TensorMemoryLayout.BLOCK_SHARDED, ttnn.BufferType.L1, shards),
        ttnn.MemoryConfig(ttnn.BufferType.L1, ttnn.NdShardSpec([1, 32, 32], cores)),
    ]
    formats = [(ttnn.bfloat4_b, "TILE"), (ttnn.bfloat16, "TILE"), (ttnn.uint8, "ROW_MAJOR")]
    device = ttnn.open_device(device_id=0)
    for index, (place, (dtype, layout)) in enumerate(itertools.product(places, formats)):
        options = {"layout": ttnn.Layout[layout], "device": device, "memory_config": place}
        tensor = ttnn.from_torch(torch.ones(1, 3, 5), dtype, **options)
        ttnn.dump_tensor(folder / f"{index}.tensorbin", tensor)


def write_arrays(folder):
    forms = [((), "C", 1), ((2, 3), "F", 2), ((2, 0, 3), "C", 3)]
    dtypes = ["<f4", ">f8", "<f2", "<i8", ">u8", "<u2", "i1", "?"]
    for index, (dtype, (shape, order, version)) in enumerate(itertools.product(dtypes, forms)):
        file = io.BytesIO()
        write_array(file, numpy.ones(shape, dtype, order), (version, 0))
        (folder / f"{index}.npy").write_bytes(file.getvalue())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    writers = {
        "npy_file": write_arrays,
        "tensor_file": write_tensors,
        "program_file": write_programs,
    }
    for target, write in writers.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
