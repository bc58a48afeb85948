"""Measures how often `ferry bench A B` calls two models different.

A model compared with itself may be called different in at most 1 of 20 tries, and one with 10% more
work must be called slower in at least 19 of 20. The models are chains of 20 and of 22 equal matrix
products, and they run through an agent on loopback unless --server names another.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import ferry
from benchmarks import programs, timing

_SIZE = 128


def _chain(path: Path, products: int) -> Path:
    # Orthogonal, so that the values neither grow nor vanish.
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((_SIZE, _SIZE)))[0]
    graph = ferry.Graph()
    weight = graph.constant(rotation.astype(np.float32))
    value = graph.input("x", [_SIZE, _SIZE], "float32")
    for _ in range(products):
        value = ferry.ops.matmul(value, weight)
    graph.output("y", value)
    graph.save(path)
    return path


def _compare(title: str, tries: int, *arguments: str | Path) -> list[dict[str, Any]]:
    results = [
        json.loads(programs.ferry("bench", *arguments, "--json"))["results"][1]["comparison"]
        for _ in range(tries)
    ]
    ratios = [result["ratio"] for result in results]
    width = statistics.median(result["ci99"][1] - result["ci99"][0] for result in results)
    rounds = statistics.median(result["rounds"] for result in results)
    print(
        f"{title}: different in {sum(result['different'] for result in results)} of {tries}; "
        f"ratios {min(ratios):.3f} to {max(ratios):.3f}, median {statistics.median(ratios):.3f}; "
        f"the median interval is {width:.3f} wide, from {rounds:.0f} rounds",
        flush=True,
    )
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.comparison", description=__doc__)
    parser.add_argument("--tries", type=timing.count, default=20, help="of each (default 20)")
    parser.add_argument("--threads", type=timing.count, default=1, help="default 1")
    parser.add_argument("--server", help="a hub or an agent; '' is in process")
    parser.add_argument("--device", default="cpu", help="one device (default cpu)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        os.environ["FERRY_CACHE_DIR"] = os.environ["FERRY_DATA_DIR"] = name
        server = args.server
        if server is None:
            for secret in ("FERRY_TOKEN", "FERRY_TLS_CA", "FERRY_TLS_CERT", "FERRY_TLS_KEY"):
                os.environ.pop(secret, None)
            server = stack.enter_context(programs.loopback_agent(folder / "agent"))
        base, more = _chain(folder / "base.fg", 20), _chain(folder / "more.fg", 22)
        flags = ["--server", server, "--device", args.device, "--threads", str(args.threads)]
        # This shortens each row's own timing, which the ratio does not use.
        flags += ["--runs", "100"]
        same = _compare("itself", args.tries, base, base, *flags)
        slower = _compare("10% more work", args.tries, base, more, *flags)
    false_alarms = sum(result["different"] for result in same)
    misses = sum(not (result["different"] and result["ratio"] > 1) for result in slower)
    return 0 if 20 * max(false_alarms, misses) <= args.tries else 1


if __name__ == "__main__":
    sys.exit(main())
