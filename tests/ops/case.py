"""Random uses of operators, each with an oracle, and what their generators share."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

FLOATS = ["float32", "float32", "float32", "float16"]
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
NUMBERS = FLOATS + FLOATS + INTEGERS
# From the name of an operator to a function that makes a Case from a Draw.
GENERATORS = {}


@dataclass
class Case:
    # Takes the inputs, with floats as float64, and gives the result or a tuple of them.
    oracle: Callable
    inputs: list
    attrs: dict = field(default_factory=dict)
    # Of each result, if it is not that of the first input.
    dtypes: list | None = None
    # Times the usual tolerance.
    slack: float = 1

    def expected(self, inputs=None):
        inputs = self.inputs if inputs is None else inputs
        wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
        with np.errstate(all="ignore"):
            results = self.oracle(*wide)
        return [np.asarray(y) for y in (results if isinstance(results, tuple) else [results])]


def cases(*names):
    """Registers a generator. One for several operators is also told which."""

    def register(generator):
        for name in names:
            GENERATORS[name] = (
                generator if len(names) == 1 else lambda draw, name=name: generator(draw, name)
            )
        return generator

    return register


class Draw:
    """Seeded choices. With `only`, every float has that type, and floats are used where allowed."""

    def __init__(self, seed, only=None):
        self.rng = np.random.default_rng(seed)
        self.only = only

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def several(self, count, low, high):
        return [self.between(low, high) for _ in range(count)]

    def flag(self):
        return self.between(0, 1)

    def pick(self, items):
        return items[self.between(0, len(items) - 1)]

    def dtype(self, choices=FLOATS):
        return self.only if self.only and "float32" in choices else self.pick(choices)

    def size(self):
        return self.pick([1, 2, 3, 3, 4, 5, 7, 8, 9, 17])

    def shape(self, least=0, most=4):
        shape = [self.size() for _ in range(self.between(least, most))]
        return shape if np.prod(shape) < 2000 else self.shape(least, most)

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def axes(self, rank):
        chosen = sorted(self.rng.permutation(rank)[: self.between(1, rank)])
        return [int(axis) - rank * self.flag() for axis in chosen]

    def array(self, shape, dtype, low=None, high=None):
        """Normal floats or integers of the whole range, unless there are bounds."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            values = self.rng.integers(0, 2, shape)
        elif dtype.kind == "f":
            normal = low is None
            values = self.rng.normal(size=shape) if normal else self.rng.uniform(low, high, shape)
        else:
            info = np.iinfo(dtype)
            low, high = (info.min, info.max) if low is None else (max(low, info.min), high)
            values = self.rng.integers(low, high, shape, dtype, endpoint=True)
        return np.asarray(values).astype(dtype)

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [self.pick([size, size, 1]) for size in shape[self.between(0, len(shape)) :]]

    def layout(self, letters, sizes):
        """Any order of the letters, sometimes with blocks that divide their sizes."""
        kind = self.between(0, 4)
        if kind == 0:
            return letters
        if kind == 1:
            return letters[0] + letters[2:] + letters[1]
        layout = letters if kind == 2 else "".join(self.rng.permutation(list(letters)))
        for letter, size in zip(letters, sizes, strict=True):
            blocks = [block for block in (2, 3, 4, 8) if size % block == 0]
            if kind != 3 and blocks and (letter in "COI" or self.between(0, 5) == 0):
                layout += f"{self.pick(blocks)}{letter.lower()}"
        return layout


def _coordinates(letters, layout, shape):
    """For each axis of `letters`, its position at every element of an array in `layout`."""
    pieces = re.findall(r"(\d*)([A-Za-z])", layout)
    blocks = {letter.upper(): int(block) for block, letter in pieces if block}
    positions = dict.fromkeys(letters, 0)
    for (block, letter), index in zip(pieces, np.indices(shape), strict=True):
        positions[letter.upper()] += index * (1 if block else blocks.get(letter, 1))
    return tuple(positions[letter] for letter in letters)


def to_layout(x, letters, layout):
    pieces = re.findall(r"(\d*)([A-Za-z])", layout)
    blocks = {letter.upper(): int(block) for block, letter in pieces if block}
    shape = [
        int(block) if block else x.shape[letters.index(letter)] // blocks.get(letter, 1)
        for block, letter in pieces
    ]
    return x[_coordinates(letters, layout, shape)]


def from_layout(x, letters, layout):
    where = _coordinates(letters, layout, x.shape)
    plain = np.empty([positions.max() + 1 for positions in where], x.dtype)
    plain[where] = x
    return plain


def channels_first(rank):
    return "NC" + "DHW"[5 - rank :]


def in_layout(draw, case, laid_out=1):
    """A case for channels first, with its first inputs and its result in a random layout."""
    letters = channels_first(case.inputs[0].ndim)
    arrays = case.inputs[:laid_out] + case.expected()
    layout = draw.layout(letters, np.gcd.reduce([x.shape for x in arrays]))

    def oracle(*inputs):
        plain = [from_layout(x, letters, layout) for x in inputs[:laid_out]]
        return to_layout(case.oracle(*plain, *inputs[laid_out:]), letters, layout)

    inputs = [to_layout(x, letters, layout) for x in case.inputs[:laid_out]]
    attrs = {**case.attrs, "layout": layout}
    return Case(oracle, inputs + case.inputs[laid_out:], attrs, case.dtypes, case.slack)


def along(vector, axis, rank):
    return vector.reshape([-1] + [1] * (rank - 1 - axis % rank))
