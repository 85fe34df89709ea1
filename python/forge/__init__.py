"""Compile a module, check it against PyTorch and train it, with the API of tt-forge-fe."""

from forge import config, op, optimizers, tensor, verify
from forge._C import DataFormat, MathFidelity
from forge.compile import compile_main as compile
from forge.config import CompileDepth, CompilerConfig
from forge.module import ForgeModule, Module, PyTorchModule
from forge.optimizers import LAMB, LARS, SGD, Adam, AdamW
from forge.parameter import Parameter
from forge.tensor import SomeTensor, Tensor, TensorShape
from forge.verify.config import DeprecatedVerifyConfig, DepricatedVerifyConfig

__all__ = [
    "LAMB",
    "LARS",
    "SGD",
    "Adam",
    "AdamW",
    "CompileDepth",
    "CompilerConfig",
    "DataFormat",
    "DeprecatedVerifyConfig",
    "DepricatedVerifyConfig",
    "ForgeModule",
    "MathFidelity",
    "Module",
    "Parameter",
    "PyTorchModule",
    "SomeTensor",
    "Tensor",
    "TensorShape",
    "compile",
    "config",
    "op",
    "optimizers",
    "tensor",
    "verify",
]
