"""Makes callables and config classes from the schemas in the C library."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from tilework import _C
from ttnn import types

if TYPE_CHECKING:
    import inspect

_REQUIRED = object()


@functools.cache
def _defaults(schema: str) -> dict[str, object]:
    defaults: dict[str, object] = {}
    for name, kind, _, has_default, default in _C.ttnn_parameters(schema):
        defaults[name] = default if has_default else _REQUIRED
        if isinstance(default, str) and kind != "str":
            members = vars(types).get(kind) or ENUMS[kind]
            defaults[name] = members[default.upper() if kind == "DataType" else default]
    return defaults


ENUMS: dict[str, Any] = {
    name: types._Enum(name, members, module="ttnn", start=0)  # type: ignore[call-arg]
    for name, members in _C.ttnn_enums()
}

for _kind in ENUMS.values():
    _kind.__doc__ = f"One of {', '.join(_kind.__members__)}."


class _Documentation:
    """An op's docstring, made when it is asked for. The class keeps its own."""

    def __init__(self, of_class: str) -> None:
        self._of_class = of_class

    def __get__(self, operation: Operation | None, _: type) -> str:
        if operation is None:
            return self._of_class
        return "\n\n".join(
            f"{operation.__name__}({schema})" + (f"\n\n{doc}" if doc else "")
            for schema, doc in _C.ttnn_overloads(operation._name)
        )


class Operation:
    __doc__ = _Documentation("A TT-NN op. The C library binds and checks its arguments.")

    is_cpp_operation = True
    is_experimental = False
    preprocess_golden_function_inputs: Callable[..., Any] | None = None
    postprocess_golden_function_outputs: Callable[..., Any] | None = None

    def __init__(self, name: str) -> None:
        self._name = name
        self.__name__ = self.python_fully_qualified_name = f"ttnn.{name}"

    @functools.cached_property
    def golden_function(self) -> Callable[..., Any] | None:
        """The op in plain PyTorch, with upstream's signature."""
        from ttnn import _golden

        return _golden.find(self._name)

    # _watching.start replaces this with a call that reaches `_run` through the hooks.
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return _C.ttnn_call(self._name, args, kwargs)

    def _run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        return _C.ttnn_call(self._name, args, kwargs)

    def __repr__(self) -> str:
        return f"<{self.python_fully_qualified_name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Ops are copied and pickled by name, as functions are."""
        import pkgutil

        return pkgutil.resolve_name, (self.python_fully_qualified_name,)

    @property
    def __signature__(self) -> inspect.Signature:
        from inspect import Parameter, Signature

        defaults = _defaults(self._name)
        parameters = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY if by_name else Parameter.POSITIONAL_OR_KEYWORD,
                default=defaults[name] if has_default else Parameter.empty,
            )
            for name, _, by_name, has_default, _ in _C.ttnn_parameters(self._name)
        ]
        # Upstream has required parameters after optional ones.
        return Signature(parameters, __validate_parameters__=False)


class PythonOperation(Operation):
    """A Python function that hooks, comparisons and reports see as one op."""

    is_cpp_operation = False

    def __init__(self, name: str, function: Callable[..., Any], doc: str | None = None) -> None:
        super().__init__(name.removeprefix("ttnn."))
        self.function = self.__wrapped__ = function
        self.__doc__ = doc or function.__doc__  # type: ignore[assignment]

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.function(*args, **kwargs)

    def _run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        return self.function(*args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        from inspect import signature

        return signature(self.function)


OPERATIONS = {name: Operation(name) for name in _C.ttnn_ops()}


def operations_in(submodule: str) -> dict[str, Operation]:
    """By their last name. The submodule of `ttnn.add` is the empty string."""
    return {
        name.rpartition(".")[2]: operation
        for name, operation in OPERATIONS.items()
        if name.rpartition(".")[0] == submodule
    }


class Config:
    """Named fields, those of the schema that has the name of the direct subclass."""

    _schema: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if Config in cls.__bases__:
            cls._schema = cls.__name__

    def __init__(self, *values: object, **fields: object) -> None:
        defaults = _defaults(self._schema)
        if values:
            parameters = _C.ttnn_parameters(self._schema)
            names = [name for name, _, by_name, *_ in parameters if not by_name]
            if len(values) > len(names):
                raise TypeError(f"{self._schema} takes at most {len(names)} fields by position")
            fields = dict(**dict(zip(names, values, strict=False)), **fields)
        if unknown := fields.keys() - defaults.keys():
            raise TypeError(f"{self._schema} has no field {', '.join(sorted(unknown))}")
        fields = defaults | fields
        if missing := [name for name, value in fields.items() if value is _REQUIRED]:
            raise TypeError(f"{self._schema} needs {', '.join(missing)}")
        vars(self).update(fields)

    def __setattr__(self, name: str, value: object) -> None:
        if name not in vars(self):
            raise AttributeError(f"{self._schema} has no field {name}")
        vars(self)[name] = value

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{self._schema}({fields})"

    @property
    def _spelling(self) -> tuple[str, dict[str, object]]:
        return self._schema, vars(self)


CONFIGS: dict[str, Any] = {
    name: type(
        name, (Config,), {"__module__": "ttnn", "__doc__": f"{name}({schema})\n\n{doc or ''}"}
    )
    for name, schema, doc in _C.ttnn_configs()
}
