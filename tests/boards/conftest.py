"""`make test` runs a quick part of these tests, and `make test-boards` all of them."""

import os

import pytest

from benchmarks import emulators


def pytest_collection_modifyitems(config, items):
    if os.environ.get("FERRY_TEST_EVERYTHING"):
        return
    slow = [item for item in items if item.get_closest_marker("everything")]
    config.hook.pytest_deselected(items=slow)
    items[:] = [item for item in items if item not in slow]


@pytest.fixture
def board(start_agent):
    """Starts a real ARM agent under qemu, and gives its address."""

    def start(architecture, cpu):
        return start_agent(program=emulators.command(architecture, "ferry-agent", cpu)).address

    return start
