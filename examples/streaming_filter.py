"""Filters a signal that arrives in chunks. The samples that it still needs stay on the device."""

import sys

import numpy as np

import ferry
from examples.agents import chosen_device
from ferry import ops

RATE = 16_000
CHUNK = 256
TAPS = 63
CUTOFF_HZ = 1000


def low_pass() -> np.ndarray:
    """A windowed sinc."""
    taps = np.sinc(2 * CUTOFF_HZ / RATE * (np.arange(TAPS) - TAPS // 2)) * np.hamming(TAPS)
    return (taps / taps.sum()).astype(np.float32)


def filter_graph(taps: np.ndarray) -> ferry.Graph:
    graph = ferry.Graph()
    chunk = graph.input("chunk", [1, 1, CHUNK])
    history = graph.input("history", [1, 1, CHUNK + TAPS - 1])
    window = ops.fifo_buffer(chunk, history, axis=2)
    graph.output("filtered", ops.conv(window, taps[::-1].reshape(1, 1, TAPS)))
    graph.output("window", window)
    return graph


def main() -> int:
    seconds = np.arange(40 * CHUNK) / RATE
    tone, whine = np.sin(2 * np.pi * 440 * seconds), np.sin(2 * np.pi * 5000 * seconds)
    signal, taps = (tone + whine).astype(np.float32), low_pass()

    with chosen_device(__doc__) as (device, server):
        session = ferry.Session(filter_graph(taps), device, server, state={"history": "window"})
        # Only "filtered" is asked for, so "window" never leaves the device.
        chunks = signal.reshape(-1, 1, 1, CHUNK)
        filtered = np.concatenate(
            [session.run(["filtered"], {"chunk": c})[0].ravel() for c in chunks]
        )

    difference = np.abs(filtered - np.convolve(signal, taps)[: len(signal)]).max()
    left = np.abs(filtered[TAPS:] - np.roll(tone, TAPS // 2)[TAPS:]).max()
    print(f"filtered {len(chunks)} chunks of {CHUNK} samples on {session.device}")
    print(f"largest difference from filtering the whole signal with NumPy: {difference:.1e}")
    print(f"what is left of a 5000 Hz whine beside a 440 Hz tone: {left:.1%}")
    return 0 if difference < 1e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
