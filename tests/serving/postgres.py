"""A PostgreSQL server of the tests' own, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

UNPACKED = Path(__file__).resolve().parents[2] / "build/postgres"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        # It refuses to run as root, and another user may be unable to read the checkout.
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}
        shutil.copytree(
            UNPACKED / "usr",
            folder / "usr",
            ignore=shutil.ignore_patterns("bitcode", "doc", "locale"),
        )
        if self.user:
            shutil.chown(folder, **self.user)
        (self.programs,) = folder.glob("usr/lib/postgresql/*/bin")
        self.run("initdb", "-D", "data", "-U", "ferry", "-E", "UTF8", "--no-locale", "--no-sync")
        self.databases = 0

    def run(self, program, *arguments, **options):
        command = [self.programs / program, *arguments]
        options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, **self.user, **options}
        subprocess.run(command, check=True, **options)

    def new_database(self):
        """Only while it is stopped. Gives the URL."""
        self.databases += 1
        name = f"lab{self.databases}"
        statement = f"CREATE DATABASE {name}\n".encode()
        self.run("postgres", "--single", "-F", "-D", "data", "postgres", input=statement)
        return f"postgresql://ferry:hush@127.0.0.1:{self.port}/{name}"

    def start(self):
        options = f"-F -h 127.0.0.1 -p {self.port} -k ''"
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.run("pg_ctl", "stop", "-D", "data", "-m", "fast")


@contextlib.contextmanager
def installed():
    if not UNPACKED.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make boards` unpacks PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        yield Postgres(Path(folder))
