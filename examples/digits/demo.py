"""Ships a trained model to two agents on loopback, one of them an emulated ARM board."""

import subprocess
from pathlib import Path

import numpy as np

import ferry
from examples.agents import agent

HERE = Path(__file__).parent
MODEL = HERE / "digits.onnx"
BOARD = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a76"]
BOARD += [str(HERE.parents[1] / "dist" / "aarch64" / "ferry-agent")]
SHADES = " .:*#"
SHOWN = 4
ROW = "{:<16}{:<20}{:>12}{:>12}{:>14}"

SAMPLES = np.load(HERE / "held_out.npz")
IMAGES, LABELS = SAMPLES["images"].astype(np.float32), SAMPLES["labels"]


def show_devices(server: str) -> None:
    print(f"\n$ ferry devices --server {server}", flush=True)
    subprocess.run(["ferry", "devices", "--server", server], check=True)


def show_predictions(session: ferry.Session) -> None:
    (probabilities,) = session.run(None, {"images": IMAGES[:SHOWN]})
    print(f"\nHandwritten digits that the model has never seen, read on {session.device}:\n")
    shades = (IMAGES[:SHOWN] / IMAGES.max() * (len(SHADES) - 1)).round().astype(int)
    for rows in shades.swapaxes(0, 1):
        print("  ".join("".join(2 * SHADES[pixel] for pixel in row) for row in rows))
    captions = (f"{each.argmax()} ({each.max():.1%})" for each in probabilities)
    print("  ".join(caption.center(16) for caption in captions))


def show_table(sessions: list[ferry.Session]) -> None:
    feeds = {"images": IMAGES}
    warnings = []
    print("\n" + ROW.format("device", "target", "right", "median ms", "end to end ms"))
    for session in sessions:
        right = (session.run(None, feeds)[0].argmax(axis=1) == LABELS).sum()
        result = session.bench(feeds, runs=11)
        times = (f"{result.median_ms:.3f}", f"{result.end_to_end_ms:.3f}")
        print(ROW.format(session.device, result.target, f"{right} of {len(LABELS)}", *times))
        warnings += result.warnings
    print("".join(f"\nwarning: {warning}" for warning in warnings))


def main() -> None:
    with agent("host", ["ferry-agent"]) as host, agent("board", BOARD) as board:
        show_devices(host)
        show_devices(board)
        places = [("cpu", host), ("vulkan", host), ("cpu", board)]
        sessions = [ferry.Session(MODEL, device, server) for device, server in places]
        show_predictions(sessions[-1])
        show_table(sessions)


if __name__ == "__main__":
    main()
