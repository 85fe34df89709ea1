"""Enums, shapes and the descriptions of cores and memory.

Each class has a `_spelling`: the plain data that the C library takes for it.
"""

from __future__ import annotations

import enum

from ttnn._cores import CoreCoord as CoreCoord
from ttnn._cores import CoreGrid as CoreGrid
from ttnn._cores import CoreRange as CoreRange
from ttnn._cores import CoreRangeSet as CoreRangeSet
from ttnn._memory import MemoryConfig as MemoryConfig
from ttnn._memory import NdShardSpec as NdShardSpec
from ttnn._memory import ShardSpec as ShardSpec
from ttnn._memory import Tile as Tile
from ttnn._values import TILE_SIZE as TILE_SIZE
from ttnn._values import Arch as Arch
from ttnn._values import BufferType as BufferType
from ttnn._values import DataType as DataType
from ttnn._values import Layout as Layout
from ttnn._values import MathFidelity as MathFidelity
from ttnn._values import Shape as Shape
from ttnn._values import ShardDistributionStrategy as ShardDistributionStrategy
from ttnn._values import ShardOrientation as ShardOrientation
from ttnn._values import ShardShapeAlignment as ShardShapeAlignment
from ttnn._values import ShardStrategy as ShardStrategy
from ttnn._values import StorageType as StorageType
from ttnn._values import TensorMemoryLayout as TensorMemoryLayout
from ttnn._values import _Enum as _Enum
from ttnn._values import _Value as _Value


class UnaryWithParam(_Value):
    """An activation to fuse, with the numbers that its op takes."""

    def __init__(self, op_type: enum.Enum, *params: float) -> None:
        self.op_type, self.params = op_type, params

    @property
    def _spelling(self) -> tuple[object, ...]:
        return self.op_type, *self.params
