"""Compare a compiled model with the PyTorch module that it came from."""

from forge.verify.compare import compare_with_golden
from forge.verify.config import (
    DeprecatedVerifyConfig,
    DepricatedVerifyConfig,
    TestKind,
    VerifyConfig,
)
from forge.verify.difference import WeakMatchWarning
from forge.verify.value_checkers import (
    AllCloseValueChecker,
    AutomaticValueChecker,
    FullValueChecker,
)
from forge.verify.verify import verify

__all__ = [
    "AllCloseValueChecker",
    "AutomaticValueChecker",
    "DeprecatedVerifyConfig",
    "DepricatedVerifyConfig",
    "FullValueChecker",
    "TestKind",
    "VerifyConfig",
    "WeakMatchWarning",
    "compare_with_golden",
    "verify",
]
