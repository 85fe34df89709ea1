"""Notices work that Dynamo leaves to PyTorch without ever calling the backend."""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable
from types import CodeType
from typing import Any

from torch._dynamo import convert_frame
from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.exc import Unsupported
from torch._dynamo.utils import counters

from torch_ttnn import _fallback
from torch_ttnn._option import TorchTtnnOption, option_from

_DYNAMIC_SHAPE = re.compile(r"Dynamic shape operator.*?Operator `([\w.]+)`", re.DOTALL)


def watch_frames(backend: Callable[..., object]) -> None:
    """Dynamo has no hook for either event, so this wraps its compiler of frames."""
    compile_frame = convert_frame._compile
    signature = inspect.signature(compile_frame)

    @functools.wraps(compile_frame)
    def watched(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        wrapper = innermost_backend(given["compiler_fn"])
        if getattr(wrapper, "compiler_fn", wrapper) is not backend:
            return compile_frame(*args, **kwargs)
        option = option_from(getattr(wrapper, "kwargs", {}).get("options"))
        breaks = _graph_breaks()
        try:
            result = compile_frame(*args, **kwargs)
        except Unsupported as error:
            _report_breaks(option, given["code"], _graph_breaks() - breaks)
            if "recompile limit" in (error.gb_type or ""):
                _report_limit(option, given["code"])
            raise
        _report_breaks(option, given["code"], _graph_breaks() - breaks)
        return result

    convert_frame._compile = watched


def _graph_breaks() -> Counter[str]:
    return counters.get("graph_break", Counter()) + counters.get("unimplemented", Counter())


def _function(code: CodeType) -> str:
    return f"{code.co_name} ({code.co_filename}:{code.co_firstlineno})"


def _report_breaks(option: TorchTtnnOption, code: CodeType, messages: Counter[str]) -> None:
    chosen = _fallback.chosen_names(option.run_in_pytorch)
    for found in filter(None, map(_DYNAMIC_SHAPE.search, messages)):
        name = _fallback.packet_name(found[1])
        if not (option.bypass_compile or name in chosen or found[1] in chosen):
            _fallback.report(option, {name: f"{_fallback.DATA_DEPENDENT}, in {_function(code)}"})


def _report_limit(option: TorchTtnnOption, code: CodeType) -> None:
    reason = (
        "it has reached Dynamo's recompile limit. Raise torch._dynamo.config.recompile_limit; "
        "TORCH_LOGS=recompiles shows what keeps changing"
    )
    _fallback.report(option, {f"For new kinds of input, all of {_function(code)}": reason})
