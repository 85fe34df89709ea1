"""The check of the direction of includes."""

from tools.check_layers import faults


def test_only_an_include_from_a_later_folder_or_an_unlisted_folder_is_a_fault(tmp_path):
    files = {
        "docs/architecture.md": "| `src/base/` | x |\n| `src/ops/` | y |\n",
        "include/tilework/api.h": '#include "base/error.h"\n',
        "src/base/log.c": '#include "tilework/api.h"\n#include "ops/op.h"\n#include "../op.h"\n',
        "src/ops/deep/op.c": '#include "base/error.h"\n#include "ops/op.h"\n',
        "src/new/thing.c": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(faults(tmp_path)) == [
        "include/tilework/api.h:1: tilework may not include from base",
        "src/base/log.c:2: base may not include from ops",
        "src/base/log.c:3: base may not include from ..",
        "src/new/thing.c: its folder is not in the table",
    ]
