"""Joins `forge.forge_property_utils` to the pytest plugin; neither may import the other."""

from contextvars import ContextVar

# The running test's `user_properties`, or None outside pytest.
current_properties: ContextVar[list[tuple[str, object]] | None] = ContextVar(
    "current_properties", default=None
)
