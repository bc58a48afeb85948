"""`--server ssh://`, against an sshd on loopback that the test starts."""

import getpass
import json
import os
import shlex
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import ferry
from benchmarks import emulators
from tests.client import models


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@dataclass
class Board:
    url: str
    home: Path

    def agents(self):
        return list(self.home.glob(".cache/ferry/agents/*"))

    def processes(self):
        """The ids of the agent, its helper and its workers."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "cmdline").read_bytes().startswith(bytes(self.home)):
                    found.append(int(process.name))
            except OSError:
                pass
        return found


@pytest.fixture
def board(cli, tmp_path, monkeypatch):
    """Its programs are first looked for in bin/ of its home."""
    home = tmp_path / "home"
    home.mkdir()
    # Login scripts print things.
    (home / ".bashrc").write_text("printf 'Welcome to the board'\n")
    for key in ["host", "user"]:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    Path("sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {tmp_path}/host
        AuthorizedKeysFile {tmp_path}/user.pub
        PidFile none
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        SetEnv HOME={home} PATH={home}/bin:/usr/bin:/bin""")
    Path("known_hosts").write_text(f"[127.0.0.1]:{port} {Path('host.pub').read_text()}")
    Path("ssh_config").write_text(f"""
        IdentityFile {tmp_path}/user
        UserKnownHostsFile {tmp_path}/known_hosts
        BatchMode yes
        ControlMaster auto
        ControlPersist 10m
        RequestTTY force""")
    monkeypatch.setenv("FERRY_SSH", f"ssh -F {tmp_path}/ssh_config")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    models.save(models.dense())
    np.save("x.npy", models.random(5, 33))

    command = ["/usr/sbin/sshd", "-D", "-E", tmp_path / "sshd.log", "-f", tmp_path / "sshd_config"]
    with subprocess.Popen(command) as sshd:
        try:
            log = tmp_path / "sshd.log"
            eventually(lambda: log.exists() and "listening" in log.read_text())
            yield Board(f"ssh://{getpass.getuser()}@127.0.0.1:{port}", home)
        finally:
            sshd.terminate()


def run(cli, board, status=0):
    return cli(
        "run", "model.onnx", "-i", "x.npy", "-o", "y.npy", "--server", board.url, status=status
    )


def test_it_logs_in_once_copies_once_and_leaves_nothing_running(cli, board):
    run(cli, board)
    models.assert_dense(np.load("y.npy"), np.load("x.npy"))
    assert Path("sshd.log").read_text().count("Accepted publickey") == 1
    (agent,) = board.agents()
    copied = agent.stat()
    assert "uploaded 0 B" in run(cli, board).stdout
    assert (agent.stat().st_ino, agent.stat().st_mtime) == (copied.st_ino, copied.st_mtime)
    eventually(lambda: not board.processes())

    os.truncate(agent, 1000)
    run(cli, board)
    assert agent.stat().st_size == copied.st_size


def test_it_copies_the_agent_of_the_boards_architecture(cli, board, tmp_path, monkeypatch):
    script(board.home / "bin" / "uname", '[ "$1" = -m ] && echo aarch64 || echo Linux')
    monkeypatch.setenv("FERRY_AGENTS", str(tmp_path / "agents"))
    assert "make agent ARCH=aarch64" in run(cli, board, status=2).stderr

    emulated = shlex.join(emulators.command("aarch64", "ferry-agent", "cortex-a72"))
    script(tmp_path / "agents" / "aarch64" / "ferry-agent", f'exec {emulated} "$@"')
    assert "aarch64:cortex-a72" in run(cli, board).stdout
    models.assert_dense(np.load("y.npy"), np.load("x.npy"))


def test_an_old_glibc_is_refused_before_any_copy(cli, board):
    script(board.home / "bin" / "getconf", '[ "$1" = LONG_BIT ] && echo 64 || echo glibc 2.31')
    assert "glibc 2.31" in run(cli, board, status=1).stderr
    assert board.agents() == []


def test_a_failed_copy_leaves_no_file_and_runs_none_of_it(cli, board, tmp_path, monkeypatch):
    script(board.home / "bin" / "head", "echo No space left on device >&2; exit 1")
    script(tmp_path / "agents" / "x86-64" / "ferry-agent", 'touch "$HOME/ran"')
    monkeypatch.setenv("FERRY_AGENTS", str(tmp_path / "agents"))
    assert "No space left" in run(cli, board, status=1).stderr
    assert board.agents() == []
    assert not (board.home / "ran").exists()


def test_a_refused_login_quotes_ssh(cli, board):
    Path("user.pub").write_text("")
    assert "Permission denied" in run(cli, board, status=1).stderr


def test_the_agent_ends_when_the_client_is_killed(board):
    models.save(models.slow())
    command = [
        "ferry",
        "bench",
        "model.onnx",
        "--dim",
        "n=512",
        "--server",
        board.url,
        "--runs=999",
    ]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(board.home)}) as client:
        try:
            eventually(lambda: Path(board.home, ".cache/ferry/agent").exists())
            eventually(lambda: len(board.processes()) == 3)
        finally:
            client.kill()
    eventually(lambda: not board.processes())


def test_a_session_logs_in_again_after_its_link_is_lost(board):
    session = ferry.Session("model.onnx", server=board.url)
    x = np.load("x.npy")
    for process in board.processes():
        os.kill(process, signal.SIGKILL)
    eventually(lambda: not board.processes())
    models.assert_dense(session.run(None, {"x": x})[0], x)
    del session
    eventually(lambda: not board.processes())


@pytest.mark.parametrize(
    "url",
    ["ssh://", "ssh://-oProxyCommand=x", "ssh://-l@a", "ssh://a b", "ssh://$(x)@a", "ssh://a:b"],
)
def test_a_malformed_address_never_reaches_ssh(cli, tmp_path, monkeypatch, url):
    script(tmp_path / "ssh", f"touch {tmp_path}/reached")
    monkeypatch.setenv("FERRY_SSH", str(tmp_path / "ssh"))
    assert "ssh://[USER@]HOST[:PORT]" in cli("devices", "--server", url, status=2).stderr
    assert not (tmp_path / "reached").exists()


@pytest.mark.everything
def test_the_one_file_agent_is_the_one_that_is_copied(cli, board):
    listing = json.loads(cli("devices", "--json", "--server", board.url).stdout)
    assert listing["devices"][0]["kind"] == "cpu"
    (agent,) = board.agents()
    assert agent.read_bytes() == (emulators.DIST / "x86-64" / "ferry-agent").read_bytes()
