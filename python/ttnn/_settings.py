"""ttnn.CONFIG. Test suites rebind that name, so it is looked up in the package each time."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilework._files import replacing

__all__ = [
    "CONFIG",
    "CONFIG_OVERRIDES",
    "CONFIG_PATH",
    "Config",
    "load_config_from_dictionary",
    "load_config_from_json_file",
    "manage_config",
    "save_config_to_json_file",
]

_CACHE = Path(os.path.expanduser("~"), ".cache", "ttnn")


class Config:
    """The settings of the package. `Config(other)` is a copy.

    Hooks, `enable_logging` and `enable_comparison_mode` need `enable_fast_runtime_mode` to be off.
    No op falls back to PyTorch, so `throw_exception_on_fallback` never has a cause to raise.
    """

    cache_path: Path = _CACHE
    model_cache_path: Path = _CACHE / "models"
    tmp_dir: Path = Path("/tmp/ttnn")
    enable_model_cache: bool = False
    enable_fast_runtime_mode: bool = True
    throw_exception_on_fallback: bool = False
    enable_logging: bool = False
    enable_graph_report: bool = False
    enable_detailed_buffer_report: bool = False
    enable_detailed_tensor_report: bool = False
    enable_comparison_mode: bool = False
    comparison_mode_should_raise_exception: bool = False
    comparison_mode_pcc: float = 0.9999
    root_report_path: Path = Path("generated/ttnn/reports")
    report_name: Path | None = None

    def __init__(self, other: Config | None = None) -> None:
        if other is not None:
            vars(self).update(vars(other))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _KINDS:
            raise AttributeError(f"ttnn.CONFIG has no setting {name}; it has {', '.join(_KINDS)}")
        value = _converted(name, value)
        if name in ("enable_logging", "enable_comparison_mode") and value:
            self._warn_if_fast(name)
        if name == "enable_fast_runtime_mode" and not value:
            from ttnn import _watching

            _watching.start()
        vars(self)[name] = value

    def _warn_if_fast(self, feature: str) -> None:
        if self.enable_fast_runtime_mode:
            message = f"{feature} has no effect while ttnn.CONFIG.enable_fast_runtime_mode is on"
            warnings.warn(message, stacklevel=3)

    @property
    def report_path(self) -> Path | None:
        """The folder of the report: `report_name` in lower case, and when it was first used."""
        if self.report_name is None:
            return None
        stem = "_".join(re.findall("[a-z0-9]+", str(self.report_name)[:64].lower()))
        if vars(self).get("_stamped_name") != self.report_name:
            vars(self).update(_stamped_name=self.report_name, _stamp=time.strftime("%b%d_%H%M"))
        return self.root_report_path / f"{stem}_{vars(self)['_stamp'].lower()}"

    def __repr__(self) -> str:
        return "Config{" + ",".join(f"{name}={getattr(self, name)}" for name in _KINDS) + "}"


_KINDS: dict[str, str] = Config.__annotations__


def _converted(name: str, value: Any) -> Any:
    kind = _KINDS[name]
    if kind.startswith("Path") and isinstance(value, str | os.PathLike):
        return Path(value)
    if kind in ("bool", "float") and isinstance(value, int | float):
        return bool(value) if kind == "bool" else float(value)
    if kind.endswith("None") and value is None:
        return None
    raise TypeError(f"ttnn.CONFIG.{name} must be a {kind}, not {value!r}")


CONFIG = Config()
CONFIG_PATH = Path(os.environ["TTNN_CONFIG_PATH"]) if os.environ.get("TTNN_CONFIG_PATH") else None
CONFIG_OVERRIDES = os.environ.get("TTNN_CONFIG_OVERRIDES") or None


def current() -> Config:
    config: Config = sys.modules["ttnn"].CONFIG
    return config


@contextlib.contextmanager
def manage_config(name: str, value: object) -> Iterator[None]:
    """Changes one setting within the `with` block."""
    former = getattr(current(), name, None)
    setattr(current(), name, value)
    try:
        yield
    finally:
        vars(current())[name] = former


def load_config_from_dictionary(config: Mapping[str, object], from_file: bool = False) -> None:
    """Changes all these settings or none. A file may have unknown keys, which give a warning."""
    if not isinstance(config, Mapping):
        raise ValueError(f"ttnn's settings must be a JSON object, not {config!r}")
    # Upstream saves report_path, which follows from the others.
    if unknown := [key for key in config if key not in _KINDS and key != "report_path"]:
        message = f"Unknown configuration key: {unknown[0]}; the keys are {', '.join(_KINDS)}"
        if not from_file:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)
    changed = Config(current())
    for name in _KINDS:  # in this order, fast mode is off before its dependants are on
        if name in config:
            setattr(changed, name, config[name])
    vars(current()).update(vars(changed))


def _parsed(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"{source} is not JSON: {error}") from None


def load_config_from_json_file(json_path: str | os.PathLike[str]) -> None:
    """Changes the settings that the file has."""
    load_config_from_dictionary(_parsed(Path(json_path).read_text(), json_path), from_file=True)


def save_config_to_json_file(json_path: str | os.PathLike[str]) -> None:
    """Writes all settings."""
    settings = {name: getattr(current(), name) for name in _KINDS}
    with replacing(json_path) as temporary:
        temporary.write_text(json.dumps(settings, indent=4, default=str))


def load_environment() -> None:
    """Reads TTNN_CONFIG_PATH, or makes that file, and then TTNN_CONFIG_OVERRIDES."""
    if CONFIG_PATH is not None:
        use = load_config_from_json_file if CONFIG_PATH.exists() else save_config_to_json_file
        use(CONFIG_PATH)
    if CONFIG_OVERRIDES is not None:
        load_config_from_dictionary(_parsed(CONFIG_OVERRIDES, "TTNN_CONFIG_OVERRIDES"))
