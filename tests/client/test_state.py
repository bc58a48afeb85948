"""State that stays on the device between runs."""

import contextlib
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferry
from ferry import ops
from tests.onnx import models

ROOT = Path(__file__).parents[2]
STATE = {"total": "new_total"}


def accumulator(length="n", default=None):
    graph = ferry.Graph()
    total = graph.input("total", [length], default=default) + graph.input("x", [length])
    graph.output("new_total", total)
    graph.output("sum", ops.reduce_sum(total, [0]))
    return graph


def step(session, *x):
    return session.run(["sum"], {"x": np.array(x, np.float32)})[0].item()


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opencl"])
def test_state_is_fed_back_set_read_and_reset(place, device):
    session = ferry.Session(accumulator(), device, state=STATE)
    assert [step(session, 1, 2) for _ in range(3)] == [3, 6, 9]
    assert_array_equal(session.get_state("total"), [3, 6])
    session.set_state("total", np.array([10, 20, 30], np.float32))
    total, _ = session.run(None, {"x": np.ones(3, np.float32)})
    assert_array_equal(total, [11, 21, 31])
    session.bench({"x": np.ones(3, np.float32)}, runs=2)
    assert_array_equal(session.get_state()["total"], total)
    session.reset()
    assert step(session, 5) == 5
    assert session.run(["sum"], {"x": total, "total": total})[0] == 126


def test_state_starts_from_a_default_and_may_come_from_a_module():
    session = ferry.Session(ferry.compile(accumulator(2, default=[5, 7])), state=STATE)
    assert_array_equal(session.get_state("total"), [5, 7])
    assert [step(session, 1, 1), step(session, 1, 1)] == [14, 16]
    session.reset()
    assert step(session, 1, 1) == 14


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_state_may_grow_from_nothing(place, device):
    graph = ferry.Graph()
    graph.output("all", ops.concat(graph.input("past", ["t"]), graph.input("x", ["n"]), axis=0))
    session = ferry.Session(graph, device, state={"past": "all"})
    for count in range(1, 40):
        (got,) = session.run(None, {"x": np.full(count, count, np.float32)})
    assert_array_equal(got, np.repeat(np.arange(1, 40), np.arange(1, 40)))


def test_state_moves_to_a_module_that_is_compiled_for_other_sizes():
    model = models.parse(
        """(float[2] total, float[n] x) => (float[2] new_total, float[1] sum) {
            new_total = Add(total, x)
            sum = ReduceSum(new_total)
        }"""
    )
    session = ferry.Session(model.SerializeToString(), state=STATE)
    assert [step(session, 1, 2), step(session, 10), step(session, 1, 2)] == [3, 23, 26]


def test_a_call_that_fails_leaves_the_state(place):
    graph = ferry.Graph()
    graph.output("next", ops.gather(np.array([1, 2, 9]), graph.input("at", [], "int64")))
    session = ferry.Session(graph, state={"at": "next"})
    assert [session.run(None, {})[0] for _ in range(3)] == [1, 2, 9]
    for feeds, message in [({}, "out of range"), ({"at": np.float32(0)}, "must be int64")]:
        with pytest.raises(ferry.Error, match=message):
            session.run(None, feeds)
        assert session.get_state("at") == 9


@pytest.mark.parametrize("bad", [{"b": np.ones(3, np.float32)}, {"c": np.ones(2, np.float32)}])
def test_state_is_set_whole_or_not_at_all(bad):
    graph = ferry.Graph()
    for name in "ab":
        graph.output(f"next_{name}", graph.input(name, [2]) + 1)
    session = ferry.Session(graph, state={"a": "next_a", "b": "next_b"})
    session.run(None, {})
    with pytest.raises(ferry.Error, match=f'"{next(iter(bad))}"'):
        session.set_state({"a": np.float32([7, 7]), **bad})
    assert_array_equal(session.run(None, {}), [[2, 2], [2, 2]])


def test_threads_take_turns_with_the_state():
    session = ferry.Session(accumulator(), state=STATE)
    sums = []
    threads = [
        threading.Thread(target=lambda: sums.extend([step(session, 1) for _ in range(50)]))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(sums) == list(range(1, 201))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"y": "sum"}, 'the input "y", but the model\'s inputs are: "total"'),
        ({"total": "y"}, 'the output "y"'),
        (
            {"total": "sum"},
            r'output "sum" is float32\[1\], so it cannot be the state of input "total"',
        ),
        ({"total": "new_total", "x": "new_total"}, "twice"),
        (["total"], "state must be a dict"),
    ],
)
def test_state_that_cannot_be_is_refused(state, message):
    with pytest.raises(ferry.Error, match=message):
        ferry.Session(accumulator(2), state=state)


def test_lost_state_is_reported_until_it_is_reset(start_agent):
    agent = start_agent()
    session = ferry.Session(accumulator(), server=agent.address, state=STATE)
    assert step(session, 1) == 1
    agent.stop()
    start_agent(agent.address)
    for call in [lambda: step(session, 1), lambda: step(session, 1), session.get_state]:
        with pytest.raises(ferry.Error, match=r"state .* is lost") as caught:
            call()
        assert (caught.value.code, caught.value.retryable) == ("DATA_LOSS", False)
    session.reset()
    assert step(session, 4) == 4


class CountingRelay:
    """Passes one connection on to an agent, and counts its bytes."""

    def __init__(self, address):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.counts = []
        threading.Thread(
            target=self.accept, args=(int(address.split(":")[1]),), daemon=True
        ).start()

    def accept(self, port):
        with self.listener:
            ends = [self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
        for pair in (ends, ends[::-1]):
            threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source, target):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self.counts.append(len(data))
                target.sendall(data)


def test_state_does_not_travel(agent):
    graph = ferry.Graph()
    total = graph.input("total", [1 << 20]) + graph.input("x", [1])
    graph.output("new_total", total)
    graph.output("sum", ops.reduce_max(total, [0]))
    relay = CountingRelay(agent.address)
    session = ferry.Session(graph, server=relay.address, state=STATE)
    step(session, 1)
    relay.counts.clear()
    assert [step(session, 1) for _ in range(10)][-1] == 11
    assert 0 < sum(relay.counts) < 10_000
    assert_array_equal(session.get_state("total"), 11)
    assert sum(relay.counts) > 4 << 20


@pytest.mark.parametrize("example", ["streaming_filter", "digits.fine_tune"])
def test_the_example_works_through_an_agent(example):
    command = [sys.executable, "-m", f"examples.{example}"]
    assert "on host/cpu:0" in subprocess.check_output(command, cwd=ROOT, text=True)
