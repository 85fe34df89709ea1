"""The names that a case may use. Runs under upstream's Python too, which may be 3.10."""

from __future__ import annotations

import hashlib
import importlib.metadata
import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

import ttnn

DTYPES = {
    "bf16": ttnn.bfloat16,
    "f32": ttnn.float32,
    "bf8": ttnn.bfloat8_b,
    "bf4": ttnn.bfloat4_b,
    "i32": ttnn.int32,
    "u32": ttnn.uint32,
    "u16": ttnn.uint16,
    "u8": ttnn.uint8,
}
BUFFER_TYPES = (ttnn.BufferType.DRAM, ttnn.BufferType.L1, ttnn.BufferType.L1_SMALL)
ODD_FLOATS = [0.0, -0.0, 1e-40, -1e-38, 3.4e38, float("inf"), -float("inf"), 1.00390625, 1.01171875]


def cores(x: int, y: int) -> ttnn.CoreRangeSet:
    return ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))})


def _orientation(by_column: bool) -> ttnn.ShardOrientation:
    return ttnn.ShardOrientation.COL_MAJOR if by_column else ttnn.ShardOrientation.ROW_MAJOR


def sharded(
    layout: str,
    grid: tuple[int, int],
    shard: Sequence[int],
    by_column: bool = False,
    buffer: str = "L1",
) -> ttnn.MemoryConfig:
    spec = ttnn.ShardSpec(cores(*grid), list(shard), _orientation(by_column))
    return ttnn.MemoryConfig(
        getattr(ttnn.TensorMemoryLayout, layout), getattr(ttnn.BufferType, buffer), spec
    )


def nd(grid: tuple[int, int], shard: Sequence[int], buffer: str = "L1") -> ttnn.MemoryConfig:
    spec = ttnn.NdShardSpec(ttnn.Shape(list(shard)), cores(*grid))
    return ttnn.MemoryConfig(getattr(ttnn.BufferType, buffer), spec)


def compute(**options: Any) -> Any:
    return ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi2, **options)


def values(shape: Sequence[int], kind: str = "normal", seed: int = 0) -> torch.Tensor:
    """From Python's generator, whose stream does not depend on PyTorch's version."""
    source = random.Random(seed)
    draws: dict[str, Callable[[], float]] = {
        "normal": lambda: source.gauss(0, 1),
        "wide": lambda: source.gauss(0, 1) * 2.0 ** source.randint(-12, 12),
        "ties": lambda: source.randint(-1024, 1024) / 512,
        "odd": lambda: source.choice(ODD_FLOATS) if source.random() < 0.1 else source.gauss(0, 1),
        "nan": lambda: float("nan") if source.random() < 0.05 else source.gauss(0, 1),
        "integer": lambda: source.randrange(256),
    }
    dtype = torch.int32 if kind == "integer" else torch.float32
    numbers = [draws[kind]() for _ in range(torch.Size(shape).numel())]
    return torch.tensor(numbers, dtype=dtype).reshape(tuple(shape))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def digest_of_values(tensor: ttnn.Tensor) -> str:
    """Any NaN counts as any other."""
    numbers = ttnn.to_torch(tensor).to(torch.float64)
    return digest(numbers.masked_fill(numbers.isnan(), float("nan")).numpy().tobytes())


class Vocabulary:
    """What one case has made on a device. Operands live until the case has been described."""

    def __init__(self, device: ttnn.Device, folder: Path, side: str) -> None:
        self.device, self.folder, self.side = device, folder, side
        self.operands: list[ttnn.Tensor] = []
        self.facts: dict[str, Any] = {}

    def names(self) -> dict[str, Any]:
        return {
            **DTYPES,
            **{f.__name__: f for f in (cores, nd, compute, values)},
            **{f.__name__: f for f in (self.host, self.churn, self.dump, self.load, self.banks)},
            "card": self.card,
            "ttnn": ttnn,
            "torch": torch,
            "device": self.device,
            "DRAM": ttnn.DRAM_MEMORY_CONFIG,
            "L1": ttnn.L1_MEMORY_CONFIG,
            "TILE": ttnn.TILE_LAYOUT,
            "ROWS": ttnn.ROW_MAJOR_LAYOUT,
            "tiles": partial(self._operand, ttnn.TILE_LAYOUT),
            "rows": partial(self._operand, ttnn.ROW_MAJOR_LAYOUT),
            "height": partial(sharded, "HEIGHT_SHARDED"),
            "width": partial(sharded, "WIDTH_SHARDED"),
            "block": partial(sharded, "BLOCK_SHARDED"),
        }

    def _operand(
        self,
        layout: ttnn.Layout,
        shape: Sequence[int],
        dtype: ttnn.DataType = ttnn.bfloat16,
        memory: ttnn.MemoryConfig = ttnn.DRAM_MEMORY_CONFIG,
    ) -> ttnn.Tensor:
        made = ttnn.allocate_tensor_on_device(
            ttnn.Shape(list(shape)), dtype, layout, self.device, memory
        )
        self.operands.append(made)
        return self.operands[-1]

    def host(self, shape: Sequence[int], dtype: ttnn.DataType = ttnn.bfloat16) -> ttnn.Tensor:
        return ttnn.from_torch(torch.zeros(tuple(shape)), dtype)

    def card(self) -> None:
        grid = self.device.compute_with_storage_grid_size()
        self.facts["card"] = {
            "grid": [grid.x, grid.y],
            "dram_banks": self.device.dram_grid_size().x,
            "l1_bytes": ttnn.get_memory_view(self.device, ttnn.BufferType.L1).total_bytes_per_bank,
            "torch": torch.__version__,
        }
        if self.side == "upstream":
            self.facts["card"]["ttnn"] = importlib.metadata.version("ttnn")

    def banks(self) -> None:
        """Notes the sizes of the banks, and their blocks and holes."""
        views = [ttnn.get_memory_view(self.device, kind) for kind in BUFFER_TYPES]
        self.facts["memory view"] = [
            [
                view.num_banks,
                view.total_bytes_per_bank,
                view.total_bytes_allocated_per_bank,
                view.total_bytes_free_per_bank,
                view.largest_contiguous_bytes_free_per_bank,
                sorted(
                    [int(b["address"]), int(b["size"]), b["allocated"]] for b in view.block_table
                ),
            ]
            for view in views
        ]

    def churn(self, steps: Sequence[str | int]) -> None:
        """Makes a tensor for each text, and for a number frees that one of the live tensors."""
        names, addresses = self.names(), []
        for step in steps:
            if isinstance(step, int):
                if self.operands:
                    self.operands.pop(step % len(self.operands)).deallocate()
                continue
            try:
                addresses.append(eval(step, names).buffer_address())
            except RuntimeError as error:
                if "Out of Memory" not in str(error):
                    raise
                addresses.append(None)
        self.facts["address sequence"] = addresses
        self.banks()

    def dump(self, name: str, tensor: ttnn.Tensor) -> ttnn.Tensor:
        """Writes a host tensor, and notes the packed bytes that follow the file's header."""
        path = self.folder / f"{self.side}-{name}.tensorbin"
        ttnn.dump_tensor(str(path), tensor)
        data = path.read_bytes()
        self.facts["packed bytes"] = digest(data[8 + int.from_bytes(data[:8], "little") :])
        self.facts["host values"] = digest_of_values(tensor)
        return tensor

    def load(self, writer: str, name: str) -> ttnn.Tensor:
        tensor = ttnn.load_tensor(str(self.folder / f"{writer}-{name}.tensorbin"))
        self.facts[f"values of a file by {writer}"] = digest_of_values(tensor)
        return tensor
