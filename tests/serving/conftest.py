"""A hub that serves, and clients of it."""

import gc

import pytest
import tritonclient.http

from tests.server.web import HTTP
from tests.serving.clients import grpc_client


@pytest.fixture
def hub(lab):
    """One that admits everyone, has the agent "a", and is FERRY_SERVER."""
    hub = lab.start_hub(*HTTP)
    hub.agent = lab.join("a")
    return hub


@pytest.fixture
def client(hub):
    with grpc_client(hub.address) as client:
        yield client


@pytest.fixture
def http_client(hub):
    with tritonclient.http.InferenceServerClient(hub.http) as client:
        yield client


@pytest.fixture(autouse=True, scope="module")
def collect_on_the_main_thread():
    """The HTTP client's finaliser fails on any thread but the one that made it."""
    yield
    gc.collect()
