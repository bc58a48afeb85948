"""Gives TensorFerry truncated and altered files: python -m tests.fuzz.damage COUNT.

Each goes to a process of its own, with 2 GB of address space. A model may be refused or compiled,
as it may still be a model. A module must be refused.
"""

import argparse
import os
import random
import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import ferry
from tests.fuzz import samples

REFUSED, COMPILED, FAULT = 0, 1, 2


def damaged(sound, chance):
    data = bytearray(sound)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at = chance.randrange(len(data))
        match chance.randrange(6):
            case 0:
                del data[at + 1 :]
            case 1:
                del data[at + 1 : at + 1 + chance.choice([1, 4, 100])]
            case 2:
                data[at:at] = chance.randbytes(chance.choice([1, 4]))
            case 3:
                data[at : at + 4] = b"\xff\xff\xff\x7f"
            case _:
                data[at] ^= 1 << chance.randrange(8)
    return bytes(data) if data != sound else damaged(sound, chance)


def take(data, is_module):
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    signal.alarm(20)
    try:
        ferry.Session(data, threads=1, server="") if is_module else ferry.compile(data)
    except ferry.Error as error:
        if error.code in ("INVALID_ARGUMENT", "UNIMPLEMENTED", "NOT_FOUND"):
            return REFUSED
        print(error.code, error, flush=True)
        return FAULT
    return FAULT if is_module else COMPILED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    # A few files need no great choice of sound ones.
    every = max(1, 4000 // arguments.count)
    sound = {"onnx": samples.onnx_models(every), "fg": samples.texts(25 * every)}
    sound["ferry"] = samples.modules(25 * every)
    outcomes, slowest, largest = Counter(), 0, 0
    for number in range(arguments.count):
        kind = chance.choice(["onnx", "onnx", "fg", "ferry"])
        data = damaged(chance.choice(sound[kind]), chance)
        start = time.monotonic()
        if (child := os.fork()) == 0:
            try:
                os._exit(take(data, kind == "ferry"))
            finally:
                os._exit(FAULT)
        _, status, usage = os.wait4(child, 0)
        outcome = os.waitstatus_to_exitcode(status)
        if outcome == REFUSED:
            slowest = max(slowest, time.monotonic() - start)
            largest = max(largest, usage.ru_maxrss)
        elif outcome != COMPILED:
            Path(f"damaged{number}.{kind}").write_bytes(data)
            print(f"damaged{number}.{kind}: exit status {outcome}", flush=True)
            outcome = FAULT
        outcomes[outcome] += 1
    print(
        f"{outcomes[REFUSED]} refused, {outcomes[COMPILED]} compiled, {outcomes[FAULT]} faults; "
        f"a refusal took at most {slowest:.2f} s and {largest >> 10} MB"
    )
    return 1 if outcomes[FAULT] else 0


if __name__ == "__main__":
    sys.exit(main())
