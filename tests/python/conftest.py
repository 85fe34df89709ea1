import pytest
import torch
from mesh_support import opened as opened_mesh

import ttnn


@pytest.fixture
def device(monkeypatch):
    """An empty n150."""
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    opened = ttnn.open_device(device_id=0, l1_small_size=32768)
    yield opened
    ttnn.close_device(opened)


@pytest.fixture
def mesh(monkeypatch):
    """The eight chips of a T3K, in a line."""
    with opened_mesh(monkeypatch, 1, 8) as opened:
        yield opened


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def one_torch_thread():
    """For thousands of tiny ops, on which PyTorch's threads only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
