import re
import subprocess
import sys
from pathlib import Path

README = Path(__file__).parents[2].joinpath("README.md").read_text()


def run(script, folder, monkeypatch):
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    (folder / "model.py").write_text(script)
    command = [sys.executable, folder / "model.py"]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_ttnn_script_fails_as_shown_and_is_cured_as_said(tmp_path, monkeypatch):
    script, shown = re.search(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", README).groups()
    printed = run(script, tmp_path, monkeypatch).stderr.replace(f"{tmp_path}/", "")
    assert " ".join(printed.split()).endswith(" ".join(shown.split()))

    cured = run(script.replace("1024, 1, 768", "1024, 768"), tmp_path, monkeypatch)
    assert (cured.returncode, cured.stdout) == (0, "torch.Size([1024, 768])\n")
