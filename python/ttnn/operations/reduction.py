"""Upstream's home of `ReduceType`, which older code imports."""

from ttnn._schemas import ENUMS

ReduceType = ENUMS["ReduceType"]
