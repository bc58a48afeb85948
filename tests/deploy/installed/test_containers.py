"""The images, given the arguments, variables and volumes that Compose and Kubernetes would give."""

import base64
import itertools
import os
import re
import shutil
import signal

import pytest

from tests.deploy import descriptions
from tests.deploy.installed.containers import Container, build_images
from tests.deploy.installed.systems import package, run


@pytest.fixture(scope="module")
def images(clean, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    yield build_images(clean, folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def machine(start_machine):
    """Has the client and the database, and lends the containers its network and its names."""
    machine = start_machine([package("ferry"), package("ferry-server"), "postgresql"])
    (machine / "etc/hosts").write_text("127.0.0.1 localhost hub ferry-hub ferry-hubs\n")
    return machine


@pytest.fixture
def start(tmp_path):
    started = []

    def start(container, arguments):
        program = container.start(arguments, tmp_path / f"{len(started)}.log")
        started.append(container)
        return program

    yield start
    for container in started:
        container.stop(signal.SIGKILL)


@pytest.fixture
def volume(tmp_path):
    numbers = itertools.count()

    def make(mode, group=0, files=None):
        folder = tmp_path / f"volume-{next(numbers)}"
        folder.mkdir()
        os.chown(folder, 0, group)
        folder.chmod(mode)
        for name, (contents, file_mode) in (files or {}).items():
            (folder / name).write_bytes(contents)
            (folder / name).chmod(file_mode)
        return folder

    return make


def client_of(machine, host, ca, token):
    (machine / "srv/ca.pem").write_bytes(ca)
    return {"FERRY_SERVER": f"{host}:7070", "FERRY_TLS_CA": "/srv/ca.pem", "FERRY_TOKEN": token}


def test_the_services_of_compose_run_a_model(images, machine, start, volume, tmp_path):
    def service(name, mounts, **variables):
        config = descriptions.compose(tmp_path / name, FERRY_HUB_TOKEN="word", **variables)
        config = config["services"][name]
        image = images[config["image"]]
        mounts |= {path: volume(0o1777) for path in config["tmpfs"]}
        for each in config["volumes"]:
            path = each["target"] if isinstance(each, dict) else each.split(":")[1]
            # A new volume starts as a copy of the image's folder.
            mounts[path] = tmp_path / name / path.strip("/")
            run("cp", "-a", image.root / path.strip("/"), mounts[path])
        return Container(image, machine, mounts, config["environment"]), config.get("command")

    hub, command = service("hub", {})
    printed = hub.run(*hub.image.config["Entrypoint"], "init", "--host", "hub")
    agent_token, admin_token = re.findall(r"ferry_[0-9a-f]+", printed)
    health_check = hub.image.config["Healthcheck"]["Test"][1:]
    hub.run(*health_check, status=1)
    start(hub, command).expect("listening on ")
    hub.run(*health_check)

    ca = (hub.mounts["/data"] / "hub/tls/ca.pem").read_bytes()
    secrets = {"/run/secrets": volume(0o755, files={"ca": (ca, 0o644)})}
    agent, command = service("agent", secrets, FERRY_AGENT_TOKEN=agent_token)
    start(agent, command).expect("joined ")
    machine.check_model(client_of(machine, "hub", ca, admin_token), "docker/cpu")
    assert (agent.stop(), hub.stop()) == (0, 0)


def test_the_pods_run_a_model_and_their_successors_carry_on(images, machine, start, volume):
    for statement in ["CREATE USER ferry PASSWORD 'word'", "CREATE DATABASE ferry OWNER ferry"]:
        machine.run("runuser", "-u", "postgres", "--", "psql", "-c", statement)
    shutil.copytree(descriptions.KUBERNETES, machine / "srv/kubernetes")
    database = "FERRY_DATABASE=postgresql://ferry:word@localhost/ferry"
    machine.run("env", database, "/srv/kubernetes/make_secrets.sh", "/srv/made", "hub.lab")
    secrets = {
        name: {key: base64.b64decode(value, validate=True) for key, value in each["data"].items()}
        for name, each in descriptions.secrets(machine / "srv/made/secrets.yaml").items()
    }
    token = (machine / "srv/made/admin.token").read_text().strip()
    client = client_of(machine, "ferry-hub", secrets["ferry-agent"]["ca.crt"], token)
    host_path = volume(0o755)

    def make_volume(spec, group):
        if secret := spec.get("secret"):
            keys = secrets[secret["secretName"]]
            return volume(0o2755, group, {key: (keys[key], secret["defaultMode"]) for key in keys})
        return host_path if "hostPath" in spec else volume(0o2777, group)

    def value_of(source):
        if key := source.get("secretKeyRef"):
            return secrets[key["name"]][key["key"]].decode()
        return {"spec.nodeName": "node-1.example"}[source["fieldRef"]["fieldPath"]]

    def start_pod(name, ready):
        pod = descriptions.pods()[name]["spec"]
        group = pod["securityContext"]["fsGroup"]
        volumes = {spec["name"]: make_volume(spec, group) for spec in pod["volumes"]}

        def container_of(spec):
            mounts = {each["mountPath"]: volumes[each["name"]] for each in spec["volumeMounts"]}
            variables = {each["name"]: value_of(each["valueFrom"]) for each in spec.get("env", [])}
            return Container(images[spec["image"]], machine, mounts, variables)

        for spec in pod.get("initContainers", []):
            context = spec["securityContext"]
            user, added = f"{context['runAsUser']}:{group}", context["capabilities"]["add"]
            container_of(spec).run(*spec["command"], user=user, capabilities=added)
        (spec,) = pod["containers"]
        container = container_of(spec)
        variables = container.environment
        arguments = [re.sub(r"\$\((\w+)\)", lambda x: variables[x[1]], a) for a in spec["args"]]
        start(container, arguments).expect(ready)
        for probe in descriptions.probes(spec).values():
            container.run(*probe)
        return container

    for _ in range(2):
        hub = start_pod("ferry-hub", "listening on ")
        agent = start_pod("ferry-agent", "joined ")
        machine.check_model(client, "node-1.example/cpu")
        assert not (hub.mounts["/data"] / "hub/ferry.db").exists()
        assert (agent.stop(), hub.stop()) == (0, 0)
