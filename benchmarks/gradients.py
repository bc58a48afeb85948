"""Checks the gradients of whole models, for their inputs and every weight, against PyTorch's.

Each tensor's difference is taken as a share of its largest gradient. The exit status is 1 if one
passes 1e-3. PyTorch computes in float64, so that the difference is TensorFerry's own.

In float32, one input of a ReLU that rounds to the other side of 0 changes a gradient by far more
than that, in PyTorch too. It happens in resnet50 and mobilenet_v2, so check those in float64.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

import ferry
from benchmarks import export, models, peer

# Some gradients are 0 but for rounding, as that of attention's key bias is. No tensor's largest is
# taken to be less than this share of the largest of all.
_LEAST_SCALE = 1e-4

_ROW = "{:<17}{:>8}{:>12}{:>12}{:>11}{:>9}  {}"


def pytorch_gradients(
    network: torch.nn.Module, feeds: models.Feeds, seed: NDArray[Any]
) -> models.Feeds:
    network.to(torch.float64)
    inputs = {name: torch.from_numpy(array) for name, array in feeds.items()}
    floats = {
        name: x.double().requires_grad_() for name, x in inputs.items() if x.is_floating_point()
    }
    network(*(inputs | floats).values()).backward(torch.from_numpy(seed).double())
    tensors = floats | dict(network.named_parameters())
    return {name: x.grad.numpy() for name, x in tensors.items() if x.grad is not None}


def check(model: models.Model, device: str, dtype: str, folder: Path) -> bool:
    """Prints one row, and returns whether the model passes."""
    feeds = models.text_feeds([33, 17]) if model.takes_text else models.image_feeds(seed=0)
    path = folder / f"{model.name}.onnx"
    with torch.no_grad():
        network = export.make_network(model.name).to(getattr(torch, dtype))
        feeds = {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in feeds.items()}
        # Folding would merge the batch norms into the weights, and lose the weights' names.
        export.export(network, feeds, str(path), do_constant_folding=False)
    # ONNX has no padding_idx, so there that row of an embedding has a gradient like any other.
    for layer in network.modules():
        if isinstance(layer, torch.nn.Embedding):
            layer.padding_idx = None
    shape: Any = ferry.Graph.load(path).outputs["output"].shape
    seed = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    expected = pytorch_gradients(network, feeds, seed)
    weights = {tensor.name for tensor in onnx.load(path).graph.initializer}
    assert set(expected) <= weights | set(feeds)

    start = time.perf_counter()
    session = ferry.Session(ferry.grad(path, list(expected)), device)
    compiled = time.perf_counter()
    results = session.run([f"{name}_grad" for name in expected], feeds | {"output_grad": seed})
    ran = time.perf_counter()

    least = _LEAST_SCALE * max(np.abs(x).max() for x in expected.values())
    differences = {
        name: float(
            np.nan_to_num(np.abs(got - want), nan=np.inf).max() / max(np.abs(want).max(), least)
        )
        for got, (name, want) in zip(results, expected.items(), strict=True)
    }
    worst = max(differences, key=lambda name: differences[name])
    of_input = f"{differences['input']:.1e}" if "input" in differences else "-"
    passes = differences[worst] <= peer.TOLERANCE
    figures = (
        of_input,
        f"{differences[worst]:.1e}",
        f"{compiled - start:.1f}",
        f"{ran - compiled:.2f}",
    )
    print(
        _ROW.format(model.name, len(expected), *figures, "ok" if passes else f"DIFFERS in {worst}"),
        flush=True,
    )
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    parser.add_argument("--device", choices=["cpu", "vulkan", "opencl", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.set_defaults(models=[m for m in models.TIMED if m.name in ("resnet18", "minilm")])
    args = parser.parse_args()
    print(f"Against PyTorch {torch.__version__}. The limit is {peer.TOLERANCE}.\n")
    print(_ROW.format("model", "tensors", "the input", "the worst", "compile s", "run s", "result"))
    with tempfile.TemporaryDirectory() as folder:
        passed = [check(model, args.device, args.dtype, Path(folder)) for model in args.models]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
