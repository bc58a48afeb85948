"""`--server ssh://`, against an sshd on loopback that the test starts."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import ferry
from benchmarks import emulators
from tests.client import models

SSHD = Path(__file__).parents[2] / "build" / "sshd" / "usr" / "sbin" / "sshd"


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
        SetEnv PATH={home}/bin:/usr/bin:/bin""")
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

    # The server sees only these users, so the machine needs no account for it.
    user = f"pi:x:{os.geteuid()}:{os.getegid()}::{home}:/bin/bash"
    Path("passwd").write_text(f"{user}\nsshd:x:65533:65533::/run/sshd:/bin/false\n")
    users = {"NSS_WRAPPER_PASSWD": str(tmp_path / "passwd"), "NSS_WRAPPER_GROUP": "/etc/group"}
    command = [SSHD, "-D", "-E", tmp_path / "sshd.log", "-f", tmp_path / "sshd_config"]
    with subprocess.Popen(command, env=users | {"LD_PRELOAD": "libnss_wrapper.so"}) as sshd:
        try:
            log = tmp_path / "sshd.log"
            eventually(lambda: log.exists() and "listening" in log.read_text())
            yield Board(f"ssh://pi@127.0.0.1:{port}", home)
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


def test_with_no_getconf_a_program_tells_the_systems_width(cli, board, tmp_path, monkeypatch):
    script(board.home / "bin" / "uname", '[ "$1" = -m ] && echo aarch64 || echo Linux')
    script(board.home / "bin" / "getconf", "exit 127")
    monkeypatch.setenv("FERRY_AGENTS", str(tmp_path / "agents"))
    assert "ARCH=aarch64" in run(cli, board, status=2).stderr
    script(board.home / "bin" / "od", "echo '   1'")
    assert "ARCH=armv7" in run(cli, board, status=2).stderr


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


def test_a_key_that_may_not_forward_is_told_so(cli, board):
    Path("user.pub").write_text("no-port-forwarding " + Path("user.pub").read_text())
    assert "AllowTcpForwarding" in run(cli, board, status=1).stderr
    eventually(lambda: not board.processes())


def test_ctrl_c_ends_a_login_that_stalls(board):
    (board.home / ".bashrc").write_text("touch ~/stalled; cat >/dev/null\n")
    command = ["ferry", "devices", "--server", board.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as client:
        eventually((board.home / "stalled").exists)
        os.killpg(client.pid, signal.SIGINT)
        assert b"cancelled" in client.communicate(timeout=10)[1]


@pytest.mark.everything
def test_a_login_that_stalls_is_given_up(cli, board):
    (board.home / ".bashrc").write_text("cat >/dev/null\n")
    assert "login script" in run(cli, board, status=1).stderr


@pytest.mark.everything
def test_a_slow_link_is_not_taken_for_a_dead_one(cli, board, tmp_path):
    run(cli, board)
    port = board.url.rpartition(":")[2]
    trickle = """
import os, sys, time
while piece := os.read(0, 8192):
    os.write(1, piece)
    time.sleep(len(piece) / 100e3)"""
    (tmp_path / "trickle.py").write_text(trickle)
    relay = (
        f"exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & {sys.executable} {tmp_path}/trickle.py >&3"
    )
    script(tmp_path / "relay", f"exec bash -c '{relay}'")
    with Path("ssh_config").open("a") as config:
        config.write(f"\nProxyCommand {tmp_path}/relay\n")
    weight = models.random(33, 17 * 1200)
    model = models.dense(weight)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = weight.shape[1]
    models.save(model)
    assert "uploaded 2.7 MB" in run(cli, board).stdout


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
