"""Machines in network namespaces, each with a cable to the hub."""

import os
import subprocess

import pytest

HUB = "10.70.0.1"
UNSHARE = ["unshare", "--user", "--map-root-user", "--net"]


def require_namespaces():
    if subprocess.run([*UNSHARE, "true"]).returncode != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no user namespaces here")


class Machine:
    """Its namespace goes with its last process, and has no link to this machine's own."""

    def __init__(self, lab, *unshare):
        holder = lab.start(*unshare, "sh", "-c", "echo ready; exec sleep infinity")
        holder.expect("ready")
        self.pid = str(holder.process.pid)
        self.prefix = ["nsenter", "--target", self.pid, "--user", "--net", "--preserve-credentials"]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, *command):
        path = os.environ["PATH"] + ":/usr/sbin:/sbin"
        return subprocess.check_output([*self.prefix, *command], text=True, env={"PATH": path})

    def filter(self, *rules):
        """Replaces the rules for what comes in and goes out."""
        self.run("nft", "flush ruleset; add table inet t")
        for hook in ("input", "output"):
            self.run("nft", f"add chain inet t {hook} {{ type filter hook {hook} priority 0; }}")
        self.run("nft", "add rule inet t input tcp flags & (syn | ack) == syn drop")
        for rule in rules:
            self.run("nft", f"add rule inet t {rule}")

    def cut(self):
        """Neither end is told."""
        self.filter("input drop", "output drop")


class Network:
    def __init__(self, lab):
        require_namespaces()
        self.lab = lab
        self.hub = Machine(lab, *UNSHARE)
        self.hub.run("ip", "address", "add", HUB, "dev", "lo")
        self.cables = 0

    def add(self):
        """A machine that reaches the hub alone, and accepts no connection."""
        machine = Machine(self.lab, *self.hub.prefix, "unshare", "--net")
        self.cables += 1
        cable, net = f"cable{self.cables}", f"10.70.{self.cables}"
        self.hub.run(
            *f"ip link add name {cable} type veth peer name eth0 netns {machine.pid}".split()
        )
        for end, device, host in ((self.hub, cable, 1), (machine, "eth0", 2)):
            end.run("ip", "address", "add", f"{net}.{host}/24", "dev", device)
            end.run("ip", "link", "set", "dev", device, "up")
        machine.run("ip", "route", "add", HUB, "via", f"{net}.1")
        machine.filter()
        return machine
