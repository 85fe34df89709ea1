"""Attention, and the ops around it."""

from ttnn import _schemas

globals().update(_schemas.operations_in("transformer"))
