"""Notices Tenstorrent's own `ttnn` distribution, whose files share a folder with ours."""

import os
import re
import sys

_OFFICIAL_METADATA = re.compile(r"ttnn(-.*)?\.(dist-info|egg-info|egg-link)", re.IGNORECASE)


def refuse_official_ttnn() -> None:
    """Raise ImportError if the official `ttnn` is installed.

    Lists folders itself, because importing importlib.metadata takes far longer.
    """
    for folder in sys.path:
        try:
            names = os.listdir(folder or ".")
        except OSError:
            continue
        for name in filter(_OFFICIAL_METADATA.fullmatch, names):
            raise ImportError(
                "Tilework and Tenstorrent's official ttnn are both installed "
                f"({os.path.join(folder, name)}). Each provides the package `ttnn`, and one "
                "overwrites or hides the other's files. Run `pip uninstall ttnn tilework`, then "
                "install only one of them; use a second virtual environment for the other.",
                name="ttnn",
            )
