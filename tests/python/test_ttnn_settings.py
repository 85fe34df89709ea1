import copy
import json
import os
import pickle
import sqlite3
import subprocess
import sys

import pytest
import torch
from ttnn_support import random, stored, tiled

import ttnn
import ttnn.database


@pytest.fixture(autouse=True)
def config(monkeypatch, tmp_path):
    """Rebinds the name, as upstream's conftest.py does."""
    monkeypatch.setattr(ttnn, "CONFIG", ttnn.Config(ttnn.CONFIG))
    ttnn.CONFIG.root_report_path = tmp_path
    return ttnn.CONFIG


@pytest.fixture
def watched(config):
    config.enable_fast_runtime_mode = False
    return config


def test_a_setting_is_restored_after_an_error(config):
    with pytest.raises(ZeroDivisionError), ttnn.manage_config("comparison_mode_pcc", 0.5):
        assert ttnn.Config(config).comparison_mode_pcc == 0.5
        raise ZeroDivisionError
    assert config.comparison_mode_pcc == 0.9999


@pytest.mark.parametrize(
    "name, value, error",
    [
        ("enable_loging", True, ValueError),
        ("enable_logging", "false", TypeError),
    ],
)
def test_a_bad_setting_changes_nothing(config, name, value, error):
    with pytest.raises(error, match=name):
        ttnn.load_config_from_dictionary({"enable_model_cache": True, name: value})
    assert not config.enable_model_cache


def test_the_environment_gives_a_file_and_overrides(config, tmp_path):
    config.comparison_mode_pcc = config.enable_model_cache = 1
    ttnn.save_config_to_json_file(tmp_path / "settings.json")
    settings = {
        "TTNN_CONFIG_PATH": str(tmp_path / "settings.json"),
        "TTNN_CONFIG_OVERRIDES": json.dumps({"comparison_mode_pcc": 0.25}),
    }
    command = [sys.executable, "-c", "import ttnn; print(ttnn.CONFIG)"]
    shown = subprocess.check_output(command, env=os.environ | settings, text=True)
    assert "enable_model_cache=True" in shown and "comparison_mode_pcc=0.25" in shown


def test_hooks_see_only_the_outermost_ops_and_not_fast_mode(device, config):
    seen = []

    def before(operation, args, kwargs):
        seen.append(operation.__name__)

    def after(operation, args, kwargs, output):
        seen.append(stored(output).item())

    with pytest.warns(UserWarning, match="fast_runtime"), ttnn.register_pre_operation_hook(before):
        tiled(torch.ones(1), device)
    config.enable_fast_runtime_mode = False
    with ttnn.register_pre_operation_hook(before), ttnn.register_post_operation_hook(after):
        x = tiled(torch.ones(1), device) * 3
    ttnn.neg(x)
    assert seen == ["ttnn.from_torch", 1, "ttnn.multiply", 3]
    with ttnn.register_pre_operation_hook(lambda *_: 1), pytest.raises(RuntimeError, match="None"):
        ttnn.neg(x)


def test_comparison_mode_notices_a_wrong_value(device, watched, monkeypatch):
    x, _ = random(device, 32, 32)
    watched.enable_comparison_mode = watched.comparison_mode_should_raise_exception = True
    ttnn.add_(ttnn.exp(x), x)
    monkeypatch.setattr(ttnn.exp, "golden_function", torch.sin)
    with pytest.raises(RuntimeError, match="ttnn.exp: Comparing output tensor 0"):
        ttnn.exp(x)
    watched.comparison_mode_should_raise_exception = False
    with pytest.warns(UserWarning, match="pcc is"):
        ttnn.exp(x)


def test_logging_writes_calls_tensors_buffers_and_errors(device, watched):
    watched.report_name = "'); DROP TABLE ../x"
    watched.enable_logging = True
    watched.enable_detailed_buffer_report = watched.enable_detailed_tensor_report = True
    x = tiled(torch.ones(64, 32), device, memory_config=ttnn.L1_MEMORY_CONFIG)
    y = ttnn.neg(x)
    with pytest.raises(RuntimeError):
        ttnn.reshape(y, [5])
    watched.enable_logging = False

    folder = watched.report_path
    assert folder.parent == watched.root_report_path and folder.name.startswith("drop_table_x_")
    connection = sqlite3.connect(folder / ttnn.database.SQLITE_DB_PATH)
    expected = {
        "name FROM operations": [("ttnn.from_torch",), ("ttnn.neg",), ("ttnn.reshape",)],
        "operation_id, tensor_id FROM input_tensors": [(2, 1), (3, 2)],
        "address FROM buffers WHERE operation_id = 1": [(x.buffer_address(),)],
        "count(*) FROM buffer_pages WHERE operation_id = 2": [(4,)],
        "operation_id, error_type FROM errors": [(3, "RuntimeError")],
    }
    assert {
        query: connection.execute(f"SELECT {query}").fetchall() for query in expected
    } == expected
    connection.close()
    assert torch.equal(stored(ttnn.load_tensor(folder / "tensors/2.tensorbin")), stored(y))


def test_a_python_operation_has_a_name_a_golden_and_a_fallback(device):
    @ttnn.register_python_operation(name="ttnn.own.twice", golden_function=lambda x: x * 2)
    def twice(x):
        """Doubles."""
        return x + x

    x, values = random(device, 3, 5)
    fallen_back = ttnn.get_fallback_function(ttnn.own.twice)(x)
    assert (fallen_back.spec, fallen_back.device()) == (x.spec, device)
    assert torch.equal(stored(fallen_back), values * 2) and torch.equal(
        stored(twice(x)), values * 2
    )
    assert twice.__doc__ == "Doubles." and twice in ttnn.query_registered_operations()
    with pytest.raises(RuntimeError, match="already registered"):
        ttnn.register_python_operation(name="ttnn.add")(print)
    del ttnn.own


def test_ops_are_copied_and_pickled_by_name():
    assert copy.deepcopy(ttnn.add) is ttnn.add
    assert pickle.loads(pickle.dumps(ttnn.from_torch)) is ttnn.from_torch


@pytest.mark.parametrize(
    "expected, actual, correlation",
    [
        ([1, 2, 3], [2, 4, 6], 1),
        ([1, 2, 3], [1, 3, 2], 0.5),
        ([1, 1, 1], [2, 2, 2], 0),
        ([0, 0, 0], [1, 2, 3], 0),
        ([1, 2, torch.nan], [1, 2, torch.nan], 1),
    ],
)
def test_the_correlation(expected, actual, correlation):
    pair = torch.tensor(expected).float(), ttnn.from_torch(torch.tensor(actual).float())
    assert ttnn.pearson_correlation_coefficient(*pair) == pytest.approx(correlation)
