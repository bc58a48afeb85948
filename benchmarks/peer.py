"""ONNX Runtime, as the benchmarks set it up."""

from pathlib import Path

import onnxruntime

NAME = f"ONNX Runtime {onnxruntime.__version__}"


def session(path: Path, threads: int = 0) -> onnxruntime.InferenceSession:
    """A CPU session with every graph optimisation on. 0 threads means one for each core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
