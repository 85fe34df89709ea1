"""Notices work that Dynamo leaves to PyTorch without ever calling the backend."""

import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch._dynamo import convert_frame
from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.exc import Unsupported
from torch._dynamo.utils import counters
from torch.utils._pytree import tree_leaves

from torch_ttnn import _fallback
from torch_ttnn._option import TorchTtnnOption, option_from

_DYNAMIC_SHAPE = re.compile(r"Dynamic shape operator.*?Operator `([\w.]+)`", re.DOTALL)
_LAYERS_FOLDER = str(Path(torch.nn.modules.__file__).parent)
_PASSES_ARGUMENTS_ON = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def watch_frames(backend: Callable[..., object]) -> None:
    """Dynamo has no hook for these events, so this wraps two of its functions."""
    compile_frame, meet_frame = convert_frame._compile, convert_frame.CatchErrorsWrapper.__call__
    signature = inspect.signature(compile_frame)

    def option_of(compiler: Any) -> TorchTtnnOption | None:
        wrapper = innermost_backend(compiler)
        if getattr(wrapper, "compiler_fn", wrapper) is not backend:
            return None
        return option_from(getattr(wrapper, "kwargs", {}).get("options"))

    @functools.wraps(compile_frame)
    def compile_watched(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        option = option_of(given["compiler_fn"])
        if option is None:
            return compile_frame(*args, **kwargs)
        breaks = _graph_breaks()
        try:
            result = compile_frame(*args, **kwargs)
        except Unsupported as error:
            _report_breaks(option, given["code"], _graph_breaks() - breaks)
            if "recompile limit" in (error.gb_type or ""):
                _report_limit(option, given["code"])
            elif not given["one_graph"] and _may_compute(given["code"], given["locals"]):
                _report_abandoned(option, given["code"], error)
            raise
        _report_breaks(option, given["code"], _graph_breaks() - breaks)
        return result

    def meet_watched(catcher: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
        result = meet_frame(catcher, frame, *args, **kwargs)
        if result.guarded_code is None and _is_layer(frame) and (option := option_of(catcher)):
            _report_layer(option, frame.f_locals["self"])
        return result

    convert_frame._compile = compile_watched
    convert_frame.CatchErrorsWrapper.__call__ = meet_watched  # type: ignore[method-assign, assignment]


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


def _may_compute(code: CodeType, variables: dict[str, object]) -> bool:
    """Libraries' wrappers, comprehensions and helpers with no tensor are abandoned harmlessly."""
    if code.co_name in ("<dictcomp>", "<setcomp>"):
        return False
    is_wrapper = code.co_flags & _PASSES_ARGUMENTS_ON == _PASSES_ARGUMENTS_ON
    is_wrapper &= set(code.co_varnames[: code.co_argcount]) <= {"self"}
    return not is_wrapper and any(map(torch.is_tensor, tree_leaves(dict(variables))))


def _report_abandoned(option: TorchTtnnOption, code: CodeType, error: Unsupported) -> None:
    if option.bypass_compile:
        return
    cause = str(error).partition("\n")[0]
    reason = (
        f"Dynamo cannot resume it after a graph break ({cause}), as in a loop or a try block. "
        "The functions that it calls are still compiled; TORCH_LOGS=graph_breaks shows the line"
    )
    _fallback.report(option, {f"The body of {_function(code)}": reason})


def _is_layer(frame: Any) -> bool:
    """Dynamo compiles a layer of torch.nn only as a part of its caller."""
    code = frame.f_code
    return (
        code.co_name == "forward"
        and code.co_filename.startswith(_LAYERS_FOLDER)
        and not isinstance(frame.f_locals["self"], torch.nn.Sequential | torch.nn.Identity)
    )


def _report_layer(option: TorchTtnnOption, layer: torch.nn.Module) -> None:
    config = torch._dynamo.config
    if option.bypass_compile or config.disable:
        return
    reason = "Dynamo did not trace its caller; TORCH_LOGS=graph_breaks shows why"
    if isinstance(layer, torch.nn.RNNBase) and not config.allow_rnn:
        reason = "Dynamo traces recurrent layers only with torch._dynamo.config.allow_rnn = True"
    _fallback.report(option, {f"The layer {type(layer).__name__}": reason})
