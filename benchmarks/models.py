"""The models that the benchmarks use, their inputs, and the cache that holds their ONNX files."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]

IMAGE_SHAPE = (1, 3, 224, 224)
VOCABULARY = 30522

# Raise it whenever export.py, export_dynamo.py or fetch.py would make different files.
_CACHE_VERSION = 1


@dataclass(frozen=True)
class Model:
    name: str
    # Of its convolutions and matrix products on the timed input, counting a multiply-add as two.
    gflop: float
    takes_text: bool = False

    def path(self) -> Path:
        """The model's ONNX file, which is made if it is not cached."""
        try:
            return cached(self.name, "benchmarks.export")
        except subprocess.CalledProcessError:
            sys.exit(f"error: cannot make {self.name}; is benchmarks/requirements.txt installed?")

    def timed_feeds(self) -> Feeds:
        return text_feeds([128]) if self.takes_text else image_feeds(seed=0)

    def checked_feeds(self) -> list[Feeds]:
        if self.takes_text:
            batches = [[128], [1], [7, 3], [33, 17, 1], [200, 61, 199, 5, 128], [512]]
            return [text_feeds(lengths) for lengths in batches]
        return [image_feeds(seed) for seed in range(2)]


# These have seeded random weights.
TIMED = (
    Model("resnet18", 3.63),
    Model("resnet50", 8.18),
    Model("mobilenet_v2", 0.60),
    Model("efficientnet_b0", 0.77),
    Model("vit_small", 9.20),
    Model("minilm", 2.87, takes_text=True),
)

# So have these, which are of other families: wide depthwise windows, concats, groups and shuffles.
OTHERS = (
    Model("convnext_tiny", 8.91),
    Model("densenet121", 5.67),
    Model("regnet_y_800mf", 1.67),
    Model("shufflenet_v2_x1_0", 0.29),
)

# These come from Hugging Face.
TRAINED = (
    Model("resnet18_trained", 3.63),
    Model("minilm_trained", 2.87, takes_text=True),
)


def image_feeds(seed: int) -> Feeds:
    """Noise over patches of colour. Noise alone would pool to much the same features each time."""
    random = np.random.default_rng(seed)
    patches = random.standard_normal((*IMAGE_SHAPE[:2], 4, 4)).repeat(56, 2).repeat(56, 3)
    return {"input": (patches + random.standard_normal(IMAGE_SHAPE)).astype(np.float32)}


def text_feeds(lengths: Sequence[int]) -> Feeds:
    """A batch of random sentences of these lengths, padded to the longest."""
    random = np.random.default_rng(lengths)
    positions = np.arange(max(lengths))
    ends = np.array(lengths)[:, None]
    mask = (positions < ends).astype(np.int64)
    return {
        "input_ids": random.integers(1, VOCABULARY, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": (2 * positions >= ends) * mask,
    }


def add_model_option(
    parser: argparse.ArgumentParser, models: Sequence[Model], also: Sequence[Model] = ()
) -> None:
    """Adds --models, whose value is a list of Model. Those in `also` must be asked for."""
    by_name = {model.name: model for model in [*models, *also]}
    names = ", ".join(by_name)

    def find(name: str) -> Model:
        if name not in by_name:
            raise argparse.ArgumentTypeError(f'no model is called "{name}"; there are {names}')
        return by_name[name]

    parser.add_argument(
        "--models", nargs="+", type=find, default=models, metavar="NAME", help=f"of {names}"
    )


def cached(name: str, maker: str) -> Path:
    """A model's ONNX file. If it is missing, `python -m MAKER NAME PATH` makes it.

    Raises CalledProcessError if that fails.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "tensorferry-benchmarks" / f"v{_CACHE_VERSION}" / f"{name}.onnx"
    if path.exists():
        return path
    # In a process of its own, so that PyTorch's threads and memory stay out of the measurements.
    print(f"making {path}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name).absolute()
        command = [sys.executable, "-m", maker, name, str(draft)]
        subprocess.check_call(command, cwd=Path(__file__).parents[1], stdout=sys.stderr)
        draft.replace(path)
    return path
