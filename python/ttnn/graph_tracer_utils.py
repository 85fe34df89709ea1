"""The arguments of a captured graph as nested dicts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

_CALL = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
_FIELD = re.compile(r"(\w+)=(.*)", re.DOTALL)
_INTEGERS = re.compile(r"\[(-?\d+(, ?-?\d+)*)?\]")


class GraphTracerUtils:
    """Upstream's namespace of these functions."""

    @staticmethod
    def serialize_arguments_to_json(
        operation_name: str, arguments: list[str]
    ) -> dict[str, Any] | None:
        """An object becomes `{"arg0": {class: fields}}`; anything else stays text."""
        if not operation_name:
            return None
        items = []
        for index, text in enumerate(arguments):
            call = _CALL.fullmatch(text)
            items.append({f"arg{index}": {call[1]: _parse(text)} if call else text})
        return {"operation": operation_name, "arguments": items}

    @staticmethod
    def serialize_graph(captured_graph: list[dict[str, Any]]) -> dict[str, Any]:
        """Every function that has arguments, under "content"."""
        serialize = GraphTracerUtils.serialize_arguments_to_json
        calls = (node for node in captured_graph if node["arguments"])
        return {"content": [serialize(n["params"].get("name", ""), n["arguments"]) for n in calls]}


def _parse(text: str) -> Any:
    if _INTEGERS.fullmatch(text) or text.isdigit():
        numbers = [int(number) for number in re.findall(r"-?\d+", text)]
        return numbers[0] if text.isdigit() else numbers
    if not (call := _CALL.fullmatch(text)):
        return text
    fields = {}
    for index, item in enumerate(_items(call[2])):
        field = _FIELD.fullmatch(item)
        fields[field[1] if field else f"arg{index}"] = _parse(field[2] if field else item)
    return fields["arg0"] if list(fields) == ["arg0"] else fields


def _items(text: str) -> Iterator[str]:
    """Splits at the commas outside brackets."""
    depth = start = 0
    for at, letter in enumerate(text + ","):
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and depth == 0 and at > start:
            yield text[start:at].strip()
            start = at + 1
