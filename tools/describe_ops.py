"""Writes what is made from the operator registry: the reference page, and the stubs of ferry.ops.

Run it with `make docs`. With --check it changes nothing, and fails if either file is stale.
"""

import argparse
import inspect
import math
import sys
import textwrap
from pathlib import Path
from typing import Any

from ferry import _graph, _op_functions

ROOT = Path(__file__).resolve().parents[1]

PAGE_START = """\
<!-- Made from the registry by `make docs`. -->
# Operators

Each is `ferry.ops.NAME` in [Python](graphs.md), `NAME(...)` in the [text form](graph-text.md),
`Apply("NAME", ...)` in [C++](extending.md), and a node of the domain `ferry` in
[ONNX](onnx.md#the-domain-ferry). `ferry ops [NAME] [--json]` prints the same facts.

- Inputs stand before the semicolon, and attributes after it. `?` marks an optional input.
- `padding`, `pads` and `crops` list all the beginnings, then all the ends. Axes may be negative.
- An empty list stands for ones in `strides`, `dilation` and `step`, and elsewhere for zeros.
- A [layout](graphs.md#layouts) that is `""` is channels first. A result has its data's layout.
- Types are never promoted. [Arithmetic](arithmetic.md) gives the results at the edges.
- Norms use the biased variance, with `eps` inside the root. Bits above a stated count are ignored.
- The *pattern* says how an operator shares a kernel. A *gradient* of `none` is an error.

| operator | meaning | pattern | gradient |
|---|---|---|---|
"""

STUBS_START = """\
# Made from the registry by `make docs`.

from collections.abc import Sequence

from numpy.typing import DTypeLike

from ferry._graph import Operand, Value

_Size = int | str
_Sizes = Sequence[_Size] | int
"""

ANNOTATIONS = {"int": "_Size", "ints": "_Sizes", "float": "float", "string": "str"}


def page() -> str:
    rows = [
        [f"`{op['signature']}`", escaped(op["description"]), op["pattern"], op["gradient"]]
        for op in _graph.REGISTRY.values()
    ]
    return PAGE_START + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def escaped(text: str) -> str:
    return text.replace("*", "\\*").replace("<", "&lt;")


def annotation(op: Any, parameter: inspect.Parameter) -> str:
    for each in op["attributes"]:
        if each["name"] == parameter.name:
            return "DTypeLike" if parameter.name.endswith("type") else ANNOTATIONS[each["type"]]
    if parameter.name == "name":
        return "str | None"
    if parameter.kind == parameter.VAR_POSITIONAL:
        return "Operand | Sequence[Operand]"
    return "Operand | None" if parameter.default is None else "Operand"


def default_text(default: object) -> str:
    if default is inspect.Parameter.empty:
        return ""
    is_plain = not isinstance(default, float) or math.isfinite(default)
    return " = " + (repr(default).replace("'", '"') if is_plain else "...")


def stub(op: Any) -> str:
    lines = [f"def {op['name']}("]
    by_keyword = False
    for parameter in _op_functions.signature_of(op).parameters.values():
        star = "*" if parameter.kind == parameter.VAR_POSITIONAL else ""
        if parameter.kind == parameter.KEYWORD_ONLY and not by_keyword:
            lines.append("    *,")
        by_keyword = parameter.kind >= parameter.VAR_POSITIONAL
        text = f"{parameter.name}: {annotation(op, parameter)}{default_text(parameter.default)}"
        lines.append(f"    {star}{text},")
    results = ", ".join(["Value"] * len(op["results"]))
    lines.append(f") -> {results if len(op['results']) == 1 else f'tuple[{results}]'}:")
    one_line = "".join(lines).replace("(    ", "(").replace(",    ", ", ").replace(",) ->", ") ->")
    docstring = textwrap.fill(
        f'"""{op["description"]}"""', 100, initial_indent="    ", subsequent_indent="    "
    )
    return "\n".join(["", *([one_line] if len(one_line) <= 100 else lines), docstring, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    stubs = STUBS_START + "".join(stub(op) for op in _graph.REGISTRY.values())
    for name, text in [("docs/operators.md", page()), ("client/python/ferry/ops.pyi", stubs)]:
        path = ROOT / name
        if not check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{name} is stale; run `make docs`")


if __name__ == "__main__":
    main()
