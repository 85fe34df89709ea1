import os
import re
import socket
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "classify_photo.py"


def run_demo(*arguments, **environment):
    command, environment = [sys.executable, DEMO, *arguments], {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_without_the_weights_it_says_so_and_uses_random_ones(tmp_path):
    with socket.socket() as hub:
        hub.bind(("127.0.0.1", 0))  # it never listens, so connections are refused
        result = run_demo(
            HF_ENDPOINT=f"http://127.0.0.1:{hub.getsockname()[1]}",
            HF_HOME=str(tmp_path),
            HF_HUB_CACHE=str(tmp_path),
            no_proxy="127.0.0.1",
            COLUMNS="200",
        )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Cannot get the weights of microsoft/resnet-50" in result.stdout
    assert "Using random weights" in result.stdout
    labels = re.findall(r"(LABEL_\d+) .* (LABEL_\d+)", result.stdout)
    assert len(labels) == 5
    assert labels[0][0] == labels[0][1]
    assert re.search(r"n150: DRAM [1-9].* MiB, L1 [1-9].* KiB", result.stdout)


def test_a_file_that_is_no_photograph_is_named(tmp_path):
    (tmp_path / "notes.jpg").write_text("not an image")
    result = run_demo(tmp_path / "notes.jpg")
    assert result.returncode == 1
    assert re.fullmatch(
        r"Cannot read the photograph: .*notes.jpg.*", result.stderr.splitlines()[-1]
    )
