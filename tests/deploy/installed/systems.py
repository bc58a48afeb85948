"""Debian systems in folders, to run commands in, or to boot on a network of their own."""

import shutil
import signal
import subprocess
from pathlib import Path

from tests.deploy.descriptions import PROJECT
from tests.server.lab import eventually

PACKAGES = PROJECT / "dist/packages"
DIGITS = PROJECT / "examples/digits/digits.onnx"
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"}
LANDLOCK_CALLS = ["create_ruleset", "add_rule", "restrict_self"]


def run(*command, status=0, **options):
    """Gives its output and errors. A `status` of None allows any."""
    result = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
        **options,
    )
    assert status in (None, result.returncode), result.stdout
    return result.stdout.strip()


def package(name, architecture=None):
    architecture = architecture or run("dpkg", "--print-architecture")
    (file,) = PACKAGES.glob(f"{name}_*_{architecture}.deb")
    return file


def only_child(pid):
    """Waits until it has one."""
    children = Path(f"/proc/{pid}/task/{pid}/children")
    return int(eventually(lambda: children.read_text().split())[0])


class Root:
    """A copy of a clean system, with the packages and a model in /srv."""

    def __init__(self, clean, folder):
        self.folder = folder
        run("cp", "-a", clean, folder)
        for file in [*PACKAGES.glob("*.deb"), DIGITS]:
            shutil.copy(file, self / "srv")
        # No service may start outside a booted machine, as it would be on the host's network.
        self.policy = self / "usr/sbin/policy-rc.d"
        self.policy.write_text("#!/bin/sh\nexit 101\n")
        self.policy.chmod(0o755)
        self.prefix = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={folder}"]

    def __truediv__(self, path):
        return self.folder / path

    def run(self, *command, status=0):
        return run(*self.prefix, *command, status=status, env=ENVIRONMENT)

    def apt(self, *arguments):
        words = [f"/srv/{each.name}" if isinstance(each, Path) else each for each in arguments]
        return self.run("apt-get", "-y", "--no-install-recommends", *words)


class Machine(Root):
    """Once it has booted it reaches no network, so apt has only what it downloaded before."""

    def boot(self):
        self.policy.unlink()
        command = ["systemd-nspawn", "--boot", "--private-network", "--register=no", "--quiet"]
        command += ["--console=passive", "--link-journal=no", f"--directory={self.folder}"]
        # Its own filter refuses these, which would hide whether a unit's does.
        command += [f"--system-call-filter=landlock_{call}" for call in LANDLOCK_CALLS]
        # Only a host that runs systemd can give it a unit of its own.
        if not Path("/run/systemd/system").exists():
            command.append("--keep-unit")
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")

        def init():
            assert self.process.poll() is None, "systemd-nspawn cannot boot a system here"
            sockets = {x: Path(f"/proc/{x}/root/run/systemd/private") for x in words(children)}
            return [
                pid
                for pid, socket in sockets.items()
                if words(Path(f"/proc/{pid}/comm")) == ["systemd"] and socket.exists()
            ]

        (self.pid,) = eventually(init, 60)
        self.prefix = ["nsenter", "--all", f"--target={self.pid}"]
        self.run("systemctl", "is-system-running", "--wait", status=None)

    def halt(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(120)

    def show(self, unit, name):
        return self.run("systemctl", "show", "--value", f"--property={name}", unit)

    def ferry(self, client, *arguments, status=0):
        """Runs the installed `ferry`, with the variables in `client`."""
        variables = [f"{name}={value}" for name, value in client.items()]
        return self.run("env", *variables, "ferry", *arguments, status=status)

    def await_device(self, client, device):
        def serves():
            listed = self.ferry(client, "devices", status=None).splitlines()
            return any(device in line and "offline" not in line for line in listed)

        eventually(serves, 60)

    def check_model(self, client, device):
        arguments = ["/srv/digits.onnx", "--input", "/srv/x.npy", "--device", device, "--check"]
        self.ferry(client, "run", *arguments)


def words(file):
    """Of a file in /proc, whose process may have gone."""
    try:
        return file.read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return []
