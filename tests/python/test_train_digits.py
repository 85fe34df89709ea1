import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_digits.py"


def test_it_learns_the_digits_as_pytorch_does(tmp_path, monkeypatch, capsys):
    pytest.importorskip("sklearn")
    pytest.importorskip("matplotlib")
    plot = tmp_path / "loss.png"
    monkeypatch.setattr(sys, "argv", ["", "--compare", "--epochs", "5", "--plot", str(plot)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    ours, theirs = map(float, re.findall(r"([\d.]+)% of held-out", capsys.readouterr().out))
    assert ours > 93 and abs(ours - theirs) <= 0.5
    assert plot.read_bytes().startswith(b"\x89PNG")
