"""Gradients against finite differences of the oracles, in float64."""

import numpy as np
import pytest

import ferry
from tests.ops import harness
from tests.ops.case import GENERATORS

STEP = 1e-6
# They take or give no floats, or their cases have ties, where differences mean nothing.
NO_SLOPE = {name for name, op in ferry._graph.REGISTRY.items() if op["gradient"] != "yes"}
DIFFERENTIABLE = [name for name in harness.NAMES if name not in NO_SLOPE]


def gradients_of(name, count, dtype, device):
    """Each case, the gradients given for its float results, and those of its float inputs."""
    graph, feeds, made = ferry.Graph(), {}, []
    for k, draw in enumerate(harness.draws(name, count, "gradient", dtype)):
        case = GENERATORS[name](draw)
        ports = harness.add_case(graph, feeds, f"c{k}", name, case, draw, constants=False)
        seeds = {}
        for i, (port, y) in enumerate(zip(ports, case.expected(), strict=True)):
            if (result := graph.outputs[port].dtype).kind == "f":
                seeds[i] = feeds[f"{port}_grad"] = draw.array(y.shape, result.name)
        wrt = {i: f"c{k}_x{i}" for i, x in enumerate(case.inputs) if x.dtype.kind == "f"}
        made.append((case, seeds, wrt))
    names = [port for _, _, wrt in made for port in wrt.values()]
    outputs = harness.run(ferry.grad(graph, names), feeds, device)
    return [
        (case, seeds, {i: outputs[f"{port}_grad"] for i, port in wrt.items()})
        for case, seeds, wrt in made
    ]


def assert_matches_differences(case, seeds, gradients, tolerance):
    """Along random directions, and at single elements."""
    rng = np.random.default_rng(0)

    def loss(i, change):
        results = case.expected([x + change if k == i else x for k, x in enumerate(case.inputs)])
        return sum((results[k] * seed).sum() for k, seed in seeds.items())

    for i, gradient in gradients.items():
        assert (gradient.dtype, gradient.shape) == (case.inputs[i].dtype, case.inputs[i].shape)
        directions = [rng.normal(size=gradient.shape) for _ in range(2)]
        for element in rng.permutation(gradient.size)[:3]:
            directions.append(1.0 * (np.arange(gradient.size) == element).reshape(gradient.shape))
        for direction in directions:
            slope = (loss(i, STEP * direction) - loss(i, -STEP * direction)) / (2 * STEP)
            scale = max(np.abs(gradient).max(initial=0), 1) * max(np.linalg.norm(direction), 1)
            assert (gradient * direction).sum() == pytest.approx(
                slope, abs=float(tolerance * scale)
            ), f"input {i} of {harness.describe(case)}"


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_matches_finite_differences(name):
    for each in gradients_of(name, 6, "float64", "cpu"):
        assert_matches_differences(*each, tolerance=1e-6)


# The gradients that are made of kernels which no forward operator has.
@pytest.mark.parametrize("device", ["vulkan", "opencl"])
@pytest.mark.parametrize(
    "name",
    ["conv2d", "gather", "gather_elements", "lrn", "max_pool", "pad", "slice", "sparse_dense"],
)
def test_matches_finite_differences_on_a_gpu(name, device):
    for each in gradients_of(name, 3, "float32", device):
        assert_matches_differences(*each, tolerance=1e-4)
