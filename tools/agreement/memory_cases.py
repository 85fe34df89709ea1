"""Cases for the allocator and for tensors on the host. None of them runs a program."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator

from tools.agreement.sides import Case

FLOATS = ("bf16", "f32", "bf8", "bf4")
INTEGERS = ("i32", "u32", "u16", "u8")


def _up(value: int, step: int) -> int:
    return -(-value // step) * step


def random_shape(source: random.Random, largest: int) -> list[int]:
    leading = [source.randint(1, 3) for _ in range(source.randint(0, 2))]
    return [*leading, source.randint(1, largest), source.randint(1, largest)]


def random_memory(source: random.Random, shape: list[int], is_tiled: bool) -> str:
    """Any kind of memory config that can hold the shape, with short last shards and idle cores."""
    kind = source.choice(["DRAM", "DRAM", "L1", "L1", "height", "width", "block", "nd", "dram"])
    if kind in ("DRAM", "L1"):
        return kind
    unit = 32 if is_tiled else 1
    rows, columns = math.prod(shape[:-2]) * _up(shape[-2], unit), _up(shape[-1], unit)
    x, y, by_column = source.randint(1, 8), source.randint(1, 8), source.random() < 0.3

    def part(extent: int, count: int, step: int = unit) -> int:
        return _up(-(-extent // count), step)

    if kind == "height":
        return f"height(({x}, {y}), [{part(rows, x * y)}, {columns}], {by_column})"
    if kind == "width":
        return f"width(({x}, {y}), [{rows}, {part(columns, x * y, max(unit, 8))}], {by_column})"
    if kind == "dram":
        return f"width(({min(x, 7)}, 1), [{rows}, {part(columns, min(x, 7), 32)}], buffer='DRAM')"
    if kind == "block":
        down, across = (x, y) if by_column else (y, x)
        shard = [part(rows, down), part(columns, across, max(unit, 8))]
        return f"block(({x}, {y}), {shard}, {by_column})"
    shard = [source.randint(1, extent) for extent in shape[:-2]]
    return f"nd(({x}, {y}), {[*shard, part(shape[-2], x), part(shape[-1], y, max(unit, 8))]})"


def random_tensor(source: random.Random, largest: int) -> str:
    shape, dtype = random_shape(source, largest), source.choice(FLOATS + INTEGERS)
    is_tiled = dtype in ("bf8", "bf4") or source.random() < 0.6
    memory = random_memory(source, shape, is_tiled)
    return f"{'tiles' if is_tiled else 'rows'}({shape}, {dtype}, {memory})"


def allocations(source: random.Random) -> Iterator[Case]:
    for _ in range(120):
        yield Case("allocation", random_tensor(source, 400))
    for largest in (60, 300, 300, 900):
        for _ in range(5):
            steps: list[str | int] = [
                source.randrange(1000) if source.random() < 0.42 else random_tensor(source, largest)
                for _ in range(500)
            ]
            yield Case("allocation", f"churn({steps})")
    for options in (
        {"l1_small_size": 0},
        {"l1_small_size": 24576},
        {"l1_small_size": 1024, "trace_region_size": 1 << 20},
        {"l1_small_size": 0, "worker_l1_size": 1344544},
    ):
        code = "[tiles([64, 64]), tiles([64, 64], bf8, L1), banks()]"
        yield Case("allocation", code, options)


def host_tensors() -> Iterator[str]:
    shapes: list[list[int]] = [[32, 32], [2, 3, 37, 70], [45], [], [1, 1, 96, 16]]
    for seed, shape in enumerate(shapes):
        for dtype in FLOATS + INTEGERS:
            made = f"values({shape}, '{'normal' if dtype in FLOATS else 'integer'}', {seed})"
            for layout in ("TILE",) if dtype in ("bf8", "bf4") else ("TILE", "ROWS"):
                yield f"ttnn.from_torch({made}, {dtype}, layout={layout})"
    for dtype in FLOATS:
        for kind in ("wide", "ties", "odd", "nan"):
            yield f"ttnn.from_torch(values([64, 96], '{kind}'), {dtype}, layout=TILE)"
        yield f"ttnn.from_torch(values([64, 64]).bfloat16(), {dtype}, layout=TILE)"
        yield f"ttnn.from_torch(values([20, 40]), {dtype}, layout=TILE, pad_value=3.5)"
        for tile in ([16, 32], [32, 16], [16, 16], [8, 32], [2, 32], [1, 32]):
            yield f"ttnn.from_torch(values([40, 70]), {dtype}, layout=TILE, tile=ttnn.Tile({tile}))"
        for memory in ("L1", "height((2, 1), [32, 64])", "block((2, 2), [32, 32], True)"):
            yield f"ttnn.from_torch(values([50, 60]), {dtype}, layout=TILE, memory_config={memory})"
        for other in FLOATS:
            made = f"ttnn.from_torch(values([64, 64], 'wide'), {dtype}, layout=TILE)"
            yield f"ttnn.to_dtype({made}, {other})"
    yield "ttnn.to_layout(ttnn.from_torch(values([3, 20, 40]), bf16), TILE)"
    yield "ttnn.to_layout(ttnn.from_torch(values([3, 20, 40]), f32, layout=TILE), ROWS)"
    yield "ttnn.from_torch(values([3, 20, 40]), bf16).pad_to_tile(2.0)"
    yield "ttnn.from_torch(values([20, 40]), bf16, memory_config=width((3, 1), [20, 16]))"


def writes() -> Iterator[Case]:
    for number, code in enumerate(host_tensors()):
        yield Case("host", f"dump('{number}', {code})")


def reads() -> Iterator[Case]:
    """To be run when both sides have run `writes`."""
    for writer in ("upstream", "tilework"):
        for number, code in enumerate(host_tensors()):
            yield Case("file", f"load('{writer}', '{number}')  # {code}")
