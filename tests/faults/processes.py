"""What a process holds, from /proc."""

import contextlib
import re
from pathlib import Path


def children(pid):
    found = []
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            found += map(int, (thread / "children").read_text().split())
    return found


def workers_of(agent):
    return [worker for spawner in children(agent.process.pid) for worker in children(spawner)]


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def descriptors(program):
    return len(list(Path(f"/proc/{program.process.pid}/fd").iterdir()))


def megabytes(program):
    status = Path(f"/proc/{program.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024
