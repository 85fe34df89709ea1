"""Upstream's device operations, without the conversions around them."""

from ttnn import _schemas

globals().update(_schemas.operations_in("prim"))
