"""Process-wide settings, which start from the TILEWORK_* variables."""

from typing import NamedTuple

from tilework import _C


class Settings(NamedTuple):
    threads: int
    isa: str
    log_ops: bool


def settings() -> Settings:
    """The thread count, the instruction set, and whether each op is logged."""
    return Settings(*_C.get_settings())


def configure(
    *, threads: int | None = None, isa: str | None = None, log_ops: bool | None = None
) -> None:
    """Change settings for ops called and models compiled from now on."""
    now = settings()
    _C.set_settings(
        now.threads if threads is None else threads,
        now.isa if isa is None else isa,
        now.log_ops if log_ops is None else log_ops,
    )
