"""The user's source files, as reports and written-out plans quote them."""

import linecache
import os
import sys

_LARGEST_FILE = 1 << 22


def lines_of(file: str) -> list[str]:
    """Only Python source is read: a program file from elsewhere may name any path."""
    is_source = (
        file.endswith(".py") and os.path.isfile(file) and os.path.getsize(file) <= _LARGEST_FILE
    )
    if is_source:
        linecache.checkcache(file)
    return linecache.getlines(file) if is_source or file in linecache.cache else []


def short_name(file: str) -> str:
    """Within the nearest folder that Python imports from, or the working folder."""
    folders = (os.path.join(os.path.abspath(folder), "") for folder in (*sys.path, ""))
    nearest = max((folder for folder in folders if file.startswith(folder)), key=len, default="")
    return file.removeprefix(nearest) if nearest != os.sep else file
