"""Ops that upstream calls experimental."""

from ttnn import _async_collectives, _schemas

globals().update(_schemas.operations_in("experimental") | _async_collectives.OPERATIONS)
