"""Ops that upstream calls experimental."""

from ttnn import _schemas

globals().update(_schemas.operations_in("experimental"))
