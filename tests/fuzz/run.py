"""Runs libFuzzer on each reader: `make fuzz`.

What it learns stays in build/fuzz/TARGET/, and a finding goes to build/fuzz/TARGET-KIND-HASH. Once
the fault is fixed, copy that file to tests/fuzz/inputs/TARGET/, under a name that says what it is.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz import samples

BUILD = Path(__file__).parents[2] / "build"


def fuzz(target, seconds):
    corpus = BUILD / "fuzz" / target
    if not corpus.exists():
        seeds = samples.BY_TARGET[target]()
        corpus.mkdir(parents=True)
        for i, seed in enumerate(seeds):
            (corpus / f"seed{i}").write_bytes(seed)
    command = [BUILD / "address/bin/fuzzer", f"--{target}", corpus, samples.KEPT / target]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", "-max_len=8192"]
    command += ["-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=2048"]
    log = corpus.with_suffix(".log")
    with log.open("w") as stderr:
        status = subprocess.run(command, stderr=stderr).returncode
    done = re.search(r"^Done .*", log.read_text(errors="replace"), re.MULTILINE)
    print(f"{target}: {done[0] if done and status == 0 else f'FAILED; see {log}'}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(samples.BY_TARGET))
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, arguments.seconds), arguments.targets))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
