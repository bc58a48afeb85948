import numpy as np
import pytest
from onnx import helper

from tests.client import models


@pytest.fixture
def heavy(cli):
    """Saves a model with 4 MiB of weights, and gives the arguments that run it and check it."""
    weight, vector = models.random(1 << 20), ("float32", [1 << 20])
    nodes = [helper.make_node("Add", ["x", "weight"], ["y"])]
    models.save(models.model(nodes, {"x": ("float32", [1])}, {"y": vector}, {"weight": weight}))
    np.save("x.npy", np.ones(1, np.float32))
    np.save("y.npy", weight + 1)
    return ("run", "model.onnx", "-i", "x.npy", "--expect", "y.npy")
