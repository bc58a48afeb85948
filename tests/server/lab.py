"""Starts hubs, agents and clients as their users would."""

import json
import os
import re
import select
import signal
import subprocess
import time

from tests.client import models

# Finding GPUs takes longer than most of these tests.
NO_GPUS = {"VK_ICD_FILENAMES": "/dev/null", "OCL_ICD_VENDORS": "/dev/null"}
# Options for a channel of Python's gRPC, which would otherwise use the machine's proxy.
NO_PROXY = [("grpc.enable_http_proxy", 0)]


def eventually(condition, seconds=20):
    """Gives what `condition` returns, once that is true."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.05)
    return result


class Program:
    """A process whose standard error goes to a file."""

    def __init__(self, command, log, environment=None):
        self.log_file = log
        with log.open("w") as stderr:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
                env={**os.environ, **(environment or {})},
            )

    @property
    def log(self):
        return self.log_file.read_text()

    def expect(self, start, seconds=30):
        """Gives the rest of the next line of its standard output."""
        assert select.select([self.process.stdout], [], [], seconds)[0], self.log
        line = self.process.stdout.readline().decode()
        assert line.startswith(start), line + self.log
        return line.removeprefix(start).strip()

    def wait(self, seconds=30):
        """Gives its exit status."""
        self.output = self.process.communicate(timeout=seconds)[0].decode()
        return self.process.returncode

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.wait()


class Lab:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.data = folder / "hub"
        self.monkeypatch = monkeypatch
        self.programs = []
        self.address = "127.0.0.1:0"
        self.agent_token = self.admin_token = ""
        # Goes before the commands of clients.
        self.client_prefix = []

    def start(self, *command, **environment):
        log = self.folder / f"{len(self.programs)}.log"
        self.programs.append(Program(command, log, environment))
        return self.programs[-1]

    def init(self, host="localhost"):
        """Gives the hub TLS and tokens, and makes clients its admin."""
        command = ["ferry-server", "init", "--host", host, "--data-dir", self.data]
        printed = subprocess.check_output(command, text=True)
        self.agent_token, self.admin_token = re.findall(r"ferry_[0-9a-f]+", printed)
        self.ca = self.data / "tls/ca.pem"
        self.monkeypatch.setenv("FERRY_TLS_CA", str(self.ca))
        self.monkeypatch.setenv("FERRY_TOKEN", self.admin_token)
        return printed

    def start_hub(self, *flags, prefix=()):
        """Takes the port and the data of any earlier one, and becomes FERRY_SERVER."""
        hub = self.start(
            *prefix,
            *["ferry-server", "--listen", self.address, "--data-dir", self.data, *flags],
            FERRY_TOKEN="",
        )
        hub.address = self.address = hub.expect("listening on ")
        if "--http" in flags:
            hub.http = hub.expect("http on ")
        self.monkeypatch.setenv("FERRY_SERVER", self.address)
        return hub

    def start_agent(self, name, *flags, folder=None, token=None, prefix=(), gpus=False, **env):
        """An agent of an earlier one's name has its folder, unless it is given another."""
        return self.start(
            *prefix,
            *["ferry-agent", "--join", self.address, "--name", name, *flags],
            *["--cache-dir", self.folder / (folder or name)],
            FERRY_TOKEN=self.agent_token if token is None else token,
            **(env if gpus else {**NO_GPUS, **env}),
        )

    def join(self, name, *flags, **options):
        agent = self.start_agent(name, *flags, **options)
        agent.expect("joined ")
        return agent

    def ask(self, *arguments):
        """What a command of `ferry` prints with --json."""
        command = [*self.client_prefix, "ferry", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, timeout=120))

    def occupy(self, *flags, user="ada", **environment):
        """Starts a benchmark that does not end, and returns once the server lists it."""
        model = models.save(models.dense(), self.folder / "long.onnx")

        def benchmarks():
            return sum(job["kind"] == "bench" for job in self.jobs())

        before = benchmarks()
        client = self.start(
            *[*self.client_prefix, "ferry", "bench", model, "--dim", "batch=1000"],
            *["--runs", "2000000000", "--threads", "1", *flags],
            FERRY_USER=user,
            **environment,
        )
        eventually(lambda: benchmarks() > before)
        return client

    def devices(self):
        return {device["id"]: device for device in self.ask("devices")["devices"]}

    def jobs(self):
        return self.ask("jobs")["jobs"]

    def token(self, role, owner="someone", *flags):
        """Gives a new one's id and secret."""
        made = self.ask("token", "create", "--role", role, "--owner", owner, *flags)
        return made["id"], made["token"]

    def close(self):
        for program in reversed(self.programs):
            if program.process.returncode is None:
                program.stop(signal.SIGKILL)
