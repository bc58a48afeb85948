"""What the tests of the HTTP port and of the dashboard share."""

import contextlib
import os
import sqlite3
import uuid
from pathlib import Path

HTTP = ("--http", "127.0.0.1:0")
DIGITS = Path(__file__).resolve().parents[2] / "examples/digits/digits.onnx"
HOUR_MS = 3_600_000
START_MS = 1_700_000_000_000


def start_endless_bench(lab, device, user, model=DIGITS):
    command = ["ferry", "bench", model, "--device", device, "--dim", "batch=64", "--threads", "1"]
    return lab.start(*command, "--runs", "1000000", FERRY_USER=user)


@contextlib.contextmanager
def database(lab):
    with contextlib.closing(sqlite3.connect(lab.data / "ferry.db")) as connection, connection:
        yield connection


def record(device, median_ms, **changes):
    return {
        "model": "net",
        "device": device,
        "label": "",
        "user_name": "ann",
        "shapes": "x[1,3]",
        "threads": 2,
        "precision": "float32",
        "median_ms": median_ms,
        "ci95_low_ms": median_ms * 0.9,
        "ci95_high_ms": median_ms * 1.1,
        **changes,
    }


def add_records(lab, *records):
    """An hour apart. As in file names, a surrogate in a string stands for a byte."""
    with database(lab) as connection:
        (count,) = connection.execute("SELECT COUNT(*) FROM benchmarks").fetchone()
        for sequence, given in enumerate(records, count + 1):
            row = dict.fromkeys(["module_hash", "compiler_version", "agent_version"], "")
            row |= {"sequence": sequence, "id": uuid.uuid4().hex, "report_json": "{}"}
            row |= {"time_ms": START_MS + sequence * HOUR_MS, "module_kept": 0, **given}
            places = ["CAST(? AS TEXT)" if isinstance(v, str) else "?" for v in row.values()]
            connection.execute(
                f"INSERT INTO benchmarks ({', '.join(row)}) VALUES ({', '.join(places)})",
                [os.fsencode(v) if isinstance(v, str) else v for v in row.values()],
            )
