"""The report of ttnn.CONFIG.enable_logging."""

SQLITE_CONNECTION = None
