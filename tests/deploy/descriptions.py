"""Reads the units, Dockerfiles, Compose files and manifests of deploy/."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

PROJECT = Path(__file__).parents[2]
DEPLOY = PROJECT / "deploy"
KUBERNETES = DEPLOY / "kubernetes"
DOCKERFILES = {
    "ferry-agent": DEPLOY / "docker/agent.Dockerfile",
    "ferry-server": DEPLOY / "docker/hub.Dockerfile",
}


def require(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return program


def instructions(image, keyword):
    """What follows `keyword` in each such instruction of the image's Dockerfile."""
    text = DOCKERFILES[image].read_text().replace("\\\n", " ")
    return re.findall(rf"^{keyword} +(.*)", text, re.MULTILINE)


def exec_form(image, keyword):
    (text,) = instructions(image, keyword)
    return json.loads(text[text.index("[") :])


def compose(folder, *overrides, **variables):
    """The configuration as Compose resolves it, from a copy in `folder`."""
    copy = folder / "deploy/docker"
    shutil.copytree(DEPLOY / "docker", copy, ignore=shutil.ignore_patterns(".env", "ca.pem"))
    (folder / "dist/packages").mkdir(parents=True)
    (copy / "ca.pem").touch()
    files = [f"--file={name}" for name in ["compose.yaml", *overrides]]
    command = [require("docker-compose"), *files, "config"]
    return yaml.safe_load(subprocess.check_output(command, cwd=copy, env=os.environ | variables))


def resources():
    """All that `kubectl apply -k` sends."""
    names = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    return [each for name in names for each in yaml.safe_load_all((KUBERNETES / name).read_text())]


def pods():
    """The template of each workload, by its name."""
    return {
        resource["metadata"]["name"]: resource["spec"]["template"]
        for resource in resources()
        if "template" in resource["spec"]
    }


def secrets(file=KUBERNETES / "secrets.yaml.in"):
    return {secret["metadata"]["name"]: secret for secret in yaml.safe_load_all(file.read_text())}


def probes(container):
    return {key: value["exec"]["command"] for key, value in container.items() if "Probe" in key}
