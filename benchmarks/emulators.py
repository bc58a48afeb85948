"""Running what `make agent` and `make runtime` build, under qemu-user."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DIST = Path(__file__).parents[1] / "dist"

_QEMU = {
    "aarch64": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    "armv7": ["qemu-arm", "-L", "/usr/arm-linux-gnueabihf"],
    "riscv64": ["qemu-riscv64", "-L", "/usr/riscv64-linux-gnu"],
    "x86-64": [],
}


def command(architecture: str, program: str, cpu: str | None = None) -> list[str]:
    """What starts `program` of dist/ARCHITECTURE, on one of qemu's CPUs."""
    path = DIST / architecture / program
    if not path.exists():
        part = "agent" if program == "ferry-agent" else "runtime"
        sys.exit(f"error: there is no {path}; run `make {part} ARCH={architecture}`")
    return [*_QEMU[architecture], *(["-cpu", cpu] if cpu else []), str(path)]


def run_embedded(
    architecture: str,
    module: Path,
    inputs: Sequence[NDArray[Any]],
    like: Sequence[NDArray[Any]],
    symbols: Mapping[str, int],
) -> list[NDArray[Any]]:
    """Runs a module through the C API. The outputs take the types and shapes of `like`."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(i)) for i in range(len(inputs) + len(like))]
        for array, file in zip(inputs, files, strict=False):
            array.tofile(file)
        sizes = [f"{name}={size}" for name, size in symbols.items()]
        arguments = [*command(architecture, "run_module"), str(module), *sizes, *map(str, files)]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
        return [
            np.fromfile(file, array.dtype).reshape(array.shape)
            for array, file in zip(like, files[len(inputs) :], strict=True)
        ]
