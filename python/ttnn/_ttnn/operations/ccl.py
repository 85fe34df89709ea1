"""Upstream's private name for this enum, which its models use."""

from ttnn._fabric import Topology

__all__ = ["Topology"]
