"""Specs as upstream's C++ prints them, which is what its tools parse."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tilework._report.entries import Spec, Tensor


def formats(shape: Sequence[int], dtype: str, layout: str) -> tuple[str, str, str]:
    return f"Shape({list(shape)})", f"DataType::{dtype.upper()}", f"Layout::{layout}"


def cores(ranges: Iterable[Sequence[int]]) -> str:
    return "{" + ", ".join("[(x={},y={}) - (x={},y={})]".format(*each) for each in ranges) + "}"


def memory_config(
    layout: str,
    memory: str,
    ranges: Iterable[Sequence[int]],
    shard_shape: tuple[int, int],
    column_major: bool,
) -> str:
    shard = "std::nullopt"
    if layout != "INTERLEAVED":
        (height, width), order = shard_shape, "COL_MAJOR" if column_major else "ROW_MAJOR"
        shard = (
            f"ShardSpec(grid={cores(ranges)},shape={{{height}, {width}}},"
            f"orientation=ShardOrientation::{order},halo=0)"
        )
    return (
        f"MemoryConfig(memory_layout=TensorMemoryLayout::{layout},"
        f"buffer_type=BufferType::{memory},shard_spec={shard})"
    )


def memory_config_of(spec: Spec) -> str:
    shards = spec.cores, spec.shard_shape, spec.column_major
    return memory_config(spec.memory_layout, spec.memory, *shards)


def tensor(value: Tensor) -> str:
    shape, dtype, layout = formats(value.shape, value.dtype, value.layout)
    return (
        f"Tensor(storage={'Host' if value.is_on_host else 'Device'}Storage(),"
        f"tensor_spec=TensorSpec(logical_shape={shape},tensor_layout=TensorLayout(dtype={dtype},"
        f"layout={layout},memory_config={memory_config_of(value.spec)})))"
    )
