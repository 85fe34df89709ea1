"""Options of `forge.compile`. Each is honoured, refused, or cannot change a result."""

import difflib
import os
import warnings
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import torch

from forge._C import DataFormat, MathFidelity, MLIRConfig
from forge.verify.config import DeprecatedVerifyConfig

__all__ = ["CompileDepth", "CompilerConfig", "DataFormat", "MLIRConfig", "MathFidelity", "resolve"]

_Member = TypeVar("_Member", bound=Enum)

_DATA_FORMATS = {
    DataFormat.Float32: "float32",
    DataFormat.Float16_b: "bfloat16",
    DataFormat.Bfp8_b: "bfloat8_b",
    DataFormat.Bfp4_b: "bfloat4_b",
}


class ProgramOptions(NamedTuple):
    """As the C library spells them."""

    math_fidelity: str | None
    data_format: str | None


class CompileDepth(Enum):
    INIT_COMPILE = 0
    GENERATE_INITIAL_GRAPH = 1
    POST_INITIAL_GRAPH_PASS = 2
    CONSTEVAL_GRAPH = 3
    POST_PATTERN_MATCHER = 4
    OPTIMIZED_GRAPH = 5
    AUTOGRAD = 6
    POST_AUTOGRAD_PASS = 7
    PRE_LOWERING_PASS = 8
    SPLIT_GRAPH = 9
    RUN_MLIR_COMPILER = 10
    FINISH_COMPILE = 11
    FULL = 12


@dataclass(kw_only=True)
class CompilerConfig:
    # Honoured. None leaves the card plan at HiFi4, and the model in its own dtypes.
    default_math_fidelity: MathFidelity | None = None
    default_df_override: DataFormat | None = None
    enable_training: bool = False

    # Refused unless they ask for what is done anyway.
    compile_depth: CompileDepth = CompileDepth.FULL
    default_accumulate_df: DataFormat | None = None
    mlir_config: MLIRConfig | None = None

    # Refused when set: see _UNSUPPORTED.
    amp_level: int | None = None
    amp_properties: list[Any] = field(default_factory=list)
    loopback_outputs: dict[str, int] = field(default_factory=dict)
    enable_link_past_cache_ios: bool = False
    enable_pt2_fx_graph_link: bool = False
    compile_subgraphs: bool = False
    harvesting_mask: int = 0
    tvm_graph_load_path: str = ""
    tvm_graph_store_path: str = ""
    extract_tvm_unique_ops_config: bool = False
    export_tvm_unique_ops_config_details: bool = False

    # These steer passes of upstream's compiler that have no counterpart here.
    balancer_policy: str = "default"
    compile_tvm_to_python: bool = True
    convert_framework_params_to_tvm: bool = False
    cpu_fallback_ops: set[str] = field(default_factory=lambda: {"embedding"})
    default_dram_parameters: bool | None = None
    enable_auto_fusing: bool = True
    enable_broadcast_splitting: bool = False
    enable_consteval: bool = True
    enable_conv_prestride: bool = True
    enable_optimization_passes: bool = False
    enable_recompute: bool = False
    enable_tm_cpu_fallback: bool = False
    enable_tvm_constant_prop: bool = False
    enable_tvm_cpu_fallback: bool = False
    enable_tvm_dropout: bool = False
    enable_tvm_jax_freeze_large_model: bool = True
    enable_tvm_unsupported_ops: bool = False
    enable_xla_jax_convert: bool = False
    fracture_groups: list[Any] = field(default_factory=list)
    framework_model_output_names: list[str] = field(default_factory=list)
    input_queues_on_host: bool = True
    match_subgraph_patterns: int | None = None
    output_queues_on_host: bool = True
    retain_tvm_python_files: bool = False
    tm_cpu_fallback_max_depth: int = 10
    tvm_constnat_prop_mask: set[str] = field(default_factory=set)  # upstream's spelling
    tvm_module_to_num_patterns: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "FORGE_COMPILE_DEPTH" in os.environ:
            self.compile_depth = _from_environment("FORGE_COMPILE_DEPTH", CompileDepth)
        if "FORGE_DEFAULT_DF" in os.environ:
            self.default_df_override = _from_environment("FORGE_DEFAULT_DF", DataFormat)

    def enable_amp_light(self, level: int = 1) -> None:
        if level != 0:
            raise _refusal("CompilerConfig.enable_amp_light", _UNSUPPORTED["amp_level"])


