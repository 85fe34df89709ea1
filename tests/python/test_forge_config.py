import pytest
import torch

import forge
from forge import CompileDepth, CompilerConfig, DataFormat, MathFidelity
from forge._C import MLIRConfig
from forge.config import _clear_global_compiler_config, _get_global_compiler_config, resolve
from forge.verify import DeprecatedVerifyConfig, DepricatedVerifyConfig, TestKind, VerifyConfig

FLOAT32 = {torch.float32}


@pytest.fixture(autouse=True)
def fresh_global_config():
    yield
    _clear_global_compiler_config()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("compile_depth", CompileDepth.SPLIT_GRAPH),
        ("default_df_override", DataFormat.Float16),
        ("default_df_override", DataFormat.Bfp2_b),
        ("default_accumulate_df", DataFormat.Float16_b),
        ("amp_level", 1),
        ("loopback_outputs", {"past": 1}),
        ("harvesting_mask", 2),
        ("tvm_graph_load_path", "graph.json"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused_by_name(name, value):
    config = CompilerConfig(**{name: value})
    with pytest.raises(NotImplementedError, match=name):
        forge.compile(torch.nn.ReLU(), [torch.ones(2, 2)], compiler_cfg=config)


def test_settings_that_change_no_result_are_accepted():
    config = CompilerConfig(enable_consteval=False, enable_tvm_cpu_fallback=True, amp_level=0)
    config.mlir_config = MLIRConfig().set_enable_consteval(True).set_enable_fusing(False)
    checks = DepricatedVerifyConfig(verify_forge_codegen_vs_framework=True, pcc=0.95)
    assert resolve(config, checks, FLOAT32) == (None, None)


def test_a_custom_mlir_pipeline_is_refused():
    config = CompilerConfig(mlir_config=MLIRConfig().set_custom_config("enable-bfp8-conversion"))
    with pytest.raises(NotImplementedError, match="custom_config"):
        resolve(config, None, FLOAT32)


def test_float16_is_only_for_a_model_that_has_it_already():
    config = CompilerConfig(default_df_override=DataFormat.Float16)
    assert resolve(config, None, {torch.float16}).data_format is None
    with pytest.raises(NotImplementedError, match="Float16 .*one of Float32, Float16_b, Bfp8_b"):
        resolve(config, None, {torch.float16, torch.float32})


def test_the_global_config_serves_only_when_none_is_given():
    _get_global_compiler_config().default_math_fidelity = MathFidelity.HiFi2
    assert resolve(None, None, FLOAT32).math_fidelity == "HiFi2"
    assert resolve(CompilerConfig(), None, FLOAT32).math_fidelity is None


@pytest.mark.parametrize(
    "options",
    [
        {"compiler_cfg": CompilerConfig(enable_training=True)},
        {"verify_cfg": DeprecatedVerifyConfig(test_kind=TestKind.TRAINING)},
    ],
)
def test_either_config_can_ask_for_training(options):
    assert forge.compile(torch.nn.Linear(2, 2), [torch.ones(2)], **options).training()


def test_a_check_during_a_compile_compares_the_outputs():
    checked = DeprecatedVerifyConfig(verify_all=True)
    forge.compile(torch.nn.Tanh(), [torch.randn(99)], verify_cfg=checked)
    never_the_same = torch.nn.Dropout()
    with pytest.raises(ValueError, match="output 0 .* differs from PyTorch's"):
        forge.compile(never_the_same, [torch.randn(99)], training=True, verify_cfg=checked)


def test_values_of_the_wrong_kind_are_named():
    with pytest.raises(TypeError, match="default_math_fidelity must be a MathFidelity, not str"):
        resolve(CompilerConfig(default_math_fidelity="LoFi"), None, FLOAT32)
    with pytest.raises(ValueError, match="LoFi, HiFi2, HiFi3 or HiFi4"):
        resolve(CompilerConfig(default_math_fidelity=MathFidelity.Invalid), None, FLOAT32)
    with pytest.raises(TypeError, match="verify_cfg must be a DeprecatedVerifyConfig"):
        resolve(None, VerifyConfig(), FLOAT32)


def test_a_mistyped_option_is_pointed_out():
    config = CompilerConfig()
    config.default_df_overide = DataFormat.Float16_b
    with pytest.warns(UserWarning, match="did you mean default_df_override"):
        resolve(config, None, FLOAT32)


def test_upstreams_environment_variables_are_read(monkeypatch):
    monkeypatch.setenv("FORGE_DEFAULT_DF", "Float16_b")
    assert CompilerConfig().default_df_override is DataFormat.Float16_b
    monkeypatch.setenv("FORGE_COMPILE_DEPTH", "deep")
    with pytest.raises(ValueError, match="FORGE_COMPILE_DEPTH=deep.*SPLIT_GRAPH"):
        CompilerConfig()
