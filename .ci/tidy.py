"""Runs clang-tidy on the C and C++ files that have been built, or on those named.

A pass is remembered, by a hash of all that decides it: the file and every header that it reads,
the flags, the checks and clang-tidy's version. So only what a change can affect is read again.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Earlier ones also match their checks against every system header, which takes most of their time.
TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorferry-tidy"

Entry = dict[str, str]


def output_of(command: list[str]) -> bytes:
    return subprocess.run(command, cwd=BUILD, stdout=subprocess.PIPE, check=True).stdout


def plain_command(entry: Entry) -> list[str]:
    """The compiler and its flags, with no files and no precompiled header, which is GCC's own."""
    command = []
    words = iter(shlex.split(entry["command"]))
    for word in words:
        if word in {"-o", "-c", "-include"}:
            next(words)
        elif word not in {"-Winvalid-pch", "-fpch-preprocess"}:
            command.append(word)
    return command


@functools.cache
def tidy_version() -> bytes:
    return output_of([TIDY, "--version"])


@functools.cache
def digest(file: str) -> bytes:
    return hashlib.sha256((BUILD / file).read_bytes()).digest()


def fingerprint(file: str, command: list[str]) -> str:
    rule = output_of([*command, "-M", file]).decode()
    _, *sources = shlex.split(rule.replace("\\\n", " "))
    parts = [
        tidy_version(),
        digest(str(ROOT / ".clang-tidy")),
        shlex.join([*command, *sources]).encode(),
        *map(digest, sources),
    ]
    # Without the checkout's own path, clones share their results.
    return hashlib.sha256(b"\0".join(parts).replace(bytes(ROOT), b"")).hexdigest()


def passes(entry: Entry) -> bool:
    command = plain_command(entry)
    record = PASSES / fingerprint(entry["file"], command)
    if record.exists():
        return True
    target = "--target=" + output_of([command[0], "-dumpmachine"]).decode().strip()
    tidy = [TIDY, "--quiet", entry["file"], "--", target, *command[1:]]
    # Templates that nothing uses, nearly all of them in libraries, are then not parsed.
    tidy += ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20"]
    result = subprocess.run(tidy, cwd=BUILD, capture_output=True, text=True)
    name = Path(entry["file"]).relative_to(ROOT)
    if result.returncode != 0:
        print(f"{name}: FAILED\n{result.stdout}{result.stderr}", flush=True)
        return False
    print(f"{name}: ok", flush=True)
    record.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()

    def wanted(file: Path) -> bool:
        named = any(file.is_relative_to(path.resolve()) for path in arguments.paths)
        return named and not file.is_relative_to(BUILD) and not file.is_relative_to(ROOT / ".venv")

    # Each file once: as the host builds it, or else as a device does.
    by_file: dict[str, Entry] = {}
    for folder in [BUILD, *sorted(BUILD.glob("device/*"))]:
        database = folder / "compile_commands.json"
        for entry in json.loads(database.read_text()) if database.exists() else []:
            by_file.setdefault(entry["file"], entry)
    entries = [entry for file, entry in by_file.items() if wanted(Path(file))]
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = sum(pool.map(passes, entries))
    print(f"clang-tidy: {passed} of {len(entries)} files pass")
    return 0 if entries and passed == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
