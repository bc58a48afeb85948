"""A hub on loopback, and agents that join it."""

import pytest


@pytest.fixture
def hub(lab):
    """One that admits everyone, has the agent "a", and is FERRY_SERVER."""
    hub = lab.start_hub()
    lab.join("a")
    return hub
