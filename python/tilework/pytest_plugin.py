"""What upstream's model tests expect of pytest. Every pytest run loads this: keep imports light."""

from collections.abc import Callable, Generator

import pytest

from tilework._test_properties import current_properties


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
