"""Checks of arguments, so that a wrong one raises ferry.Error and is named."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferry import _native
from ferry._error import Error

Path = str | os.PathLike[str]


def refuse(what: str, expected: str, value: object) -> NoReturn:
    given = repr(value) if isinstance(value, numbers.Real | str) else type(value).__name__
    raise Error(f"{what} must be {expected}, not {given}")


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        refuse(what, "a string", value)
    return value


def texts(what: str, values: object) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Sequence):
        refuse(what, "a list of strings", values)
    return [text(f"each of {what}", value) for value in values]


def path(what: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        refuse(what, "a path", value)
    return os.fsdecode(value)


def whole(what: str, value: object, least: int, bits: int = 31) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**bits:
        refuse(what, f"a whole number, at least {least} and below 2**{bits}", value)
    return int(value)


def positive(what: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        refuse(what, "a number above 0", value)
    return float(value)


def seconds(what: str, value: object) -> float:
    """None sets no limit."""
    if value is None:
        return math.inf
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        refuse(what, "a number of seconds above 0", value)
    return float(value)


def dims(given: object) -> dict[str, int]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        refuse("dims", "a dict from names to sizes", given)
    return {
        text("a dimension's name", name): whole(f'dimension "{name}"', value, 0, bits=63)
        for name, value in given.items()
    }


def array(what: str, value: ArrayLike, expected: str = "numeric") -> NDArray[Any]:
    """The array in C order and this machine's byte order. It copies only if it has to."""
    try:
        dense = np.asarray(value, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{what} is not an array: {error}") from error
    if dense.dtype.kind not in "biuf" or dense.itemsize > 8:
        raise Error(f"{what} must be {expected}, but it is {dense.dtype}")
    return dense if dense.dtype.isnative else dense.astype(dense.dtype.newbyteorder("="))


def dtype(what: str, value: Any) -> str:
    """The name of a type, which is given by its name or as NumPy's."""
    if isinstance(value, str):
        return value
    if not isinstance(value, np.dtype | type) or np.dtype(value).kind not in "biuf":
        refuse(what, 'a type such as "float32"', value)
    return str(np.dtype(value).name)


def size(what: str, value: object) -> int | str:
    """A whole number, or a symbol or an expression of symbols."""
    if isinstance(value, str) and value:
        return value
    if not isinstance(value, numbers.Integral | np.bool_) or abs(int(value)) >= 2**63:
        refuse(what, "a whole number, or the name of a dimension", value)
    return int(value)


def sizes(what: str, values: object) -> list[int | str]:
    """One size stands for a list of one."""
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Sequence):
        return [size(what, values)]
    return [size(f"each of {what}", value) for value in values]


def model_file(model: object, expected: str) -> _native.Model:
    """Reads a model that is given by its path or its bytes."""
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.Model.parse(bytes(model))
    if not isinstance(model, str | os.PathLike):
        refuse("model", expected, model)
    return _native.Model.open(path("model", model))
