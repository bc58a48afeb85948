"""Compiles models for CUDA, and assembles their kernels with ptxas. It needs no GPU.

The exit status is 1 if a kernel does not assemble, or a contraction keeps anything in local memory.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import models, programs

_ROW = "{:<17}{:<12}{:>10}{:>9}{:>14}{:>16}{:>13}  {}"


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    # Spills and arrays, in each thread.
    local_bytes: int

    @property
    def is_contraction(self) -> bool:
        return "packed_" in self.name


def find_ptxas() -> str:
    folders = [os.environ.get("PATH", ""), "/usr/local/cuda/bin"]
    path = shutil.which("ptxas", path=os.pathsep.join(folders))
    if path is None:
        sys.exit("error: ptxas is not on PATH; it comes with the CUDA toolkit")
    return path


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)


def assemble(file: Path, gpu: str) -> Kernel:
    log = output_of(find_ptxas(), "-v", "--gpu-name", gpu, file, "-o", file.with_suffix(".cubin"))
    (registers,) = re.findall(r"Used (\d+) registers", log)
    (local_bytes,) = re.findall(r"(\d+) bytes stack frame", log)
    return Kernel(file.stem, int(registers), int(local_bytes))


def check(model: models.Model, gpu: str) -> bool:
    """Prints one row, and returns whether the model passes."""
    target = f"cuda:{gpu}"
    with tempfile.TemporaryDirectory() as folder:
        command = [programs.find("ferry"), "compile", str(model.path())]
        command += ["--target", target, "-o", f"{folder}/m.ferry"]
        start = time.perf_counter()
        output_of(*command)
        seconds = time.perf_counter() - start
        output_of(*command, "--dump", folder)
        kernels = [assemble(file, gpu) for file in sorted(Path(folder).glob("*.ptx"))]
    contractions = [kernel for kernel in kernels if kernel.is_contraction]
    spilling = [kernel.name for kernel in contractions if kernel.local_bytes > 0]
    figures = (
        f"{seconds:.1f}",
        len(kernels),
        len(contractions),
        max(kernel.registers for kernel in kernels),
        sum(kernel.local_bytes for kernel in kernels),
    )
    verdict = "SPILLS in " + ", ".join(spilling) if spilling else "ok"
    print(_ROW.format(model.name, target, *figures, verdict), flush=True)
    return not spilling


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.assemble", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    parser.add_argument("--gpus", nargs="+", default=["sm_87", "sm_90"], metavar="sm_NN")
    args = parser.parse_args()

    release = re.findall(r"release [\d.]+", output_of(find_ptxas(), "--version"))[0]
    print(f"With ptxas {release}. Nothing here is run.\n")
    figures = ("compile s", "kernels", "contractions", "most registers", "local bytes")
    print(_ROW.format("model", "target", *figures, "result"))
    passed = 0
    for model in args.models:
        for gpu in args.gpus:
            try:
                passed += check(model, gpu)
            except subprocess.CalledProcessError as error:
                print(f"{model.name}: {error.cmd[0]} FAILED\n{error.output.rstrip()}", flush=True)
    count = len(args.models) * len(args.gpus)
    print(f"\n{passed} of {count} pass")
    return 0 if passed == count else 1


if __name__ == "__main__":
    sys.exit(main())
