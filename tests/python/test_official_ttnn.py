"""The official ttnn beside ours, mocked by the files that its wheel would leave."""

import importlib.machinery
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tilework
from tilework._install import refuse_official_ttnn


@pytest.fixture
def site(tmp_path):
    """A site-packages folder in which Tilework is installed."""
    packages = Path(tilework.__file__).parents[1]
    for name in ("tilework", "ttnn"):
        shutil.copytree(packages / name, tmp_path / name)
    return tmp_path


def install_official_metadata_and_extension(site):
    (site / "ttnn-0.64.0.dist-info").mkdir()
    for suffix in importlib.machinery.EXTENSION_SUFFIXES:
        (site / "ttnn" / f"_ttnn{suffix}").touch()


def import_ttnn(site):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, "-c", "import ttnn"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_refused(result):
    last_line = result.stderr.splitlines()[-1]
    assert last_line.startswith("ImportError: Tilework and Tenstorrent's official ttnn")
    assert "ttnn-0.64.0.dist-info" in last_line
    assert "pip uninstall ttnn tilework" in last_line


def test_ours_alone_imports(site):
    result = import_ttnn(site)
    assert result.returncode == 0, result.stderr


def test_ours_installed_last(site):
    install_official_metadata_and_extension(site)
    assert_refused(import_ttnn(site))


def test_official_installed_last(site):
    install_official_metadata_and_extension(site)
    (site / "ttnn" / "__init__.py").write_text("import ttnn._ttnn\n")
    assert_refused(import_ttnn(site))


@pytest.mark.parametrize("name", ["ttnn.egg-info", "ttnn.egg-link", "TTNN-1.0rc1.dist-info"])
def test_other_forms_of_metadata_are_noticed(name, tmp_path, monkeypatch):
    (tmp_path / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=name):
        refuse_official_ttnn()


def test_similar_names_and_missing_folders_are_let_be(tmp_path, monkeypatch):
    (tmp_path / "ttnn_visualizer-0.92.0.dist-info").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path), str(tmp_path / "missing")])
    assert refuse_official_ttnn() is None
