"""A hub on loopback, and agents that join it."""

import pytest

from tests.server.lab import Lab


@pytest.fixture
def lab(tmp_path_factory, monkeypatch):
    """Nothing runs in it yet. Whatever a test starts there is stopped afterwards."""
    lab = Lab(tmp_path_factory.mktemp("lab"), monkeypatch)
    yield lab
    lab.close()


@pytest.fixture
def hub(lab):
    """One that admits everyone, has the agent "a", and is FERRY_SERVER."""
    hub = lab.start_hub()
    lab.join("a")
    return hub
