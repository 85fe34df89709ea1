"""Works out the symbolic sizes in a graph for one call, from their formulas and with no trace."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch.types import py_sym_types

Symbols: TypeAlias = dict[sympy.Symbol, int | float]
Formula: TypeAlias = Any  # a sympy expression, or a plain number


def formula_of(number: object) -> Formula:
    return number.node.expr if isinstance(number, py_sym_types) else number


@functools.lru_cache(maxsize=4096)
def symbols_in(formula: Formula) -> tuple[sympy.Symbol, ...]:
    return tuple(getattr(formula, "free_symbols", ()))


def evaluate(formula: Formula, symbols: Symbols) -> Any:
    if not isinstance(formula, sympy.Basic):
        return formula
    if formula.is_Symbol:
        return symbols[formula]
    return _substitute(formula, tuple([symbols[symbol] for symbol in symbols_in(formula)]))


@functools.lru_cache(maxsize=4096)
def _substitute(formula: Formula, values: tuple[int | float, ...]) -> int | float:
    result = formula.xreplace(
        dict(zip(symbols_in(formula), map(sympy.sympify, values), strict=True))
    )
    if result.is_Boolean:
        return bool(result)
    return int(result) if result.is_Integer else float(result)


class Layout(NamedTuple):
    """How eager PyTorch would lay out a tensor. Its numbers may be formulas."""

    dtype: torch.dtype
    shape: tuple[Formula, ...]
    strides: tuple[Formula, ...]
    offset: Formula

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        shape, strides = (tuple(map(formula_of, row)) for row in (tensor.shape, tensor.stride()))
        return cls(tensor.dtype, shape, strides, formula_of(tensor.storage_offset()))

    def symbols(self) -> set[sympy.Symbol]:
        formulas = (*self.shape, *self.strides, self.offset)
        return {symbol for formula in formulas for symbol in symbols_in(formula)}

    def is_contiguous(self) -> bool:
        step = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if size != 1 and stride != step:
                return False
            step *= size
        return True

    def at(self, symbols: Symbols) -> "Layout":
        return Layout(
            self.dtype,
            tuple([evaluate(size, symbols) for size in self.shape]),
            tuple([evaluate(stride, symbols) for stride in self.strides]),
            evaluate(self.offset, symbols),
        )


class Origin(NamedTuple):
    """Where in a real value a symbol can be read."""

    symbol: sympy.Symbol
    method: str | None  # of the tensor; None for the value itself
    arguments: tuple[int, ...] = ()

    def read(self, value: Any) -> Any:
        return getattr(value, self.method)(*self.arguments) if self.method else value


def origins_in(example: object) -> Iterator[Origin]:
    places: list[tuple[object, str | None, tuple[int, ...]]] = [(example, None, ())]
    if isinstance(example, torch.SymBool):
        # The truth that `item` gives is written as "the symbol equals 1".
        formula = formula_of(example)
        if isinstance(formula, sympy.Eq) and formula.lhs.is_Symbol and formula.rhs == 1:
            yield Origin(formula.lhs, "__int__")
    elif isinstance(example, torch.Tensor) and example.layout == torch.strided:
        places = [(size, "size", (axis,)) for axis, size in enumerate(example.shape)]
        places += [(stride, "stride", (axis,)) for axis, stride in enumerate(example.stride())]
        places.append((example.storage_offset(), "storage_offset", ()))
    for number, method, arguments in places:
        if isinstance(formula_of(number), sympy.Symbol):
            yield Origin(formula_of(number), method, arguments)
