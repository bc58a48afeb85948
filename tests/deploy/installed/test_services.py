"""The packages' whole life under a running systemd, with the units' confinement in force."""

import re

import pytest

from tests.deploy.installed.systems import package, run
from tests.server.lab import eventually

SERVICES = ["ferry-server", "ferry-agent"]
# Software drivers, which compile code as a GPU's driver does.
DRIVERS = ["libvulkan1", "mesa-vulkan-drivers", "ocl-icd-libopencl1", "pocl-opencl-icd"]


@pytest.fixture(scope="module")
def machine(start_machine):
    return start_machine([package("ferry"), *DRIVERS], map(package, SERVICES))


@pytest.fixture
def installed(machine):
    machine.apt("install", *map(package, SERVICES))
    yield machine
    print(machine.run("journalctl", "--lines=40", "--unit=ferry-*"))
    machine.run("dpkg", "--purge", *SERVICES)
    machine.run("rm", "-rf", "/var/lib/ferry-server", "/etc/ferry")
    machine.run("systemctl", "reset-failed")


@pytest.fixture
def client(installed):
    """Follows the manual, and gives a client's variables."""
    init = ["ferry-server", "init", "--host", "hub.lab", "--data-dir", "/var/lib/ferry-server"]
    printed = installed.run("runuser", "-u", "ferry-server", "--", *init)
    agent_token, admin_token = re.findall(r"ferry_[0-9a-f]+", printed)
    installed.run("install", "-m644", "/var/lib/ferry-server/tls/ca.pem", "/etc/ferry")
    with (installed / "etc/ferry/agent.conf").open("a") as settings:
        settings.write('OPTIONS="--join localhost:7070 --tls-ca /etc/ferry/ca.pem --name board"\n')
        settings.write(f"FERRY_TOKEN={agent_token}\n")
    installed.run("systemctl", "enable", "--now", *SERVICES)
    client = {
        "FERRY_SERVER": "localhost:7070",
        "FERRY_TLS_CA": "/etc/ferry/ca.pem",
        "FERRY_TOKEN": admin_token,
    }
    installed.await_device(client, "board/cpu:0")
    return client


def as_newer(machine, name, folder):
    """The package again, with a higher version."""
    run("dpkg-deb", "--raw-extract", package(name), folder)
    control = folder / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    newer = machine / f"srv/newer-{name}.deb"
    run("dpkg-deb", "-Znone", "--build", folder, newer)
    return newer


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_is_off_when_installed_and_refuses_to_start_until_set_up(installed, service):
    assert installed.show(service, "UnitFileState") == "disabled"
    assert installed.show(service, "ActiveState") == "inactive"
    installed.run("systemctl", "start", service, status=None)
    eventually(lambda: installed.show(service, "ActiveState") == "failed")
    assert installed.show(service, "ExecMainStatus") == "2"
    assert installed.show(service, "NRestarts") == "0"


def test_a_confined_agent_runs_models_on_the_cpu_and_through_gpu_drivers(machine, client):
    for kind in ["cpu", "vulkan", "opencl"]:
        machine.check_model(client, f"board/{kind}")
    machine.ferry(client, "bench", "/srv/digits.onnx", "--dim", "batch=1", "--runs", "5")
    assert "digits" in machine.ferry(client, "history")
    for service in SERVICES:
        status = machine.run("cat", f"/proc/{machine.show(service, 'MainPID')}/status")
        assert {"Seccomp:\t2", "NoNewPrivs:\t1", f"CapBnd:\t{0:016}"} <= {*status.splitlines()}


def test_nothing_keeps_the_agent_from_the_nodes_of_gpus(machine, client):
    assert machine.show("ferry-agent", "DevicePolicy") == "auto"
    assert machine.show("ferry-agent", "DeviceAllow") == ""
    process = f"/proc/{machine.show('ferry-agent', 'MainPID')}"
    assert machine.run("ls", f"{process}/root/dev") == machine.run("ls", "/dev")
    video = machine.run("getent", "group", "video").split(":")[2]
    assert video in machine.run("grep", "^Groups:", f"{process}/status").split()


def test_the_agents_user_cannot_read_the_settings_or_the_hubs_files(machine, client):
    for file in [
        "/etc/ferry/agent.conf",
        "/etc/ferry/server.conf",
        "/var/lib/ferry-server/ferry.db",
    ]:
        refusal = machine.run("runuser", "-u", "ferry-agent", "cat", file, status=1)
        assert "Permission denied" in refusal


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_comes_back_from_a_crash_and_stops_cleanly(machine, client, service):
    machine.run("systemctl", "kill", "--kill-who=main", "--signal=KILL", service)
    eventually(lambda: machine.show(service, "NRestarts") == "1")
    machine.await_device(client, "board/cpu:0")
    machine.run("systemctl", "stop", service)
    assert machine.show(service, "Result") == "success"


def test_an_upgrade_restarts_the_services_and_keeps_their_settings(machine, client, tmp_path):
    before = {machine.show(service, "MainPID") for service in SERVICES}
    machine.apt("install", *[as_newer(machine, name, tmp_path / name) for name in SERVICES])
    assert not {machine.show(service, "MainPID") for service in SERVICES} & {*before, "0"}
    machine.await_device(client, "board/cpu:0")
    machine.check_model(client, "board/cpu")


def test_removing_keeps_all_and_purging_keeps_only_what_cannot_be_made_again(machine, client):
    machine.check_model(client, "board/cpu")
    machine.apt("remove", *SERVICES)
    assert {machine.show(service, "ActiveState") for service in SERVICES} == {"inactive"}
    machine.apt("install", *map(package, SERVICES))
    machine.await_device(client, "board/cpu:0")

    assert "are kept in /var/lib/ferry-server" in machine.apt("purge", *SERVICES)
    left = machine.run("sh", "-c", "find /etc /usr /var/cache /var/lib -name 'ferry-[as]*'")
    assert left == "/var/lib/ferry-server"
    assert machine.run("ls", "/etc/ferry") == "ca.pem"
    assert machine.run("ls", left).split() == ["ferry.db", "tls"]


def test_the_unit_lets_workers_confine_themselves(installed, client):
    assert "not fully confined" not in installed.run("journalctl", "--unit=ferry-agent")
