"""A torch.compile backend, with the names of Tenstorrent's pytorch2.0_ttnn."""

from torch._dynamo.backends import registry as _registry

from tilework import __version__
from torch_ttnn import mem_utils, metrics
from torch_ttnn._fallback import FallbackWarning
from torch_ttnn._option import TorchTtnnOption
from torch_ttnn._weights import refresh_weights
from torch_ttnn.backend import ttnn_backend as backend

__all__ = [
    "FallbackWarning",
    "TorchTtnnOption",
    "__version__",
    "backend",
    "mem_utils",
    "metrics",
    "refresh_weights",
]

# If Dynamo has found our entry point it registers the name itself, and would refuse a second time.
if "ttnn" not in _registry._BACKENDS:
    _registry.register_backend(backend, name="ttnn")
