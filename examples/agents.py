"""An agent for an example to talk to."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator


@contextlib.contextmanager
def agent(name: str, program: list[str]) -> Iterator[str]:
    """Runs an agent with an empty cache on a free port, and gives its address."""
    with tempfile.TemporaryDirectory() as cache:
        command = [*program, "--listen", "127.0.0.1:0", "--name", name, "--cache-dir", cache]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                ready = process.stdout.readline()
                if not ready.startswith("listening on "):
                    sys.exit("error: the agent did not start")
                yield ready.split()[-1]
            finally:
                process.terminate()


@contextlib.contextmanager
def chosen_device(description: str | None) -> Iterator[tuple[str, str]]:
    """The device and the server that the command line names, or else an agent on loopback."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--server", metavar="HOST:PORT", help="default: start an agent here")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        yield args.device, args.server or stack.enter_context(agent("host", ["ferry-agent"]))
