"""TensorFerry: compiles a model to native code, and runs it here or on a remote device.

>>> session = ferry.Session("resnet50.onnx", server="board:7070")
>>> (scores,) = session.run(None, {"input": photo})
>>> session.bench({"input": photo}).median_ms
"""

from ferry import _native, ops
from ferry._error import Error
from ferry._graph import Graph, Value, grad
from ferry._module import Module, compile
from ferry._profile import KernelProfile, Profile
from ferry._quantize import LayerReport, QuantizationReport, QuantizedGraph, quantize
from ferry._session import BenchResult, Session, TensorInfo

__all__ = [
    "BenchResult",
    "Error",
    "Graph",
    "KernelProfile",
    "LayerReport",
    "Module",
    "Profile",
    "QuantizationReport",
    "QuantizedGraph",
    "Session",
    "TensorInfo",
    "Value",
    "compile",
    "grad",
    "ops",
    "quantize",
]
__version__ = _native.version
