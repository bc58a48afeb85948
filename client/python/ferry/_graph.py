"""Building graphs, and differentiating them."""

from __future__ import annotations

import json
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ferry import _arguments, _native
from ferry._error import Error

# What `ferry ops --json` says of each operator, by name.
REGISTRY: dict[str, Any] = {op["name"]: op for op in json.loads(_native.ops_json())["ops"]}

# The most elements of a constant that str() shows.
_LONGEST_SHOWN = 64


def _operator(op: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return apply(op, [other, self] if swapped else [self, other], {})[0]

    return method


class Value:
    """A tensor in a graph. Python's arithmetic operators add nodes, as `ferry.ops` does."""

    # Makes `array + value` come here.
    __array_ufunc__ = None

    def __init__(self, graph: Graph, value: _native.Value) -> None:
        self._graph = graph
        self._value = value

    @property
    def shape(self) -> list[int | str]:
        """A symbolic dimension is a string."""
        return self._value.shape()

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._value.dtype())

    def __repr__(self) -> str:
        return f"<ferry.Value {self.dtype}[{','.join(map(str, self.shape))}]>"

    def __bool__(self) -> NoReturn:
        raise Error("a Value has no contents until its graph runs; choose with ferry.ops.where")

    def __neg__(self) -> Value:
        return apply("negative", [self], {})[0]

    def __abs__(self) -> Value:
        return apply("abs", [self], {})[0]

    def __invert__(self) -> Value:
        return apply("logical_not", [self], {})[0]

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swapped=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swapped=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", swapped=True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", swapped=True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", swapped=True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", swapped=True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", swapped=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, Value | numbers.Number | np.ndarray | np.generic):
            return NotImplemented
        return apply("equal", [self, cast("Operand", other)], {})[0]

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    __hash__ = object.__hash__


# An array becomes a constant, and so does a number, in the type of the tensor beside it.
Operand = Value | ArrayLike


class Graph:
    """A model under construction. A Session, `compile` and `grad` take it as it is at that time.

    >>> g = ferry.Graph()
    >>> x = g.input("x", ["batch", 64], "float32")
    >>> g.output("y", ferry.ops.relu(ferry.ops.dense(x, g.constant(w)) + 1.0))
    """

    def __init__(self) -> None:
        self._graph = _native.Graph()
        # Only holds values that depend on no input, until a graph of the user's takes them.
        self._is_scratch = False

    @classmethod
    def load(
        cls, model: Source, dims: Mapping[str, int] | None = None, *, weights: Sequence[str] = ()
    ) -> Graph:
        """The graph of an ONNX model or a .fg file, with `dims` fixed; or a copy of a Graph.

        The `weights` named become inputs that default to their values.
        """
        graph = _native.Graph.load(open_source(model), _arguments.dims(dims))
        return cls._of(graph.with_weights_as_inputs(_arguments.texts("weights", weights)))

    @classmethod
    def _of(cls, native: _native.Graph) -> Graph:
        graph = cls()
        graph._graph = native
        return graph

    @property
    def inputs(self) -> dict[str, Value]:
        return self._values(self._graph.inputs())

    @property
    def outputs(self) -> dict[str, Value]:
        return self._values(self._graph.outputs())

    def input(
        self,
        name: str,
        shape: Sequence[int | str],
        dtype: DTypeLike = "float32",
        *,
        default: ArrayLike | None = None,
    ) -> Value:
        """A string in `shape` is a symbolic dimension. With a `default`, a run may leave it out."""
        value = self._graph.input(
            _arguments.text("name", name),
            _arguments.sizes("shape", shape),
            _arguments.dtype("dtype", dtype),
            None if default is None else _contents("default", default, dtype),
        )
        return Value(self, value)

    def constant(
        self, value: ArrayLike, dtype: DTypeLike | None = None, *, name: str = ""
    ) -> Value:
        """Copies an array. Python's floats are float32. `grad` finds a weight by its `name`."""
        contents = _contents("the constant", value, dtype)
        return Value(self, self._graph.constant(contents, _arguments.text("name", name)))

    def output(self, name: str, value: Operand) -> None:
        self._graph.output(_arguments.text("name", name), self._native_value(value))

    def include(
        self, model: Source, inputs: Mapping[str, Operand] | None = None
    ) -> dict[str, Value]:
        """Adds another model's nodes, fed by `inputs`, and returns its outputs.

        Each of its other inputs is this graph's input of that name, which is added if need be.
        """
        if not isinstance(inputs, Mapping | None):
            _arguments.refuse("inputs", "a dict from input names to values", inputs)
        fed = {
            _arguments.text("an input's name", name): self._native_value(value)
            for name, value in (inputs or {}).items()
        }
        part = model if isinstance(model, Graph) else Graph.load(model)
        return self._values(self._graph.include(part._graph, fed))

    def save(self, path: _arguments.Path) -> None:
        """Writes a .fg file. A failure leaves whatever was at `path`."""
        self._graph.save(_arguments.path("path", path))

    def __str__(self) -> str:
        """The text form, less the contents of large constants."""
        return self._graph.text(_LONGEST_SHOWN)

    def _values(self, ports: dict[str, _native.Value]) -> dict[str, Value]:
        return {name: Value(self, value) for name, value in ports.items()}

    def _native_value(self, value: Operand) -> _native.Value:
        return (value if isinstance(value, Value) else self.constant(value))._value


