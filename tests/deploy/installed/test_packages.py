"""Each package alone on a minimal system, which shows that it names all that it depends on."""

import pytest

from tests.deploy.installed.systems import DIGITS, package, run

AGENTS = [("ferry-agent", architecture) for architecture in ["amd64", "arm64", "armhf"]]


@pytest.mark.parametrize(
    ("name", "architecture"), [*AGENTS, ("ferry", None), ("ferry-server", None)]
)
def test_lintian_has_no_error_or_warning(name, architecture):
    run("lintian", "--allow-root", "--fail-on=error,warning", package(name, architecture))


def test_the_client_compiles_and_runs_a_model(root):
    root.apt("install", package("ferry"))
    root.run("ferry", "run", "/srv/digits.onnx", "--input", "/srv/x.npy", "--check")


def test_the_hub_sets_itself_up_as_its_own_user(root):
    root.apt("install", package("ferry-server"))
    init = ["ferry-server", "init", "--host", "hub.lab", "--data-dir", "/var/lib/ferry-server"]
    root.run("runuser", "-u", "ferry-server", "--", *init)
    assert (root / "var/lib/ferry-server/tls/hub.pem").exists()


@pytest.mark.parametrize(
    ("architecture", "target", "emulator"),
    [
        ("amd64", "x86-64-v2", "qemu-x86_64"),
        ("arm64", "aarch64", "qemu-aarch64"),
        ("armhf", "armv7", "qemu-arm"),
    ],
)
def test_an_agent_runs_a_model_on_the_glibc_that_apt_gave_it(
    root, cli, architecture, target, emulator
):
    root.run("dpkg", "--add-architecture", architecture)
    root.apt("update")
    root.apt("install", package("ferry-agent", architecture))
    cli("compile", DIGITS, "--target", target, "-o", root / "srv/digits.ferry")
    if architecture == run("dpkg", "--print-architecture"):
        agent = [*root.prefix, "--wd=/srv", "ferry-agent"]
    else:
        agent = [emulator, "-L", root.folder, root / "usr/bin/ferry-agent"]
    run(*agent, "run", "digits.ferry", "-i", "x.npy", "-o", "y.npz", cwd=root / "srv")
    cli("run", DIGITS, "--input", root / "srv/x.npy", "--expect", root / "srv/y.npz")
