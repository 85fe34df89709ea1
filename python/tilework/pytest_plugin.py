"""What upstream's tests expect of pytest. Every pytest run loads this: keep imports light."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from tilework._test_properties import current_properties

if TYPE_CHECKING:
    import ttnn


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    token = current_properties.set(item.user_properties)
    try:
        return (yield)
    finally:
        current_properties.reset(token)


@pytest.fixture
def record_forge_property(request: pytest.FixtureRequest) -> Callable[[str, object], None]:
    """Adds a name and a value to the test's properties, which `--junitxml` writes out."""
    return lambda name, value: request.node.user_properties.append((name, value))


@pytest.fixture
def test_device() -> None:
    """Older tests of tt-forge-fe still ask for this, and upstream gives them None too."""


@pytest.fixture
def device_params(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The options of `device` and `mesh_device`. Parametrize it with `indirect=True`."""
    return dict(getattr(request, "param", {}))


@contextlib.contextmanager
def _opened(mesh_shape: object, device_params: dict[str, Any]) -> Iterator["ttnn.Device"]:
    import ttnn

    options = dict(device_params)
    tensix = options.pop("fabric_tensix_config", None) or ttnn.FabricTensixConfig.DISABLED
    reliability = options.pop("reliability_mode", None) or ttnn.FabricReliabilityMode.STRICT_INIT
    if fabric := options.pop("fabric_config", None):
        ttnn.set_fabric_config(fabric, reliability, None, tensix)
    dispatch = options.pop("dispatch_core_type", None), options.pop("dispatch_core_axis", None)
    options.setdefault("dispatch_core_config", ttnn.DispatchCoreConfig(*dispatch, tensix))

    shape = ttnn.MeshShape((1, mesh_shape) if isinstance(mesh_shape, int) else mesh_shape)
    if shape.mesh_size() > ttnn.get_num_devices() and not ttnn.using_distributed_env():
        pytest.skip(f"{shape} has more chips than the card of TILEWORK_CARD")
    former = ttnn.GetDefaultDevice()
    with ttnn.create_mesh_device(shape, **options) as opened:
        ttnn.SetDefaultDevice(opened)
        try:
            yield opened
        finally:
            ttnn.SetDefaultDevice(former)
            if fabric:
                ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


@pytest.fixture
def device(device_params: dict[str, Any]) -> Iterator["ttnn.Device"]:
    """A new, empty chip of the card that TILEWORK_CARD names."""
    with _opened(1, device_params) as opened:
        yield opened


@pytest.fixture
def mesh_device(
    request: pytest.FixtureRequest, device_params: dict[str, Any]
) -> Iterator["ttnn.Device"]:
    """A line of all the card's chips, unless it is parametrized with a number or a shape."""
    import ttnn

    with _opened(getattr(request, "param", ttnn.get_num_devices()), device_params) as opened:
        yield opened
