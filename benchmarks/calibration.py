"""Quantises the trained models, and measures how near they stay to float.

Each is calibrated on one set of real inputs and judged on another, against ONNX Runtime in float32.
resnet18 is judged by its logits, on scikit-image's photographs, and MiniLM by its sentence
embeddings. `centred` is the cosine after each vector's own mean is taken away. `same best` counts
the photographs that keep their top class, and the sentences that keep their nearest neighbour.
The exit status is 1 if any one input's cosine is below the model's target.
"""

import argparse
import importlib.resources
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import huggingface_hub
import numpy as np
import tokenizers
from numpy.typing import NDArray
from PIL import Image, ImageOps

import ferry
from benchmarks import models, peer, sentences

Array = NDArray[Any]

_CALIBRATION_PHOTOGRAPHS = (
    *("astronaut.png", "brick.png", "coffee.png", "coins.png"),
    *("grass.png", "ihc.png", "motorcycle_left.png", "page.png"),
)
_JUDGED_PHOTOGRAPHS = (
    *("camera.png", "cell.png", "chelsea.png", "clock_motion.png", "gravel.png"),
    *("hubble_deep_field.jpg", "moon.png", "retina.jpg", "rocket.jpg", "text.png"),
)
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_ROW = "{:<18}{:>9}{:>9}{:>9}{:>8}{:>14}{:>13}{:>15}{:>11}{:>8}  {}"
_TITLES = ("samples", "seconds", "in int8", "judged", "least cosine", "mean cosine")


@dataclass(frozen=True)
class Task:
    target: float
    samples: list[models.Feeds]
    judged: list[models.Feeds]
    # From the model's output for one input, to the vector that is judged.
    vector: Callable[[Array], Array]
    # From all the vectors, to what each one picks.
    best: Callable[[Array], Array]


def _photographs(names: Sequence[str]) -> list[models.Feeds]:
    feeds = []
    for name in names:
        with (importlib.resources.files("skimage") / "data" / name).open("rb") as file:
            square = ImageOps.fit(Image.open(file).convert("RGB"), models.IMAGE_SHAPE[2:])
        pixels = (np.asarray(square) / 255 - _MEAN) / _STD
        feeds.append({"input": pixels.transpose(2, 0, 1)[None].astype(np.float32)})
    return feeds


def _tokens(texts: Sequence[str]) -> list[models.Feeds]:
    file = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(file)
    tokenizer.no_padding()
    batches = (np.array([tokenizer.encode(text).ids], np.int64) for text in texts)
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in batches
    ]


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _cosines(a: Array, b: Array) -> Array:
    return np.sum(_unit(a) * _unit(b), axis=1)


def _nearest_neighbours(vectors: Array) -> Array:
    return np.argmax(_unit(vectors) @ _unit(vectors).T - 2 * np.eye(len(vectors)), axis=1)


def _task(model: models.Model) -> Task:
    if model.takes_text:
        texts = _tokens(sentences.CALIBRATION), _tokens(sentences.JUDGED)
        return Task(0.98, *texts, lambda states: states[0].mean(axis=0), _nearest_neighbours)
    photographs = _photographs(_CALIBRATION_PHOTOGRAPHS), _photographs(_JUDGED_PHOTOGRAPHS)
    return Task(0.99, *photographs, lambda logits: logits[0], lambda rows: rows.argmax(axis=1))


def judge(model: models.Model, show_report: bool) -> bool:
    """Prints a row, and returns whether the model meets its target."""
    task, path = _task(model), model.path()
    start = time.perf_counter()
    graph = ferry.quantize(path, task.samples)
    seconds = time.perf_counter() - start
    got, exact = (
        np.array([task.vector(session.run(None, feeds)[0]) for feeds in task.judged], np.float64)
        for session in (ferry.Session(graph, server=""), peer.session(path, 1))
    )
    cosines = _cosines(got, exact)
    centred = _cosines(*(each - each.mean(axis=1, keepdims=True) for each in (got, exact)))
    precisions = [layer.precision for layer in graph.report.layers]
    meets = bool(cosines.min() >= task.target)
    cells = [len(task.samples), f"{seconds:.1f}", f"{precisions.count('int8')}/{len(precisions)}"]
    cells += [len(got), *(f"{x:.4f}" for x in (cosines.min(), cosines.mean(), centred.min()))]
    cells += [f"{np.sum(task.best(got) == task.best(exact))}/{len(got)}", task.target]
    print(_ROW.format(model.name, *cells, "ok" if meets else "MISSED"), flush=True)
    if show_report:
        print(f"\n{graph.report}")
    return meets


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    models.add_model_option(parser, models.TRAINED)
    parser.add_argument("--report", action="store_true", help="also print each layer's error")
    args = parser.parse_args()
    print(_ROW.format("model", *_TITLES, "least centred", "same best", "target", "result"))
    verdicts = [judge(model, args.report) for model in args.models]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
