"""Models name this enum in their annotations, even those that run on one chip."""

from ttnn._fabric import Topology

__all__ = ["Topology"]
