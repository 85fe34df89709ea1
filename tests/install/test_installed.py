"""What only an installed package shows. tools/check_wheel.sh runs this outside the checkout."""

import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import numpy
import torch

import forge
import tilework
import torch_ttnn
import tracy
import tt_lib
import ttnn


def test_the_packages_come_from_the_wheel():
    for package in forge, tilework, torch_ttnn, tracy, tt_lib, ttnn:
        assert package.__file__.startswith(sys.prefix)
    assert metadata.version("tilework") == tilework.__version__


def test_dynamo_finds_the_backend_by_its_entry_point():
    code = "import torch; print(torch.compile(lambda x: x + x, backend='ttnn')(torch.ones(())))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "tensor(2.)\n"


def test_ttnn_has_its_stubs_its_data_and_a_device(device):
    assert "def __call__" in (resources.files(ttnn) / "__init__.pyi").read_text()
    assert (resources.files(ttnn) / "_missing.txt").is_file()
    assert ttnn.to_torch(ttnn.ones([1], device=device)).item() == 1


def test_a_report_finds_the_files_of_its_page(device):
    with tilework.record() as run:
        ttnn.ones([1], device=device)
    run.save_html("report.html")
    assert "ttnn.ones" in Path("report.html").read_text("utf-8")


def test_a_model_compiles_and_the_plugin_is_found(record_forge_property):
    record_forge_property("model_name", "convolution")
    model, inputs = torch.nn.Conv2d(3, 8, 3).eval(), [torch.randn(1, 3, 9, 9)]
    (expected,), (actual,) = forge.verify.verify(inputs, model, forge.compile(model, inputs))
    torch.testing.assert_close(actual, expected)


def test_the_commands_compile_and_run_a_model():
    commands = Path(sys.prefix, "bin")
    Path("model.py").write_text("import torch\nbuild = lambda: (torch.nn.ReLU(), [torch.ones(2)])")
    subprocess.run([commands / "tilework", "compile", "model.py:build", "-o", "m.twp"], check=True)
    numpy.save("x.npy", numpy.float32([-1, 2]))
    assert not (commands / "twrun").read_bytes().startswith(b"#!")
    subprocess.run([commands / "twrun", "m.twp", "x.npy", "-o", "out"], env={}, check=True)
    assert numpy.load("out/output0.npy").tolist() == [0, 2]
