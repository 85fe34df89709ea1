import subprocess
import sys
from xml.etree import ElementTree

from forge.forge_property_utils import Framework, ModelArch, Source, Task, record_model_properties

MODEL_TESTS = """
from forge.forge_property_utils import *

def test_2025(record_forge_property):
    record_forge_property("model_name", "pt_resnet")

def test_2026():
    record_model_properties(
        Framework.PYTORCH, ModelArch.RESNET, Task.CV_IMAGE_CLASSIFICATION, Source.TIMM,
        group=ModelGroup.RED, priority=ModelPriority.P1,
    )

def test_other(test_device):
    assert test_device is None
"""


def run_pytest(folder, source):
    """The properties of each test, as --junitxml reports them."""
    (folder / "test_it.py").write_text(source)
    report = folder / "report.xml"
    command = [sys.executable, "-m", "pytest", "-p", "tilework.pytest_plugin"]
    result = subprocess.run(
        [*command, f"--junitxml={report}", folder], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return {
        case.get("name"): {entry.get("name"): entry.get("value") for entry in case.iter("property")}
        for case in ElementTree.parse(report).iter("testcase")
    }


def test_properties_reach_the_report_of_their_own_test(tmp_path):
    properties = run_pytest(tmp_path, MODEL_TESTS)
    assert properties["test_2025"] == {"model_name": "pt_resnet"}
    assert (properties["test_2026"]["group"], properties["test_2026"]["priority"]) == ("red", "P1")
    assert "pt_resnet_base_cv_image_cls_timm" in properties["test_2026"]["tags"]
    assert properties["test_other"] == {}


def test_an_unrelated_run_does_not_import_torch(tmp_path):
    source = "import sys\ndef test_light():\n    assert not {'torch', 'ttnn'} & set(sys.modules)\n"
    assert run_pytest(tmp_path, source) == {"test_light": {}}


def test_a_module_name_is_an_identifier():
    name = record_model_properties(
        framework=Framework.PYTORCH,
        model=ModelArch.GHOSTNET,
        variant="microsoft/ResNet--50",
        task=Task.CV_IMAGE_CLASSIFICATION,
        source=Source.HUGGINGFACE,
        suffix="v1.5",
    )
    assert name == "pt_ghostnet_microsoft_resnet_50_cv_image_cls_hf_v1_5"


DEVICE_TESTS = """
import pytest
import ttnn

OPTIONS = {"l1_small_size": 64, "dispatch_core_axis": ttnn.DispatchCoreAxis.COL}
kept = []

@pytest.mark.parametrize("device_params", [OPTIONS], indirect=True, ids=["own"])
def test_device(device, record_property):
    kept.append(ttnn.ones([1], device=ttnn.GetDefaultDevice()))
    small = ttnn.get_memory_view(device, ttnn.BufferType.L1_SMALL).total_bytes_per_bank
    record_property("sizes", (small, device.core_grid.x))

@pytest.mark.parametrize("mesh_device", [(1, 1), 4], indirect=True, ids=["one", "four"])
def test_mesh(mesh_device, record_property):
    record_property("state", (mesh_device.shape, kept[0].is_allocated()))
"""


def test_devices_take_their_options_and_are_closed(tmp_path):
    assert run_pytest(tmp_path, DEVICE_TESTS) == {
        "test_device[own]": {"sizes": "(64, 7)"},
        "test_mesh[one]": {"state": "(MeshShape([1, 1]), False)"},
        "test_mesh[four]": {},
    }


def test_the_fixtures_of_a_project_win(tmp_path):
    conftest = "import pytest\n@pytest.fixture\ndef device():\n    return 'cuda'\n"
    (tmp_path / "conftest.py").write_text(conftest)
    source = "def test_own(device, record_property):\n    record_property('device', device)\n"
    assert run_pytest(tmp_path, source) == {"test_own": {"device": "cuda"}}
