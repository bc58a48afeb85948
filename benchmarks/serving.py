"""Measures a hub that serves, with one agent and its clients all on this machine's loopback.

latency: a request for one addition, in turns with a run of the same model on an agent directly.
throughput: the same requests from 32 clients.
batching: dense layers whose weights do not fit in the cache, in turns with and without batches.
memory: the hub's, the agent's and its worker's, over 100,000 requests.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import ferry
from benchmarks import programs

_TURNS = 5
_CLIENTS = 32


@dataclass(frozen=True)
class _Lab:
    folder: Path
    hub: programs.Daemon
    agent: programs.Daemon

    def publish(self, graph: ferry.Graph, name: str, *flags: str) -> Path:
        path = self.folder / f"{name}.ferry"
        ferry.compile(graph).save(path)
        programs.ferry("publish", path, "--name", name, "--server", self.hub.address, *flags)
        return path

    def load(self, name: str, clients: int, *flags: str) -> dict[str, Any]:
        served = ("--served", name, "--concurrency", str(clients), "--server", self.hub.address)
        return json.loads(programs.ferry("bench", *served, *flags, "--json"))["results"][0]


def _tiny() -> ferry.Graph:
    graph = ferry.Graph()
    graph.output("y", graph.input("x", ["batch", 4], "float32") + 1.0)
    return graph


def _heavy(width: int = 4096, layers: int = 4) -> ferry.Graph:
    graph = ferry.Graph()
    random = np.random.default_rng(0)
    x = graph.input("x", ["batch", width], "float32")
    for _ in range(layers):
        weight = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        x = ferry.ops.relu(ferry.ops.dense(x, graph.constant(weight)))
    graph.output("y", x)
    return graph


def latency(lab: _Lab) -> None:
    module = lab.publish(_tiny(), "tiny", "--threads", "1")
    direct, served = [], []
    with programs.loopback_agent(lab.folder / "direct") as address:
        session = ferry.Session(module, server=address, threads=1)
        feeds = {"x": np.ones((1, 4), np.float32)}
        for _ in range(_TURNS):
            direct.append(session.bench(feeds, runs=2000).end_to_end_ms)
            served.append(lab.load("tiny", 1, "--runs", "2000")["median_ms"])
    agent_ms, hub_ms = statistics.median(direct), statistics.median(served)
    print(
        f"latency: {hub_ms:.3f} ms served, {agent_ms:.3f} ms on an agent directly; "
        f"the hub adds {hub_ms - agent_ms:.3f} ms"
    )


def throughput(lab: _Lab) -> None:
    for title, flags in [("alone", ()), ("in batches of 16", ("--max-batch", "16"))]:
        lab.publish(_tiny(), "tiny", "--threads", "1", *flags)
        result = lab.load("tiny", _CLIENTS, "--duration", "5")
        print(
            f"throughput, {title}: {result['requests_per_second']:.0f} requests a second; "
            f"median {result['median_ms']:.2f} ms, p99 {result['p99_ms']:.2f} ms"
        )


def batching(lab: _Lab) -> None:
    graph = _heavy()
    lab.publish(graph, "alone")
    lab.publish(graph, "batched", "--max-batch", "16", "--max-delay", "2")
    rates: dict[str, list[float]] = {"alone": [], "batched": []}
    for _ in range(_TURNS):
        for name, found in rates.items():
            found.append(lab.load(name, _CLIENTS, "--duration", "1")["requests_per_second"])
    alone, batched = map(statistics.median, rates.values())
    print(
        f"batching, 268 MB of weights: {alone:.0f} requests a second alone, {batched:.0f} in "
        f"batches of 16: {batched / alone:.1f} times"
    )


def _family(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [pid, *(member for child in children for member in _family(child))]


def _megabytes(pid: int) -> float:
    return sum(programs.status_of(member, "VmRSS") for member in _family(pid)) * 1024 / 1e6


def memory(lab: _Lab) -> None:
    lab.publish(_tiny(), "tiny", "--threads", "1")
    print(f"{'after requests':>16}{'hub MB':>10}{'agent MB':>10}")
    for step in range(1, 7):
        lab.load("tiny", _CLIENTS, "--runs", "20000")
        print(
            f"{20000 * step:>16}{_megabytes(lab.hub.pid):>10.1f}{_megabytes(lab.agent.pid):>10.1f}"
        )


@contextlib.contextmanager
def _lab() -> Iterator[_Lab]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        server = (programs.find("ferry-server"), "--listen", "127.0.0.1:0", "--data-dir", folder)
        agent = (programs.find("ferry-agent"), "--cache-dir", folder / "agent", "--join")
        with programs.daemon(*server) as hub, programs.daemon(*agent, hub.address) as joined:
            yield _Lab(folder, hub, joined)


def main() -> None:
    parts = {part.__name__: part for part in [latency, throughput, batching, memory]}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("part", nargs="?", choices=list(parts), help="default all")
    chosen = parser.parse_args().part
    programs.forget_servers()
    for name, part in parts.items():
        if chosen in (None, name):
            with _lab() as lab:
                part(lab)


if __name__ == "__main__":
    main()
