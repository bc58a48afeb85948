"""Trains the demo's digit classifier, and writes it and its held-out samples beside this script.

    pip install scikit-learn onnx && python examples/digits/train.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository): 8x8 images whose pixels run from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent
BRIGHTEST = 16.0
HELD_OUT = 200


def to_onnx(network: MLPClassifier) -> onnx.ModelProto:
    """A model from images [batch,8,8] to the probabilities of the ten digits [batch,10]."""
    weights = {
        "brightest": BRIGHTEST,
        "hidden.weight": network.coefs_[0],
        "hidden.bias": network.intercepts_[0],
        "score.weight": network.coefs_[1],
        "score.bias": network.intercepts_[1],
    }
    nodes = [
        helper.make_node("Div", ["images", "brightest"], ["scaled"], "scale"),
        helper.make_node("Flatten", ["scaled"], ["pixels"], "flatten"),
        helper.make_node("Gemm", ["pixels", "hidden.weight", "hidden.bias"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["features"], "relu"),
        helper.make_node("Gemm", ["features", "score.weight", "score.bias"], ["scores"], "score"),
        helper.make_node("Softmax", ["scores"], ["probabilities"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 8, 8])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(np.asarray(w, np.float32), name) for name, w in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    digits = load_digits()
    train_pixels, test_pixels, train_labels, test_labels = train_test_split(
        digits.data, digits.target, test_size=HELD_OUT, stratify=digits.target, random_state=0
    )
    network = MLPClassifier(hidden_layer_sizes=(64,), max_iter=1000, random_state=0)
    network.fit(train_pixels / BRIGHTEST, train_labels)
    print(f"held-out accuracy: {network.score(test_pixels / BRIGHTEST, test_labels):.1%}")

    model = to_onnx(network)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "digits.onnx")
    np.savez_compressed(
        HERE / "held_out.npz",
        images=test_pixels.reshape(-1, 8, 8).astype(np.uint8),
        labels=test_labels.astype(np.uint8),
    )


if __name__ == "__main__":
    main()
