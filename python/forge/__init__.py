"""Compile a PyTorch module and check it against PyTorch, with the API of tt-forge-fe."""

from forge import config, verify
from forge._C import DataFormat, MathFidelity
from forge.compile import compile_main as compile
from forge.config import CompileDepth, CompilerConfig
from forge.verify.config import DeprecatedVerifyConfig, DepricatedVerifyConfig

__all__ = [
    "CompileDepth",
    "CompilerConfig",
    "DataFormat",
    "DeprecatedVerifyConfig",
    "DepricatedVerifyConfig",
    "MathFidelity",
    "compile",
    "config",
    "verify",
]
