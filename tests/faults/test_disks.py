"""Disks that fill, and caches that rot or are shared."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from tests.client import models
from tests.server.network import require_namespaces


class SmallDisk:
    """16 MiB at `folder`, for the programs that run under `prefix`."""

    def __init__(self, lab, folder):
        require_namespaces()
        folder.mkdir(mode=0o700)
        script = 'mount -t tmpfs -o size=16m,mode=700 none "$0" && echo ready; exec sleep infinity'
        holder = lab.start(
            "unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder
        )
        holder.expect("ready")
        pid = str(holder.process.pid)
        self.prefix = ["nsenter", "--target", pid, "--user", "--mount", "--preserve-credentials"]
        self.prefix += [f"--wd={Path.cwd()}"]
        self.view = Path(f"/proc/{pid}/root{folder}")

    @contextlib.contextmanager
    def full(self):
        ballast = self.view / "ballast"
        with pytest.raises(OSError, match="No space"):
            ballast.write_bytes(bytes(17 << 20))
        yield
        ballast.unlink()


@pytest.mark.parametrize("whose", ["hub", "a"])
def test_a_full_disk_fails_an_upload_by_name_until_there_is_room(lab, cli, heavy, whose):
    disk = SmallDisk(lab, lab.folder / whose)
    lab.start_hub(prefix=disk.prefix if whose == "hub" else ())
    lab.join("a", prefix=disk.prefix if whose == "a" else ())
    with disk.full():
        assert "No space left" in cli(*heavy, status=1).stderr
    cli(*heavy)
    assert list(disk.view.rglob("*.part")) == []


def test_a_hub_with_a_full_disk_acknowledges_no_record_that_it_lacks(lab, cli):
    disk = SmallDisk(lab, lab.data)
    lab.start_hub(prefix=disk.prefix)
    lab.join("a")
    bench = ("bench", models.save(models.dense()), "--dim", "batch=1", "--runs", "3", "--label")
    cli(*bench, "before")
    with disk.full():
        assert "full" in cli(*bench, "during", status=1).stderr
    cli(*bench, "after")
    assert [each["label"] for each in lab.ask("history")["results"]] == ["after", "before"]


def test_on_a_full_disk_an_output_stays_as_it_was_and_a_cache_is_done_without(
    lab, heavy, monkeypatch
):
    folder = lab.folder / "small"
    disk = SmallDisk(lab, folder)
    monkeypatch.setenv("FERRY_CACHE_DIR", str(folder))
    (disk.view / "m.ferry").write_text("earlier")
    with disk.full():
        command = [*disk.prefix, "ferry", "compile", "model.onnx", "-o", folder / "m.ferry"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, "No space left" in result.stderr) == (1, True), result.stderr
        subprocess.run([*disk.prefix, "ferry", *heavy], check=True)
    assert {f.name: f.read_text() for f in disk.view.rglob("*") if f.is_file()} == {
        "m.ferry": "earlier"
    }


@pytest.mark.parametrize("how", ["flipped", "truncated"])
def test_nothing_damaged_in_any_cache_is_used(lab, cli, heavy, how):
    lab.start_hub()
    lab.join("a")
    cli(*heavy)
    folders = [lab.data / "blobs-0", lab.folder / "a/blobs-0"]
    folders.append(Path(os.environ["FERRY_CACHE_DIR"]) / "modules")
    for folder in folders:
        (file,) = [f for f in folder.iterdir() if f.stat().st_size >= 4 << 20]
        contents = bytearray(file.read_bytes())
        contents[3 << 20 :] = (
            b"" if how == "truncated" else bytes(b ^ 64 for b in contents[3 << 20 :])
        )
        file.write_bytes(contents)
    assert "uploaded 4" in cli(*heavy).stdout


def test_compiles_that_share_a_cache_all_succeed_and_leave_one_entry(cli, heavy):
    runs = [subprocess.Popen(["ferry", *heavy], stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [run.wait(120) for run in runs] == [0] * 4
    entries = list((Path(os.environ["FERRY_CACHE_DIR"]) / "modules").iterdir())
    assert len([f for f in entries if f.stat().st_size >= 4 << 20]) == 1
    for entry in entries:
        cli("inspect", entry)
