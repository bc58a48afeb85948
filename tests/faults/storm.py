"""Clients of every kind at work, while hubs, agents, workers and clients are killed at random.

Two agents each join two hubs. The hub and the agent that are called steady are never killed, so
what they leak would show.
"""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import threading
from collections import Counter

import numpy as np
from tritonclient.utils import InferenceServerException

import ferry
from tests.client import models
from tests.faults import processes
from tests.server.lab import eventually
from tests.server.web import HTTP
from tests.serving import clients


class Storm:
    def __init__(self, lab, seed):
        self.lab = lab
        self.chance = random.Random(seed)
        self.counts = Counter()
        self.faults = []
        # The hub and the label of each benchmark whose command succeeded.
        self.acknowledged = []
        self.stopping = threading.Event()
        self.command = None
        # Of all the agents that were killed.
        self.orphans = []

        self.steady_hub = lab.start_hub(*HTTP)
        lab.address, lab.data = "127.0.0.1:0", lab.folder / "frail-hub"
        self.frail_hub = lab.start_hub()
        self.addresses = [self.steady_hub.address, self.frail_hub.address]
        self.steady_agent, self.frail_agent = self.start_agent("steady"), self.start_agent("frail")
        self.await_agents()
        self.model = models.save(models.dense(), lab.folder / "m.onnx")
        for address in self.addresses:
            flags = ["--name", "m", "--server", address, "--threads", "1", "--max-batch", "8"]
            lab.ask("publish", self.model, *flags)

    def start_agent(self, name):
        return self.lab.start_agent(name, "--join", self.steady_hub.address)

    def await_agents(self):
        def online(address):
            return sum(d["online"] for d in self.lab.ask("devices", "--server", address)["devices"])

        eventually(lambda: all(online(address) == 2 for address in self.addresses))

    def kill_one(self):
        victim = self.chance.choice(["hub", "agent", "worker", "worker", "client", "client"])
        if victim == "hub":
            self.frail_hub.stop(signal.SIGKILL)
            self.frail_hub = self.lab.start_hub()
        elif victim == "agent":
            self.orphans += processes.children(self.frail_agent.process.pid)
            self.orphans += processes.workers_of(self.frail_agent)
            self.frail_agent.stop(signal.SIGKILL)
            eventually(lambda: not any(map(processes.is_running, self.orphans)))
            self.orphans.clear()
            self.frail_agent = self.start_agent("frail")
        elif victim == "client":
            if self.command is not None:
                self.command.kill()
        elif found := processes.workers_of(
            self.chance.choice([self.steady_agent, self.frail_agent])
        ):
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.chance.choice(found), signal.SIGKILL)
        self.counts[f"{victim} kills"] += 1

    def use_a_session(self, address, number):
        """With weights that change, so that uploads are cut too."""
        weight = models.random(33, 17, seed=number % 50)
        model = models.dense(weight).SerializeToString()
        session = ferry.Session(model, server=address, threads=1, queue_timeout=30)
        for rows in (1, 7, 20_000):
            x = models.random(rows, 33, seed=number)
            models.assert_dense(session.run(None, {"x": x})[0], x, weight)

    def infer_by_grpc(self, address, number):
        with clients.grpc_client(address) as client:
            for rows in range(1, 9):
                x = models.random(rows, 33, seed=number)
                models.assert_dense(clients.infer(client, "m", {"x": x}).as_numpy("y"), x)

    def infer_by_http(self, _address, number):
        x = models.random(2, 33, seed=number)
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}
        code, answer = clients.curl(
            self.steady_hub, "/v2/models/m/infer", body={"inputs": [tensor]}
        )
        if code != 200:
            raise InferenceServerException(answer["error"])
        models.assert_dense(np.float32(answer["outputs"][0]["data"]).reshape(2, 17), x)

    def benchmark(self, address, number):
        flags = ["--server", address, "--dim", "batch=9", "--threads", "1", "--runs", "3"]
        command = ["ferry", "bench", self.model, *flags, "--label", str(number)]
        self.command = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        printed = self.command.communicate(timeout=60)[0].decode()
        assert self.command.returncode in (0, 1, 2, -signal.SIGKILL), printed
        assert "differ" not in printed and "internal error" not in printed, printed
        if self.command.returncode != 0:
            raise InferenceServerException(printed)
        self.acknowledged.append((address, str(number)))

    def repeat(self, work):
        for number in itertools.count():
            if self.stopping.wait(0.1):
                return
            try:
                work(self.addresses[number % 2], number)
                self.counts[work.__name__] += 1
            except (ferry.Error, InferenceServerException) as error:
                self.counts["refusals"] += 1
                if "internal error" in str(error):
                    self.faults.append(error)
            except Exception as error:
                self.faults.append(error)

    @contextlib.contextmanager
    def clients_at_work(self):
        works = [self.use_a_session, self.infer_by_grpc, self.infer_by_http, self.benchmark]
        threads = [threading.Thread(target=self.repeat, args=[w], daemon=True) for w in works]
        for thread in threads:
            thread.start()
        try:
            yield [work.__name__ for work in works]
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join(90)
        assert not any(thread.is_alive() for thread in threads), "a client hangs"
