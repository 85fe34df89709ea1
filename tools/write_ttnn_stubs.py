"""Writes type stubs for the modules of `ttnn` whose names come from the C library's schemas.

    write_ttnn_stubs.py OUTPUT_FOLDER [PATH_OF_THE_BUILT_EXTENSION]

The build runs this for the wheel. It reads the package in this checkout.
"""

from __future__ import annotations

import enum
import importlib
import importlib.util
import keyword
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

HEADER = """\
# Generated from the schemas of the C library.
# mypy: ignore-errors
import builtins as _b
import enum as _enum
import typing as _t

import ttnn
from ttnn import _schemas
"""

# Within a stub, `int`, `max` or `slice` may be an op.
TYPES = {
    "Tensor": "ttnn.Tensor",
    "AnyTensor": "ttnn.Tensor",
    "TensorOrScalar": "ttnn.Tensor | _b.float",
    "Device": "ttnn.MeshDevice",
    "bool": "_b.bool",
    "int": "_b.int",
    "size": "_b.int",
    "MeshDim": "_b.int | None",
    "float": "_b.float",
    "str": "_b.str",
    "Grid": "ttnn.CoreCoord | ttnn.CoreGrid | _t.Sequence[_b.int]",
    "Pair": "ttnn.CoreCoord | _t.Sequence[_b.int]",
}


def import_ttnn(extension: str | None) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
    if extension:
        spec = importlib.util.spec_from_file_location("tilework._C", extension)
        assert spec and spec.loader
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return importlib.import_module("ttnn")


def annotation(kind: str) -> str:
    """Of a type in a schema, such as `int[]?`."""
    name = kind.rstrip("[]?")
    is_class = isinstance(vars(sys.modules["ttnn"]).get(name), type)
    text = TYPES.get(name, f"ttnn.{name}" if is_class else "_t.Any")
    if "[]" in kind:
        text = f"_t.Sequence[{text}] | {text}"
    return f"{text} | None" if kind.endswith("?") else text


def parameters(schema: str, also_by_name: tuple[str, ...] = ()) -> list[str]:
    """A parameter with aliases is optional, since a caller may use any one of its names."""
    by_position: list[str] = []
    by_name: list[str] = []
    further = list(also_by_name)
    current, is_optional = by_position, False
    for text in filter(None, map(str.strip, schema.split(","))):
        if text == "*":
            current = by_name
            continue
        kind, _, rest = text.partition(" ")
        name, *aliases = rest.partition("=")[0].split("|")
        # Python has no required parameter by position after an optional one.
        is_optional = bool("=" in rest or aliases) or (is_optional and current is by_position)
        name += "_" * keyword.iskeyword(name)
        current.append(f"{name}: {annotation(kind)}" + " = ..." * is_optional)
        further += [f"{alias}: {annotation(kind)} = ..." for alias in aliases]
    taken = {text.partition(":")[0] for text in by_position + by_name}
    by_name += [text for text in further if text.partition(":")[0] not in taken]
    return ["_self", "/", *by_position, *["*"] * bool(by_name), *by_name]


def row_schemas(operation: Any) -> Iterator[str]:
    queues = "queue_id: _b.int | None = ...", "cq_id: _b.int | None = ..."
    overloads = sys.modules["tilework._C"].ttnn_overloads(operation._name)
    for schema, doc in overloads:
        if len(overloads) > 1:
            yield "    @_t.overload"
        yield f"    def __call__({', '.join(parameters(schema, queues))}) -> _t.Any:"
        yield f"        {doc or ''!r}"


def declare_config(name: str, config: Any) -> Iterator[str]:
    configs = sys.modules["tilework._C"].ttnn_configs()
    schema = next(schema for found, schema, _ in configs if found == config._schema)
    yield f"class {name}(_schemas.Config):"
    yield f"    {config.__doc__!r}"
    yield f"    def __init__({', '.join(parameters(schema))}) -> None: ..."
    for text in filter(lambda text: " " in text, map(str.strip, schema.split(","))):
        kind, rest = text.split(" ", 1)
        yield f"    {rest.partition('=')[0].partition('|')[0]}: {annotation(kind)}"
    for member in vars(config).keys() - {"_schema"}:
        if not member.startswith("__"):
            yield f"    {member}: _t.ClassVar[_t.Any]"


def import_of(name: str, value: Any) -> str | None:
    """Of a class or a function that the source defines."""
    module, original = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if (
        not original
        or module in MODULES
        or vars(sys.modules.get(module or "", sys)).get(original) is not value
    ):
        return None
    if original == name:
        return f"from {module} import {name} as {name}"
    return f"from {module} import {original} as _as_{name}\n{name} = _as_{name}"


def declare(name: str, value: Any) -> Iterator[str]:
    schemas = sys.modules["ttnn._schemas"]
    if isinstance(value, schemas.PythonOperation):
        value = value.function
    if isinstance(value, ModuleType):
        if value.__name__ == f"ttnn.{name}":
            yield f"from ttnn import {name} as {name}"
    elif isinstance(value, schemas.Operation):
        yield f"class _op_{name}(_schemas.Operation):"
        yield from row_schemas(value)
        yield f"{name}: _op_{name}"
    elif isinstance(value, type) and issubclass(value, schemas.Config):
        is_alias = name != value.__name__
        yield from [f"{name} = ttnn.{value.__name__}"] if is_alias else declare_config(name, value)
    elif line := import_of(name, value):
        yield line
    elif isinstance(value, enum.EnumType):
        yield f"class {name}(_enum.Enum):"
        yield from (
            f"    {member} = ..." for member in value.__members__ if not keyword.iskeyword(member)
        )
    else:
        kind = type(value).__name__
        is_ours = vars(sys.modules["ttnn"]).get(kind) is type(value)
        yield f"{name}: {f'ttnn.{kind}' if is_ours else TYPES.get(kind, '_t.Any')}"


MODULES = {
    "ttnn": "__init__.pyi",
    **{
        f"ttnn.{name}": f"{name}.pyi"
        for name in ("experimental", "kv_cache", "prim", "transformer")
    },
}


def main(folder: str, extension: str | None = None) -> None:
    import_ttnn(extension)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for module, file in MODULES.items():
        names = vars(sys.modules[module])
        public = sorted(name for name in names if name[0] != "_" and name != "Any")
        lines = [line for name in public for line in declare(name, names[name])]
        Path(folder, file).write_text("\n".join([HEADER, *lines, ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
