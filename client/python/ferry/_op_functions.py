"""Makes a function, with its signature and docstring, from an entry of the registry."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from ferry._error import Error
from ferry._graph import Value, apply

Parameter = inspect.Parameter


def signature_of(op: Any) -> inspect.Signature:
    """Attributes may be given by position too, unless the count of inputs can vary."""
    parameters = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for each in op["inputs"]:
        if each["variadic"]:
            parameters.append(Parameter(each["name"], Parameter.VAR_POSITIONAL))
        else:
            default = None if each["optional"] else Parameter.empty
            parameters.append(Parameter(each["name"], kind, default=default))
    if any(each["variadic"] or each["optional"] for each in op["inputs"]):
        kind = Parameter.KEYWORD_ONLY
    for each in op["attributes"]:
        parameters.append(Parameter(each["name"], kind, default=_default_of(each)))
    return inspect.Signature([*parameters, Parameter("name", Parameter.KEYWORD_ONLY, default=None)])


def _default_of(attribute: Any) -> object:
    default = attribute["default"]
    if default is None:
        return Parameter.empty
    if attribute["type"] == "float":
        return float(default)
    return tuple(default) if attribute["type"] == "ints" else default


def function_of(op: Any) -> Callable[..., Value | tuple[Value, ...]]:
    signature = signature_of(op)

    def function(*args: Any, **kwargs: Any) -> Value | tuple[Value, ...]:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise Error(f"{op['name']}: {error}; it is {op['signature']}") from None
        inputs = []
        for each in op["inputs"]:
            value = given.pop(each["name"], None)
            inputs += _flattened(value or ()) if each["variadic"] else [value]
        name = given.pop("name", None)
        results = apply(op["name"], inputs, given, name)
        return results[0] if len(results) == 1 else tuple(results)

    function.__name__ = function.__qualname__ = op["name"]
    function.__module__ = "ferry.ops"
    function.__doc__ = f"{textwrap.fill(op['description'], 96)}\n\n{op['signature']}"
    function.__dict__["__signature__"] = signature
    return function


def _flattened(arguments: tuple[Any, ...]) -> list[Any]:
    """Any number of inputs may come as one list."""
    is_list = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
    return list(arguments[0] if is_list else arguments)
