"""Checks that models agree with ONNX Runtime on emulated ARM and RISC-V processors.

ARM runs through a real agent, and RISC-V through the embedded runtime. Nothing is timed. The exit
status is 1 if a model differs by more than 1e-3 of its largest output.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import ferry
from benchmarks import emulators, models, peer, programs

ARM_CPUS = [
    ("aarch64", "cortex-a53"),
    ("aarch64", "max"),
    ("armv7", "cortex-a9"),
    ("armv7", "cortex-a15"),
]

_ROW = "{:<15}{:<21}{:<20}{:>11}  {}"

Arrays = Sequence[NDArray[Any]]


def report(model: str, cpu: str, target: str, actual: Arrays, expected: Arrays) -> bool:
    difference = max(map(peer.relative_difference, actual, expected))
    agrees = difference <= peer.TOLERANCE
    verdict = "ok" if agrees else "DIFFERS"
    print(_ROW.format(model, cpu, target, f"{difference:.1e}", verdict), flush=True)
    return agrees


def check(model: models.Model, folder: Path) -> list[bool]:
    # Short sentences, as an emulator is slow.
    feeds = models.text_feeds([13, 6]) if model.takes_text else model.timed_feeds()
    theirs = peer.session(model.path())
    expected = theirs.run(None, feeds)
    results = []
    for architecture, cpu in ARM_CPUS:
        agent = emulators.command(architecture, "ferry-agent", cpu)
        with programs.loopback_agent(folder / "blobs", agent) as server:
            listing = json.loads(programs.ferry("devices", "--server", server, "--json"))
            actual = ferry.Session(model.path(), server=server).run(None, feeds)
        target = listing["devices"][0]["target"]
        results.append(report(model.name, f"{architecture} {cpu}", target, actual, expected))

    module = folder / "riscv64.ferry"
    ferry.compile(model.path(), "riscv64").save(module)
    ports = theirs.get_inputs()
    symbols = {
        name: size
        for port in ports
        for name, size in zip(port.shape, feeds[port.name].shape, strict=True)
        if isinstance(name, str)
    }
    inputs = [feeds[port.name] for port in ports]
    actual = emulators.run_embedded("riscv64", module, inputs, expected, symbols)
    return [*results, report(model.name, "riscv64 rv64", "riscv64", actual, expected)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.boards", description=__doc__)
    models.add_model_option(parser, models.TIMED)
    parser.set_defaults(models=[m for m in models.TIMED if m.name in {"mobilenet_v2", "minilm"}])
    args = parser.parse_args()

    print(f"Against {peer.NAME}, under qemu-user. The limit is {peer.TOLERANCE}.\n")
    print(_ROW.format("model", "emulated CPU", "target", "difference", "result"))
    with tempfile.TemporaryDirectory() as folder:
        results = [result for model in args.models for result in check(model, Path(folder))]
    print(f"\n{sum(results)} of {len(results)} pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
