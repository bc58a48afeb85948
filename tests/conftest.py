"""Fixtures for the tests that drive the built programs and the Python package."""

import os
import signal
import subprocess
from dataclasses import dataclass

import pytest

from tests.server.lab import Lab

# grpcio's preparations for a fork can deadlock, and every fork here is followed by an exec.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# A background job starts with SIGINT ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory, monkeypatch):
    """Keeps the user's server and caches out of every test."""
    for name in [name for name in os.environ if name.startswith("FERRY_")]:
        if not name.startswith("FERRY_TEST"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FERRY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@dataclass
class Agent:
    process: subprocess.Popen
    address: str

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=60)


@pytest.fixture
def start_agent(tmp_path_factory):
    """Starts agents named "lab" on loopback, each with an empty cache, and stops them after."""
    agents = []

    def start(address="127.0.0.1:0", program=("ferry-agent",), flags=()):
        command = [*program, "--listen", address, "--name", "lab", "--label", "room=a", *flags]
        command += ["--cache-dir", tmp_path_factory.mktemp("agent")]
        agent = Agent(subprocess.Popen(command, stdout=subprocess.PIPE, text=True), address)
        agents.append(agent)
        ready = agent.process.stdout.readline()
        assert ready.startswith("listening on ")
        agent.address = ready.split()[-1]
        return agent

    yield start
    for agent in agents:
        if agent.process.returncode is None:
            agent.stop()


@pytest.fixture
def agent(start_agent):
    return start_agent()


@pytest.fixture
def lab(tmp_path_factory, monkeypatch):
    """Nothing runs in it yet. Whatever a test starts there is stopped afterwards."""
    lab = Lab(tmp_path_factory.mktemp("lab"), monkeypatch)
    yield lab
    lab.close()


@pytest.fixture(params=["local", "agent", "hub"])
def place(request, monkeypatch):
    """Runs a test in process, through an agent, and through a hub. Gives the id of the device."""
    if request.param == "agent":
        monkeypatch.setenv("FERRY_SERVER", request.getfixturevalue("agent").address)
    if request.param == "hub":
        lab = request.getfixturevalue("lab")
        lab.init()
        lab.start_hub()
        lab.join("lab", "--label", "room=a", gpus=True)
    return "local/cpu:0" if request.param == "local" else "lab/cpu:0"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `ferry` in the test's own folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        command = ["ferry", *map(os.fspath, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        return result

    return run
