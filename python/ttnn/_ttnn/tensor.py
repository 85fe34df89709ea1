"""Upstream's private names for classes, which its models use in annotations."""

from ttnn._tensor import Tensor as Tensor
from ttnn.types import MemoryConfig as MemoryConfig
