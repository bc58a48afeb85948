"""Clean systems to install the packages in. These tests need root, and Debian's archive."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.installed.systems import DIGITS, Machine, Root, run

SUITE = "bookworm"


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """A minimal Debian. FERRY_TEST_ROOT names a folder that keeps it from one run to the next."""
    assert os.geteuid() == 0, "these tests need root; run `make test-packages`"
    kept = os.environ.get("FERRY_TEST_ROOT")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("clean") / "root"
    if not (folder / "etc/debian_version").exists():
        run("debootstrap", "--variant=minbase", SUITE, folder)
    for file in ["etc/hosts", "etc/resolv.conf"]:
        shutil.copy(f"/{file}", folder / file)
    run("chroot", folder, "apt-get", "update")
    images = np.load(DIGITS.with_name("held_out.npz"))["images"]
    np.save(folder / "srv/x.npy", images[:7].astype(np.float32))
    yield folder
    if not kept:
        shutil.rmtree(folder)


@pytest.fixture
def root(clean, tmp_path):
    root = Root(clean, tmp_path / "root")
    yield root
    shutil.rmtree(root.folder)


@pytest.fixture(scope="module")
def start_machine(clean, tmp_path_factory):
    """Boots a system with `installed`, on which apt can install `downloaded` too."""
    machines = []

    def start(installed, downloaded=()):
        machine = Machine(clean, tmp_path_factory.mktemp("machine") / "root")
        machine.apt("install", "systemd", "systemd-sysv", *installed)
        machine.apt("install", "--download-only", *downloaded)
        machines.append(machine)
        machine.boot()
        return machine

    yield start
    for machine in machines:
        machine.halt()
        shutil.rmtree(machine.folder)
