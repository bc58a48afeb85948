"""Compiling ahead of time."""

from collections.abc import Mapping, Sequence

from ferry import _arguments, _native
from ferry._error import Error
from ferry._graph import Graph
from ferry._quantize import Samples, at_precision


class Module:
    """A compiled model, as `ferry.compile` returns it. A Session can run it."""

    def __init__(self, compiled: _native.Model) -> None:
        self._compiled = compiled

    def save(self, path: _arguments.Path) -> None:
        """Writes a .ferry file. A failure leaves whatever was at `path`."""
        self._compiled.save(_arguments.path("path", path))


Model = _arguments.Path | bytes | Graph | Module


def open_model(model: Model) -> _native.Model:
    if isinstance(model, Module):
        return model._compiled
    if isinstance(model, Graph):
        return model._graph.model()
    return _arguments.model_file(
        model, "a path, the bytes of a model, a ferry.Graph or a ferry.Module"
    )


def compile(
    model: Model,
    target: str | Sequence[str] = "host",
    dims: Mapping[str, int] | None = None,
    *,
    precision: str = "fp32",
    calibrate: Samples | None = None,
    keep_float: str | Sequence[str] = (),
    max_error: float | None = None,
) -> Module:
    """Compiles a Graph, or a model given by its path or its bytes, for one target or several.

    `dims` fixes symbolic dimensions. The module takes any size for the others. With the
    precision "int8", `calibrate` gives the samples, and the rest are as for `quantize`.
    """
    targets = [target] if isinstance(target, str) else _arguments.texts("target", target)
    if not targets:
        raise Error('target is an empty list; name at least one, such as "host"')
    sizes = _arguments.dims(dims)
    precision = _arguments.text("precision", precision)
    source = at_precision(open_model(model), precision, sizes, calibrate, keep_float, max_error)
    return Module(source.compile(targets, sizes, precision))
