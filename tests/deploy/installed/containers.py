"""Builds the images with Buildah, and runs them with bubblewrap, so that no engine is needed."""

import json
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

from tests.deploy.descriptions import DOCKERFILES
from tests.deploy.installed.systems import PACKAGES, only_child, run
from tests.server.lab import Program


@dataclass
class Image:
    root: Path
    config: dict


def build_images(clean, folder):
    """By name. The clean system stands in for Debian's image."""

    def buildah(*arguments):
        storage = ["--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/run"]
        return run("buildah", "--log-level=error", *storage, *arguments)

    base = buildah("from", "scratch")
    run("cp", "-a", f"{clean}/.", buildah("mount", base))
    buildah("config", "--env=PATH=/usr/sbin:/usr/bin", base)
    buildah("commit", "--rm", base, "base")
    images = {}
    for name, file in DOCKERFILES.items():
        options = ["--isolation=chroot", "--format=docker", "--pull-never", "--build-arg=BASE=base"]
        buildah("build", *options, f"--file={file}", f"--tag={name}", PACKAGES)
        root = buildah("mount", buildah("from", "--pull-never", name))
        config = json.loads(buildah("inspect", "--type=image", name))["Docker"]["config"]
        images[name] = Image(Path(root), config)
    return images


@dataclass
class Container:
    """On a machine's network: process 1, with a read-only root and no capabilities."""

    image: Image
    machine: object
    # By their paths in the container.
    mounts: dict
    environment: dict = field(default_factory=dict)

    def command(self, words, user=None, capabilities=()):
        uid, gid = (user or self.image.config["User"]).split(":")
        variables = dict(each.split("=", 1) for each in self.image.config["Env"])
        command = ["nsenter", "--net", f"--target={self.machine.pid}", "bwrap", "--clearenv"]
        command += ["--unshare-pid", "--as-pid-1", "--ro-bind", self.image.root, "/"]
        command += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys"]
        command += ["--ro-bind", self.machine / "etc/hosts", "/etc/hosts", "--chdir", "/"]
        for inside, outside in self.mounts.items():
            (self.image.root / inside.lstrip("/")).mkdir(parents=True, exist_ok=True)
            command += ["--bind", outside, inside]
        for name, value in (variables | self.environment).items():
            command += ["--setenv", name, value]
        bounds = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
        command += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        return [*command, "--no-new-privs", "--inh-caps=-all", f"--bounding-set={bounds}", *words]

    def run(self, *words, status=0, **privileges):
        return run(*self.command(words, **privileges), status=status)

    def start(self, arguments, log):
        words = self.image.config["Entrypoint"] + (arguments or self.image.config["Cmd"])
        self.program = Program(self.command(words), log)
        self.pid = only_child(self.program.process.pid)
        return self.program

    def stop(self, how=signal.SIGTERM):
        """Signals its process 1, as an engine does, and gives the exit status."""
        if self.program.process.poll() is None:
            os.kill(self.pid, how)
            self.program.wait()
        return self.program.process.returncode