Source = _arguments.Path | bytes | Graph


def open_source(model: Source) -> _native.Model:
    if isinstance(model, Graph):
        return model._graph.model()
    return _arguments.model_file(model, "a path, the bytes of a model, or a ferry.Graph")


def grad(model: Source, wrt: str | Sequence[str], dims: Mapping[str, int] | None = None) -> Graph:
    """The graph of a model's gradients with respect to the inputs and weights named in `wrt`.

    It takes the model's inputs and an OUTPUT_grad for each float output. It returns the model's
    outputs, and then NAME_grad for each name. A weight that is named becomes an input that
    defaults to its value.
    """
    names = [wrt] if isinstance(wrt, str) else _arguments.texts("wrt", wrt)
    graph = model if isinstance(model, Graph) and not dims else Graph.load(model, dims)
    return Graph._of(graph._graph.gradient(names))


def _contents(what: str, value: ArrayLike, dtype: DTypeLike | None) -> NDArray[Any]:
    array = _arguments.array(what, value)
    if dtype is None:
        is_plain = not isinstance(value, np.ndarray | np.generic)
        return array.astype(np.float32) if is_plain and array.dtype.kind == "f" else array
    name = _arguments.dtype("dtype", dtype)
    if name not in np.sctypeDict:
        _arguments.refuse("dtype", 'a type such as "float32"', name)
    with np.errstate(all="ignore"):
        converted = _arguments.array(what, array.astype(name))
    if converted.dtype.kind != "f" and not np.array_equal(converted, array):
        shown = value if array.ndim == 0 else "an array"
        raise Error(f"{what} is {shown}, which does not fit {name}; types are never promoted")
    return converted


def _type_of_number(
    number: float, role: str, inputs: Sequence[Operand | None]
) -> np.dtype[Any] | None:
    """The type that a plain number among an operator's inputs takes, if it is not its own."""
    if role in ("indices", "target"):
        return None
    tensors = [x for x in inputs if not _is_number(x)]
    types = [x.dtype for x in tensors if isinstance(x, Value | np.ndarray | np.generic)]
    numeric = [dtype for dtype in types if dtype.kind != "b"]
    if not numeric or (role == "value" and numeric[0].kind != "f" and isinstance(number, float)):
        return None if type(number) in (int, float) else np.dtype(type(number))
    return numeric[0]


def _is_number(x: object) -> TypeGuard[float]:
    """What NumPy's functions make of Python's floats counts too."""
    return type(x) is int or isinstance(x, float)


def _attribute(op: Any, name: str, value: Any) -> object:
    what = f'{op["name"]}: "{name}"'
    kind = next(each["type"] for each in op["attributes"] if each["name"] == name)
    if kind == "string":
        is_type = name.endswith("type")
        return _arguments.dtype(what, value) if is_type else _arguments.text(what, value)
    if kind == "float":
        if not isinstance(value, numbers.Real | np.bool_):
            _arguments.refuse(what, "a number", value)
        return float(value)
    return _arguments.size(what, value) if kind == "int" else _arguments.sizes(what, value)


def apply(
    op_name: str,
    inputs: Sequence[Operand | None],
    attributes: Mapping[str, Any],
    name: str | None = None,
) -> list[Value]:
    """Adds a node to the graph of its inputs. An attribute that is None has its default."""
    op = REGISTRY[op_name]
    graphs = sorted((x._graph for x in inputs if isinstance(x, Value)), key=lambda g: g._is_scratch)
    graph = graphs[0] if graphs else Graph()
    graph._is_scratch = graph._is_scratch or not graphs

    operands: list[_native.Value | None] = []
    for position, x in enumerate(inputs):
        if x is None or isinstance(x, Value):
            operands.append(None if x is None else x._value)
            continue
        role = op["inputs"][min(position, len(op["inputs"]) - 1)]["name"]
        dtype = _type_of_number(x, role, inputs) if _is_number(x) else None
        contents = _contents(f'{op_name}: "{role}"', x, dtype)
        operands.append(graph.constant(contents)._value)

    given = {key: _attribute(op, key, v) for key, v in attributes.items() if v is not None}
    node = None if name is None else _arguments.text("name", name)
    return [Value(graph, value) for value in graph._graph.apply(op_name, operands, given, node)]
