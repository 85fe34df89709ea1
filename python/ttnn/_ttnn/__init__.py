"""Takes the name of the official ttnn's extension module.

Installed after Tilework, the official distribution overwrites our `ttnn/__init__.py`. Its own
begins by importing `ttnn._ttnn`, and Python prefers a package to an extension module, so the check
below runs in that order of installation too. This must stay a folder.
"""

from tilework._install import refuse_official_ttnn

refuse_official_ttnn()
