"""Measures what the link costs, and how a hub bears a large lab. All of it runs on loopback.

link: a run of one addition and an upload of 64 MiB, direct and through a hub, in turns with a bare
gRPC stream between two processes.
scale: the memory of a hub with TLS and real, idle agents; then clients that all start at once.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import ferry
from benchmarks import programs, timing

# Finding GPUs would take most of an agent's start, and is no part of this.
_NO_GPUS = {"VK_ICD_FILENAMES": os.devnull, "OCL_ICD_VENDORS": os.devnull}
_IDLE_SECONDS = 10


def _adder(path: Path, weights: int) -> Path:
    graph = ferry.Graph()
    weight = np.random.default_rng(0).standard_normal(weights, np.float32)
    graph.output("y", graph.input("x", [1], "float32") + graph.constant(weight))
    ferry.compile(graph).save(path)
    return path


def link(folder: Path) -> None:
    transport, agent = programs.find("ferry_transport"), programs.find("ferry-agent")
    modules = _adder(folder / "tiny.ferry", 1), _adder(folder / "large.ferry", 2**24)
    anywhere = ("--listen", "127.0.0.1:0")
    with (
        programs.daemon(transport, "echo") as bare,
        programs.daemon(agent, *anywhere, "--cache-dir", folder / "direct") as direct,
        programs.daemon(programs.find("ferry-server"), *anywhere, "--data-dir", folder) as hub,
        programs.daemon(agent, "--join", hub.address, "--cache-dir", folder / "joined"),
    ):
        command = [transport, *map(str, modules), bare.address, direct.address, hub.address]
        lines = subprocess.check_output(command, text=True).splitlines()
    rows = [tuple(map(float, line.split())) for line in lines]
    print(f"{'':<16}{'round trip us':>14}{'of bare':>9}{'upload MB/s':>14}{'of bare':>9}")
    for name, (trip, rate) in zip(["bare gRPC", "direct", "through a hub"], rows, strict=True):
        trip_share, rate_share = trip / rows[0][0], rate / rows[0][1]
        print(f"{name:<16}{trip:>14.0f}{trip_share:>9.2f}{rate:>14.0f}{rate_share:>9.2f}")
    print(f"Plain writes to a new file, as an upload makes, go at {_write_rate(folder):.0f} MB/s.")


def _write_rate(folder: Path) -> float:
    contents, rates = os.urandom(2**26), []
    for number in range(7):
        start = time.perf_counter()
        (folder / f"{number}.bin").write_bytes(contents)
        rates.append(len(contents) / 1e6 / (time.perf_counter() - start))
    return statistics.median(rates)


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _idle(pid: int, agents: int) -> None:
    before = _cpu_seconds(pid)
    time.sleep(_IDLE_SECONDS)
    share = (_cpu_seconds(pid) - before) / _IDLE_SECONDS
    megabytes = programs.status_of(pid, "VmRSS") * 1024 / 1e6
    print(
        f"{agents} idle agents: the hub has {megabytes:.0f} MB and "
        f"{programs.status_of(pid, 'Threads')} threads, and uses {share:.0%} of a core",
        flush=True,
    )


def _crowd(folder: Path, count: int, environment: dict[str, str]) -> bool:
    module = _adder(folder / "tiny.ferry", 1)
    np.save(folder / "x.npy", np.ones(1, np.float32))
    np.save(folder / "y.npy", 1 + np.random.default_rng(0).standard_normal(1, np.float32))
    command = [programs.find("ferry"), "run", str(module), "--device", "pool=first"]
    command += ["--input", str(folder / "x.npy"), "--expect", str(folder / "y.npy")]
    start = time.monotonic()
    clients = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        for _ in range(count)
    ]
    printed = [client.communicate()[0] for client in clients]
    right = sum(client.returncode == 0 for client in clients)
    shares = sorted(Counter(re.findall(r"ran on (\S+)", "".join(printed))).values())
    print(
        f"{count} clients at once: {right} got the right answer, "
        f"in {time.monotonic() - start:.1f} s; the devices took {shares}"
    )
    return right == count


def scale(folder: Path, agents: int, clients: int) -> bool:
    server = programs.find("ferry-server")
    data = ("--data-dir", str(folder / "hub"))
    printed = subprocess.check_output([server, "init", "--host", "localhost", *data], text=True)
    agent_token, admin_token = re.findall(r"ferry_[0-9a-f]+", printed)
    with contextlib.ExitStack() as stack:
        hub = stack.enter_context(programs.daemon(server, "--listen", "127.0.0.1:0", *data))
        shared = {**os.environ, **_NO_GPUS, "FERRY_TLS_CA": str(folder / "hub/tls/ca.pem")}
        for index in range(agents):
            command = [programs.find("ferry-agent"), "--join", hub.address, "--name", f"a{index}"]
            command += ["--cache-dir", str(folder / f"a{index}")]
            command += ["--label", "pool=first" if index < 4 else "pool=rest"]
            joining = {**shared, "FERRY_TOKEN": agent_token}
            stack.enter_context(programs.daemon(*command, environment=joining))
        _idle(hub.pid, agents)
        calling = {**shared, "FERRY_TOKEN": admin_token, "FERRY_SERVER": hub.address}
        finished = _crowd(folder, clients, calling)
        print(
            f"the hub's peak: {programs.status_of(hub.pid, 'VmHWM') * 1024 / 1e6:.0f} MB",
            flush=True,
        )
        return finished


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hub", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["link", "scale"], help="default both")
    parser.add_argument("--agents", type=timing.count, default=500, help="default 500")
    parser.add_argument("--clients", type=timing.count, default=100, help="default 100")
    args = parser.parse_args()
    programs.forget_servers()
    with tempfile.TemporaryDirectory() as folder:
        if args.part != "scale":
            link(Path(folder))
        return 0 if args.part == "link" or scale(Path(folder), args.agents, args.clients) else 1


if __name__ == "__main__":
    sys.exit(main())
