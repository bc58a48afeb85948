"""`make soak` runs this for 20 minutes."""

import gc
import os
import statistics
import time

from tests.faults import processes
from tests.faults.storm import Storm
from tests.server.lab import eventually

SECONDS = float(os.environ.get("FERRY_TEST_SOAK_SECONDS", "20"))


def test_random_kills_lose_nothing_and_leave_nothing(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    storm = Storm(lab, seed=1)
    steady = {"hub": storm.steady_hub, "agent": storm.steady_agent}
    at_first = {name: processes.descriptors(program) for name, program in steady.items()}
    memory = {name: [] for name in steady}

    with storm.clients_at_work() as kinds:
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            time.sleep(storm.chance.uniform(0, 1.5))
            storm.kill_one()
            for name, program in steady.items():
                memory[name].append(processes.megabytes(program))
    gc.collect()
    print(f"\n{dict(sorted(storm.counts.items()))}")
    assert storm.faults == []
    assert all(storm.counts[kind] > 0 for kind in kinds)

    storm.await_agents()
    for address in storm.addresses:
        history = lab.ask("history", "--server", address)["results"]
        labels = {label for hub, label in storm.acknowledged if hub == address}
        assert labels <= {entry["label"] for entry in history}
        eventually(lambda at=address: served_by_both(lab, at))
        storm.infer_by_grpc(address, 0)

    # One for each hub's replica.
    for agent in (storm.steady_agent, storm.frail_agent):
        eventually(lambda each=agent: len(processes.workers_of(each)) == 2)
    for name, program in steady.items():
        eventually(lambda n=name: processes.descriptors(steady[n]) <= at_first[n] + 2)
        size = len(memory[name]) // 4
        quarters = [statistics.median(memory[name][i * size :][:size]) for i in range(4)]
        print(
            f"{name}: {at_first[name]} descriptors at first, {processes.descriptors(program)} at "
            f"last; MB in each quarter: {', '.join(f'{each:.1f}' for each in quarters)}"
        )
        # The heap takes minutes to reach its size.
        assert SECONDS < 600 or quarters[3] < 1.1 * quarters[1] + 2
    assert list(tmp_path.iterdir()) == []
    for cache in (lab.folder, os.environ["FERRY_CACHE_DIR"]):
        assert [f for _, _, files in os.walk(cache) for f in files if ".tmp" in f] == []


def served_by_both(lab, address):
    (model,) = lab.ask("models", "--server", address)["models"]
    return [replica["state"] for replica in model["replicas"]] == ["ready", "ready"]
