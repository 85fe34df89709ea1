"""How tensors are printed."""

from __future__ import annotations

from tilework import _C

_EDGE_ITEMS = {"empty": 0, "short": 2, "full": -1}
_SCIENTIFIC = {"false": 0, "true": 1, "none": -1, "default": -1}
_MOST_DIGITS = 100

_options = [_EDGE_ITEMS["short"], 4, _SCIENTIFIC["default"]]


def set_printoptions(
    *, profile: str, sci_mode: bool | str | None = None, precision: int | None = None
) -> None:
    """`profile` is "empty", "short" or "full". What is left out returns to its default."""
    if profile.lower() not in _EDGE_ITEMS:
        raise ValueError(f"profile is {profile!r}; it must be one of {', '.join(_EDGE_ITEMS)}")
    if str(sci_mode).lower() not in _SCIENTIFIC:
        raise ValueError("sci_mode must be None, bool, or str (true, false, default)")
    precision = 4 if precision is None else precision
    if not isinstance(precision, int) or not 0 <= precision <= _MOST_DIGITS:
        raise ValueError(f"precision must be None or int, from 0 to {_MOST_DIGITS}")
    _options[:] = _EDGE_ITEMS[profile.lower()], precision, _SCIENTIFIC[str(sci_mode).lower()]


def text_of(tensor: _C.TensorHandle) -> str:
    if not tensor._is_of_mesh():
        return tensor._text(*_options)
    if not tensor.is_allocated():
        return f"ttnn.Tensor(<buffer is not allocated>, shape=Shape({list(tensor._shape())}))"
    shards = _C.ttnn_call("tensor.shards", (tensor,), {})
    texts = (
        shard._text(*_options) if shard._is_here() else "<on another rank>" for shard in shards
    )
    return "\n".join(texts)
