"""Compiling ahead of time."""

import os
from collections.abc import Mapping, Sequence

from ferry import _arguments, _native
from ferry._error import Error


class Module:
    """A compiled model, as `ferry.compile` returns it. A Session can run it."""

    def __init__(self, compiled: _native.Model) -> None:
        self._compiled = compiled

    def save(self, path: _arguments.Path) -> None:
        """Writes a .ferry file. A failure leaves whatever was at `path`."""
        self._compiled.save(_arguments.path("path", path))


Model = _arguments.Path | bytes | Module


def open_model(model: Model) -> _native.Model:
    if isinstance(model, Module):
        return model._compiled
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.Model.parse(bytes(model))
    if not isinstance(model, str | os.PathLike):
        _arguments.refuse("model", "a path, the bytes of a model, or a ferry.Module", model)
    return _native.Model.open(_arguments.path("model", model))


def compile(
    model: Model,
    target: str | Sequence[str] = "host",
    dims: Mapping[str, int] | None = None,
    *,
    precision: str = "fp32",
) -> Module:
    """Compiles a model, given by its path or its bytes, for one target or several.

    `dims` fixes symbolic dimensions. The module takes any size for the others.
    """
    targets = [target] if isinstance(target, str) else _arguments.texts("target", target)
    if not targets:
        raise Error('target is an empty list; name at least one, such as "host"')
    sizes = _arguments.dims(dims)
    precision = _arguments.text("precision", precision)
    return Module(open_model(model).compile(targets, sizes, precision))
