"""Fine-tunes the digit classifier on a device whose camera sits one pixel off to the side.

The weights are the session's state: each step sends a batch and gets one number back.
"""

import sys
from pathlib import Path

import numpy as np

import ferry
from examples.agents import chosen_device
from ferry import ops

HERE = Path(__file__).parent
MODEL = HERE / "digits.onnx"
WEIGHTS = ["hidden.weight", "hidden.bias", "score.weight", "score.bias"]
LEARNING_RATE = 0.1
STEPS = 300
BATCH = 20


def loss_graph() -> ferry.Graph:
    graph = ferry.Graph()
    probabilities = graph.include(MODEL)["probabilities"]
    labels = graph.input("labels", ["batch"], "int64")
    graph.output("loss", ops.nll_loss(ops.log(probabilities + 1e-12), labels))
    return graph


def step_graph() -> ferry.Graph:
    """One step of gradient descent. Each weight is an input that defaults to its trained value."""
    graph = ferry.Graph()
    results = graph.include(ferry.grad(loss_graph(), WEIGHTS), {"loss_grad": 1.0})
    graph.output("loss", results["loss"])
    for name in WEIGHTS:
        graph.output(f"new {name}", graph.inputs[name] - LEARNING_RATE * results[f"{name}_grad"])
    return graph


def main() -> int:
    samples = np.load(HERE / "held_out.npz")
    images = np.roll(samples["images"], 1, axis=2).astype(np.float32)
    labels = samples["labels"].astype(np.int64)
    random, half = np.random.default_rng(0), len(images) // 2

    with chosen_device(__doc__) as (device, server):
        state = {name: f"new {name}" for name in WEIGHTS}
        training = ferry.Session(step_graph(), device, server, state=state)
        model = ferry.Session(ferry.Graph.load(MODEL, weights=WEIGHTS), device, server)

        def count_right() -> int:
            """Of the images that it is not tuned on."""
            (probabilities,) = model.run(None, {"images": images[half:], **training.get_state()})
            return int((probabilities.argmax(axis=1) == labels[half:]).sum())

        before = count_right()
        for step in range(STEPS):
            chosen = random.choice(half, BATCH, replace=False)
            (loss,) = training.run(["loss"], {"images": images[chosen], "labels": labels[chosen]})
            if step % 50 == 0:
                print(f"step {step:3}: loss {loss:.3f}")
        after = count_right()

    print(f"on {training.device}, of {half} shifted digits: {before} right before, {after} after")
    return 0 if after > before else 1


if __name__ == "__main__":
    sys.exit(main())
