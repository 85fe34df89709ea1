"""Calls of ATen ops, a module for each family. Its CALLS are functions of a [2, 4, 5, 7] tensor."""

import importlib
import pkgutil

CALLS = [
    call
    for module in pkgutil.iter_modules(__path__)
    for call in importlib.import_module(f"{__name__}.{module.name}").CALLS
]
