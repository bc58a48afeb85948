"""Starts an agent on loopback, ships it a trained model, and shows predictions and timings."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ferry

HERE = Path(__file__).parent
MODEL = "digits.onnx"
SHADES = " .:*#"
SHOWN = 4


@contextlib.contextmanager
def agent() -> Iterator[str]:
    """Runs an agent with an empty cache on a free port, and gives its address."""
    with tempfile.TemporaryDirectory() as cache:
        command = ["ferry-agent", "--listen", "127.0.0.1:0", "--name", "demo", "--cache-dir", cache]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                ready = process.stdout.readline()
                if not ready.startswith("listening on "):
                    sys.exit("error: the agent did not start")
                yield ready.split()[-1]
            finally:
                process.terminate()


def show_command(*arguments: str) -> None:
    print(f"\n$ ferry {' '.join(arguments)}", flush=True)
    subprocess.run(["ferry", *arguments], cwd=HERE, check=True)


def show_predictions(server: str) -> None:
    samples = np.load(HERE / "held_out.npz")
    images, labels = samples["images"].astype(np.float32), samples["labels"]

    session = ferry.Session(HERE / MODEL, server=server)
    (probabilities,) = session.run(None, {"images": images})
    guesses = probabilities.argmax(axis=1)

    print(f"\nHandwritten digits that the model has never seen, read on {session.device}:\n")
    shades = (images[:SHOWN] / images.max() * (len(SHADES) - 1)).round().astype(int)
    for rows in shades.swapaxes(0, 1):
        print("  ".join("".join(2 * SHADES[pixel] for pixel in row) for row in rows))
    captions = (f"{guesses[i]} ({probabilities[i].max():.1%})" for i in range(SHOWN))
    print("  ".join(caption.center(16) for caption in captions))
    print(f"\n{(guesses == labels).sum()} of {len(labels)} are right.")


def main() -> None:
    with agent() as server:
        show_command("devices", "--server", server)
        show_predictions(server)
        show_command("bench", MODEL, "--server", server, "--dim", "batch=200")


if __name__ == "__main__":
    main()
