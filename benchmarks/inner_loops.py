"""Rates the inner loops of ARM kernels by llvm-mca's models of real cores. Nothing is run.

A loop's share is its multiply-adds a cycle over those of a loop that has nothing else, on the same
model. The models assume that every load hits the cache. The exit status is 1 if a loop is under 85%
or touches the stack.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import programs

LEAST_SHARE = 0.85

_GEMM = "graph(%x: float32[{0},{1}], %w: float32[{1},{2}]) {{ %1 = matmul(%x, %w) return y = %1 }}"
_CONVOLUTION = """graph(%x: float32[1,{0},{1},{1}], %w: float32[{0},{0},3,3]) {{
    %1 = conv(%x, %w; padding=[1,1,1,1]) return y = %1 }}"""
KERNELS = {
    "GEMM 128x384x1536": _GEMM.format(128, 384, 1536),
    "GEMM 197x384x384": _GEMM.format(197, 384, 384),
    "GEMM n x768x1000": _GEMM.format("n", 768, 1000),
    "3x3, 64 at 56x56": _CONVOLUTION.format(64, 56),
    "3x3, 512 at 7x7": _CONVOLUTION.format(512, 7),
}

_ROW = "{:<13}{:<20}{:>6}{:>7}{:>14}{:>8}{:>7}{:>8}  {}"
_ITERATIONS = 200


def multiply_adds(loop: list[str]) -> int:
    return sum(line.startswith("fmla") for line in loop)


def hottest_loop(listing: str) -> list[str]:
    """Of the blocks that branch back to their own start, the one with the most multiply-adds."""
    blocks = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?\t\S+\t.*\1\n)", listing, re.MULTILINE)
    return max(
        ([line.strip() for line in body.splitlines()] for _, body in blocks), key=multiply_adds
    )


def cycles(loop: list[str], core: str) -> float:
    mca = shutil.which("llvm-mca-19") or sys.exit("error: llvm-mca-19 is missing; install llvm-19")
    command = [mca, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={_ITERATIONS}"]
    summary = subprocess.check_output(command, input="\n".join(loop) + "\n", text=True)
    return int(re.findall(r"Total Cycles:\s+(\d+)", summary)[0]) / _ITERATIONS


def peak(core: str) -> float:
    """Vector multiply-adds a cycle."""
    loop = [f"fmla v{sum_}.4s, v30.4s, v31.s[0]" for sum_ in range(30)] * 4
    return len(loop) / cycles(loop, core)


def check(name: str, core: str) -> bool:
    """Prints one row, and returns whether the kernel passes."""
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "kernel.fg")
        graph.write_text("ferry 1 " + KERNELS[name])
        options = ["--target", f"aarch64:{core}", "--dump", folder, "-o", f"{folder}/m.ferry"]
        programs.ferry("compile", graph, *options)
        (listing,) = Path(folder).glob("k*_packed_*.s")
        loop = hottest_loop(listing.read_text())
    time = cycles(loop, core)
    share = multiply_adds(loop) / time / peak(core)
    spills = sum(bool(re.search(r"\b(sp|x29)\b", line)) and "[" in line for line in loop)
    passes = share >= LEAST_SHARE and spills == 0
    tile = "chain" if "_then_" in listing.stem else listing.stem.rpartition("_")[2]
    figures = (multiply_adds(loop), len(loop), f"{time:.1f}", f"{share:.0%}", spills)
    print(_ROW.format(core, name, tile, *figures, "ok" if passes else "FAILS"), flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inner_loops", description=__doc__)
    parser.add_argument("--cores", nargs="+", default=["cortex-a72", "neoverse-n1"], metavar="CORE")
    cores = parser.parse_args().cores

    for core in cores:
        print(f"The peak of {core} is {peak(core):.1f} vector multiply-adds a cycle.")
    titles = ("core", "kernel", "tile", "fmla", "instructions", "cycles", "share", "spills")
    print("\n" + _ROW.format(*titles, "result"))
    results = [check(name, core) for core in cores for name in KERNELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
