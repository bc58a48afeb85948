"""Quantising a trained model to int8, from samples of its inputs."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from ferry import _arguments, _native
from ferry._error import Error
from ferry._graph import Graph, Source, open_source

# Feeds, or the path of a .npz, a .npy or a folder of them.
Samples = Iterable[Mapping[str, ArrayLike]] | _arguments.Path


@dataclass(frozen=True)
class LayerReport:
    """A convolution or a matrix product. `reason` says why its `precision` is "float"."""

    nodes: list[str]
    op: str
    precision: str
    error: float | None
    reason: str | None


@dataclass(frozen=True)
class QuantizationReport:
    """Errors are root mean squares, as a share of the float values'. str() gives a table."""

    samples: int
    layers: list[LayerReport]
    output_errors: dict[str, float | None]
    _table: str = field(repr=False)

    def __str__(self) -> str:
        return self._table


class QuantizedGraph(Graph):
    """What `ferry.quantize` returns."""

    report: QuantizationReport


def quantize(
    model: Source,
    samples: Samples,
    dims: Mapping[str, int] | None = None,
    *,
    keep_float: str | Sequence[str] = (),
    max_error: float | None = None,
) -> QuantizedGraph:
    """A graph that computes the model's convolutions and matrix products in int8.

    It has the model's inputs and outputs, and a `report` of each layer's error.

    Args:
        samples: feeds like those that the model will meet. They are read once, one at a time.
        dims: sizes for symbolic dimensions. The graph takes any size for the others.
        keep_float: names of nodes to leave in float, with the shell's wildcards.
        max_error: layers stay in float until none, and no output, has a larger error. None is 0.1.
    """
    sizes = _arguments.dims(dims)
    source = open_source(model)
    quantized, report_json, table = _calibrate(source, samples, sizes, keep_float, max_error)
    fields = json.loads(report_json)
    fields["layers"] = [LayerReport(**layer) for layer in fields["layers"]]
    graph = QuantizedGraph()
    graph._graph = _native.Graph.load(quantized, sizes)
    graph.report = QuantizationReport(**fields, _table=table)
    return graph


def at_precision(
    model: _native.Model,
    precision: str,
    dims: dict[str, int],
    calibrate: Samples | None,
    keep_float: str | Sequence[str],
    max_error: float | None,
) -> _native.Model:
    """The model to compile for `precision`."""
    if calibrate is None:
        if keep_float or max_error is not None:
            raise Error('keep_float and max_error apply only with precision="int8" and calibrate')
        return model.require_quantized(dims) if precision == "int8" else model
    if precision != "int8":
        raise Error('calibrate applies only with precision="int8"; add that')
    return _calibrate(model, calibrate, dims, keep_float, max_error)[0]


def _calibrate(
    model: _native.Model,
    samples: Samples,
    dims: dict[str, int],
    keep_float: str | Sequence[str],
    max_error: float | None,
) -> tuple[_native.Model, str, str]:
    is_one = isinstance(keep_float, str)
    patterns = _arguments.texts("keep_float", [keep_float] if is_one else keep_float)
    limit = None if max_error is None else _arguments.positive("max_error", max_error)
    if isinstance(samples, str | os.PathLike):
        path = os.fsencode(_arguments.path("samples", samples))
        return model.quantize(path, dims, patterns, limit)
    if isinstance(samples, Mapping):
        raise Error("the samples must be an iterable of feeds; put a lone one in a list")
    if not isinstance(samples, Iterable):
        _arguments.refuse("the samples", "an iterable of feeds, or a path", samples)
    return model.quantize(_arrays(samples), dims, patterns, limit)


def _arrays(samples: Iterable[object]) -> Iterator[dict[str, NDArray[Any]]]:
    for number, feeds in enumerate(samples):
        if not isinstance(feeds, Mapping):
            _arguments.refuse(f"sample {number}", "a dict from input names to arrays", feeds)
        yield {
            _arguments.text("an input's name", name): _arguments.array(
                f'sample {number}: input "{name}"', value
            )
            for name, value in feeds.items()
        }
