import pytest


@pytest.fixture
def device(monkeypatch):
    """An empty n150. Also seeds PyTorch."""
    import torch

    import ttnn

    torch.manual_seed(0)
    monkeypatch.setenv("TILEWORK_CARD", "n150")
    opened = ttnn.open_device(device_id=0, l1_small_size=32768)
    yield opened
    ttnn.close_device(opened)
