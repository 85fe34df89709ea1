"""Filling and updating caches of keys and values."""

from ttnn import _schemas

globals().update(_schemas.operations_in("kv_cache"))
