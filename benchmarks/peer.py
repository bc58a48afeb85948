"""ONNX Runtime, as the benchmarks set it up, and what it means to agree with it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

NAME = f"ONNX Runtime {onnxruntime.__version__}"
TOLERANCE = 1e-3


def options(threads: int) -> onnxruntime.SessionOptions:
    """Every graph optimisation is on. 0 threads means one for each core."""
    chosen = onnxruntime.SessionOptions()
    chosen.intra_op_num_threads = threads
    chosen.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return chosen


def session(path: Path, threads: int = 0) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(str(path), options(threads), ["CPUExecutionProvider"])


def exact_session(path: Path) -> onnxruntime.InferenceSession:
    """On x86 with no VNNI, the usual session's products of bytes saturate at 16 bits."""
    chosen = options(0)
    chosen.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(str(path), chosen, ["CPUExecutionProvider"])


def relative_difference(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference over the largest output; infinite for NaN, a wrong shape or type."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    difference = float(np.abs(actual - expected).max() / np.abs(expected).max())
    return math.inf if math.isnan(difference) else difference
