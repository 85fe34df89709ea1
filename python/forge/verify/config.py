"""Options of `verify`, and the older ones that `forge.compile` takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

import torch

from forge.verify.value_checkers import AutomaticValueChecker, ValueChecker

__all__ = [
    "AutomaticValueChecker",
    "DeprecatedVerifyConfig",
    "DepricatedVerifyConfig",
    "TestKind",
    "ValueChecker",
    "VerifyConfig",
]


class TestKind(Enum):
    __test__ = False  # or pytest collects it from each file that imports it

    INFERENCE = 1
    TRAINING = 2
    TRAINING_RECOMPUTE = 3

    def is_training(self) -> bool:
        return self is not TestKind.INFERENCE

    def is_recompute(self) -> bool:
        return self is TestKind.TRAINING_RECOMPUTE

    @classmethod
    def get(cls, training: bool, recompute: bool = False) -> "TestKind":
        if not training:
            return cls.INFERENCE
        return cls.TRAINING_RECOMPUTE if recompute else cls.TRAINING


@dataclass
class VerifyConfig:
    """What `verify` compares, and how."""

    enabled: bool = True
    verify_size: bool = True  # the number of outputs
    verify_dtype: bool = True
    verify_shape: bool = True
    verify_values: bool = True
    value_checker: ValueChecker = field(default_factory=AutomaticValueChecker)
    verify_emitc_correctness: bool = False
    dump_tensors: bool = False
    dump_tensors_path: str = ""
    # Our own: compare what the card plan computes, in the card's formats, perhaps at a fidelity.
    card_plan: bool = False
    math_fidelity: object = None


@dataclass(kw_only=True)
class DeprecatedVerifyConfig:
    """The `verify_cfg` of `forge.compile`, with which upstream checks its own passes."""

    # Read by compare_tensor_to_golden. A tolerance is one number, or one for each dtype.
    pcc: float | None = None
    rtol: float | dict[torch.dtype, float | None] = field(default_factory=dict)
    atol: float | dict[torch.dtype, float | None] = field(default_factory=dict)
    relative_atol: float = 0.1
    golden_compare_callback: Callable[[torch.Tensor, torch.Tensor], bool] | None = None

    # While `enabled`, any of the last three has forge.compile compare outputs on the samples.
    enabled: bool = True
    test_kind: TestKind = TestKind.INFERENCE
    verify_all: bool = False
    enable_op_level_comparision: bool = False  # upstream's spelling
    stages_for_intermediate_verification: set[Any] = field(default_factory=set)

    # These concern stages of upstream's compiler that have no counterpart here.
    graph_name: str = "graph"
    intermediates: bool = True
    run_golden: bool = False
    run_net2pipe: bool = False
    verify_each_forge_pass: bool = False
    verify_forge_codegen_vs_framework: bool = False
    verify_last: bool = True
    verify_pipeline_result_vs_framework: bool = False
    verify_tvm_compile: bool = False
    waive_gradient_errors: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.pcc is None:
            self.pcc = 0.99

    @classmethod
    def disabled(cls) -> Self:
        return cls(enabled=False, verify_last=False, intermediates=False)


DepricatedVerifyConfig = DeprecatedVerifyConfig  # the spelling of early 2025
