"""Finding and starting TensorFerry's programs."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def find(name: str) -> str:
    folders = [os.environ.get("PATH", ""), str(Path(__file__).parents[1] / "build" / "bin")]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if path is None:
        sys.exit(f"error: {name} is neither on PATH nor in build/bin; build or install TensorFerry")
    return path


@contextlib.contextmanager
def loopback_agent(cache: Path, program: list[str] | None = None) -> Iterator[str]:
    """Runs an agent, and yields its address."""
    program = program or [find("ferry-agent")]
    command = [*program, "--listen", "127.0.0.1:0", "--cache-dir", str(cache)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as agent:
        try:
            assert agent.stdout is not None
            line = agent.stdout.readline()
            if not line.startswith("listening on "):
                sys.exit("error: ferry-agent did not start")
            yield line.split()[-1]
        finally:
            agent.terminate()


def ferry(*arguments: str | Path) -> str:
    """What the command prints. Raises CalledProcessError, with its standard error, if it fails."""
    command = [find("ferry"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def devices() -> list[dict[str, Any]]:
    return json.loads(ferry("devices", "--json"))["devices"]
