"""Checks of arguments, so that a wrong one raises ferry.Error and is named."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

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


def seconds(what: str, value: object) -> float:
    """None sets no limit."""
    if value is None:
        return math.inf
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        refuse(what, "a number of seconds above 0", value)
    return float(value)


def dims(sizes: object) -> dict[str, int]:
    if sizes is None:
        return {}
    if not isinstance(sizes, Mapping):
        refuse("dims", "a dict from names to sizes", sizes)
    return {
        text("a dimension's name", name): whole(f'dimension "{name}"', size, 0, bits=63)
        for name, size in sizes.items()
    }