_UNSUPPORTED = {
    "amp_level": "ops keep the formats that they have in PyTorch",
    "amp_properties": "ops keep the formats that they have in PyTorch",
    "loopback_outputs": "pass the outputs to the next call yourself",
    "enable_link_past_cache_ios": "pass the outputs to the next call yourself",
    "enable_pt2_fx_graph_link": "pass the outputs to the next call yourself",
    "compile_subgraphs": "a model becomes one program",
    "harvesting_mask": "choose a card with TILEWORK_CARD",
    "tvm_graph_load_path": "there is no TVM graph",
    "tvm_graph_store_path": "there is no TVM graph",
    "extract_tvm_unique_ops_config": "there is no TVM graph",
    "export_tvm_unique_ops_config_details": "there is no TVM graph",
}

_global_config: CompilerConfig | None = None


def _get_global_compiler_config() -> CompilerConfig:
    """The config of every `forge.compile` that is given none."""
    global _global_config
    if _global_config is None:
        _global_config = CompilerConfig()
    return _global_config


def _set_global_compiler_config(config: CompilerConfig) -> None:
    global _global_config
    _global_config = config


def _clear_global_compiler_config() -> None:
    global _global_config
    _global_config = None


def resolve(
    compiler_cfg: CompilerConfig | None,
    verify_cfg: DeprecatedVerifyConfig | None,
    float_dtypes: set[torch.dtype],
) -> ProgramOptions:
    """Check the options for a model whose floats have `float_dtypes`.

    Raises NotImplementedError for a setting that would change results and is not honoured.
    """
    config = _get_global_compiler_config() if compiler_cfg is None else compiler_cfg
    _require_type("compiler_cfg", config, CompilerConfig)
    _warn_of_unknown_options(config)
    _check_pipeline(config)
    data_format = _data_format(config, float_dtypes)
    if verify_cfg is not None:
        _require_type("verify_cfg", verify_cfg, DeprecatedVerifyConfig)
    return ProgramOptions(_math_fidelity(config), data_format)


def asks_for_training(
    compiler_cfg: CompilerConfig | None, verify_cfg: DeprecatedVerifyConfig | None
) -> bool:
    config = _get_global_compiler_config() if compiler_cfg is None else compiler_cfg
    return config.enable_training or (verify_cfg is not None and verify_cfg.test_kind.is_training())


def _math_fidelity(config: CompilerConfig) -> str | None:
    fidelity = config.default_math_fidelity
    if fidelity is None:
        return None
    _require_type("CompilerConfig.default_math_fidelity", fidelity, MathFidelity)
    if fidelity is MathFidelity.Invalid:
        raise ValueError("CompilerConfig.default_math_fidelity must be LoFi, HiFi2, HiFi3 or HiFi4")
    return fidelity.name


def _check_pipeline(config: CompilerConfig) -> None:
    for name, reason in _UNSUPPORTED.items():
        if value := getattr(config, name):
            raise _refusal(f"CompilerConfig.{name}={value!r}", reason)
    if config.compile_depth is not CompileDepth.FULL:
        raise _refusal(
            f"CompilerConfig.compile_depth={config.compile_depth}",
            "a compile cannot stop early; use CompileDepth.FULL",
        )
    if config.mlir_config is not None:
        _require_type("CompilerConfig.mlir_config", config.mlir_config, MLIRConfig)
        if config.mlir_config.custom_config:
            raise _refusal("MLIRConfig.custom_config", "there is no MLIR pipeline to pass it to")


def _data_format(config: CompilerConfig, float_dtypes: set[torch.dtype]) -> str | None:
    if config.default_accumulate_df not in (None, DataFormat.Float32):
        raise _refusal(
            f"CompilerConfig.default_accumulate_df={config.default_accumulate_df}",
            "sums are accumulated in float32",
        )
    override = config.default_df_override
    if override is None:
        return None
    _require_type("CompilerConfig.default_df_override", override, DataFormat)
    if override is DataFormat.Float16 and float_dtypes <= {torch.float16}:
        return None
    if override not in _DATA_FORMATS:
        raise _refusal(
            f"CompilerConfig.default_df_override={override}",
            f"use one of {', '.join(known.name for known in _DATA_FORMATS)}; "
            "Float16 is for a model and inputs that are float16 already",
        )
    return _DATA_FORMATS[override]


def _warn_of_unknown_options(config: CompilerConfig) -> None:
    """Upstream lets any attribute be assigned, so old options live on in users' scripts."""
    known = [option.name for option in fields(config)]
    for name in sorted(vars(config).keys() - known):
        similar = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
        hint = f"; did you mean {similar[0]}?" if similar else ""
        warnings.warn(
            f"CompilerConfig has no option {name}, so it does nothing{hint}", stacklevel=4
        )


def _from_environment(variable: str, kind: type[_Member]) -> _Member:
    text = os.environ[variable]
    for member in kind:
        if member.name.lower() == text.lower():
            return member
    raise ValueError(f"{variable}={text}: expected one of {', '.join(kind.__members__)}")


def _require_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def _refusal(setting: str, reason: str) -> NotImplementedError:
    return NotImplementedError(f"{setting} is not supported: {reason}")
