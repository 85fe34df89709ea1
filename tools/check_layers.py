"""Fails if a C file includes from a folder below its own in the table of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
INCLUDE = re.compile(r'^\s*#\s*include\s+"((?:\.\.|\w+))/')
PUBLIC = "tilework"


def faults(root: Path) -> Iterator[str]:
    table = (root / "docs/architecture.md").read_text()
    order = [PUBLIC, *re.findall(r"^\| `src/(\w+)/` \|", table, re.MULTILINE)]
    files = [*(root / "include" / PUBLIC).glob("*.h"), *(root / "src").rglob("*.[ch]")]
    for path in sorted(files):
        name = path.relative_to(root)
        layer = name.parts[1]
        if layer not in order:
            yield f"{name}: its folder is not in the table"
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and match[1] not in order[: order.index(layer) + 1]:
                yield f"{name}:{number}: {layer} may not include from {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)
