"""Rules about the C++ sources that neither the compiler nor the linker checks."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ["client", "common", "compiler", "device_agents", "proto", "rpc", "server", "tests"]
DEFINITION = re.compile(r"(?:struct|class|enum class) (\w+)(?: final)? [{:]")


def types_with_linkage(source):
    """Their full names. It relies on the layout that clang-format gives."""
    scope = []
    for line in source.splitlines():
        if opened := re.match(r"namespace ?([\w:]*) ?\{$", line):
            scope.append(opened[1])
        elif line.startswith("}  // namespace"):
            scope.pop()
        elif "" not in scope and (defined := DEFINITION.match(line)):
            yield "::".join([*scope, defined[1]])


def test_no_two_types_have_one_name():
    """The linker would silently use one's inline functions and containers for both."""
    files = defaultdict(list)
    for folder in FOLDERS:
        for path in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cc")]:
            for name in types_with_linkage(path.read_text()):
                files[name].append(path)
    assert files["ferry::Tensor"] == [ROOT / "common/tensor.h"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
