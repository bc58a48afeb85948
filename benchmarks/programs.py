"""Finding and starting TensorFerry's programs."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def find(name: str) -> str:
    folders = [os.environ.get("PATH", ""), str(Path(__file__).parents[1] / "build" / "bin")]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        sys.exit(f"error: {name} is neither on PATH nor in build/bin; build or install TensorFerry")
    return path


@dataclass(frozen=True)
class Daemon:
    # The one that it listens on, or has joined.
    address: str
    pid: int


@contextlib.contextmanager
def daemon(*command: str | Path, environment: Mapping[str, str] | None = None) -> Iterator[Daemon]:
    """Yields once it is ready."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            assert process.stdout is not None
            line = process.stdout.readline()
            if not line.startswith(("listening on ", "joined ")):
                log.seek(0)
                sys.exit(f"error: {command[0]} did not start: {log.read()}")
            yield Daemon(line.split()[-1], process.pid)
        finally:
            process.terminate()


@contextlib.contextmanager
def loopback_agent(cache: Path, program: list[str] | None = None) -> Iterator[str]:
    """Runs an agent, and yields its address."""
    program = program or [find("ferry-agent")]
    with daemon(*program, "--listen", "127.0.0.1:0", "--cache-dir", cache) as agent:
        yield agent.address


def forget_servers() -> None:
    """Keeps the user's secrets and database from the daemons that a benchmark starts."""
    for name in ("TOKEN", "TLS_CA", "TLS_CERT", "TLS_KEY", "DATABASE"):
        os.environ.pop(f"FERRY_{name}", None)


def status_of(pid: int, field: str) -> int:
    """Sizes are in KiB."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def ferry(*arguments: str | Path) -> str:
    """What the command prints. Raises CalledProcessError, with its standard error, if it fails."""
    command = [find("ferry"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def devices() -> list[dict[str, Any]]:
    return json.loads(ferry("devices", "--json"))["devices"]
