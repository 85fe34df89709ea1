"""Where in the user's model a node comes from."""

import os
import re
from typing import NamedTuple

import torch
from torch.fx import Node

_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?: {4}(.*))?')
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_OUR_FOLDER = os.path.dirname(__file__) + os.sep

# The user's module is traced as a submodule of this name.
WRAPPED = "tilework_wrapped"


class Source(NamedTuple):
    file: str | None
    line: int
    code: str
    layer: str

    @property
    def place(self) -> str:
        line = f"{self.file}:{self.line}" if self.file else "an unknown line"
        return f"{line} (in {self.layer})" if self.layer else line

    def __str__(self) -> str:
        return f"{self.place}: {self.code}" if self.code else self.place


def source_of(node: Node) -> Source:
    """The innermost frame outside torch.nn's own layers, and the name of the submodule."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [frame for frame in frames if not frame[0].startswith(_OUR_FOLDER)]
    frames = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    file, line, code = frames[-1] if frames else (None, 0, "")
    layers = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    layer = layers[-1].removeprefix(WRAPPED).removeprefix(".") if layers else ""
    return Source(file, int(line), code.strip(), layer)
