"""The files of deploy/ against their tools' validators, the programs, and each other."""

import functools
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.deploy import descriptions
from tests.deploy.descriptions import DEPLOY, DOCKERFILES, KUBERNETES, PROJECT, require

PROGRAMS = ["ferry-agent", "ferry-server"]


@functools.cache
def flags_of(*command):
    """Those that its --help lists as options, and not those of its examples."""
    text = subprocess.check_output([*command, "--help"], text=True)
    usage = re.search(r"^Usage: (.*)", text, re.MULTILINE)[1]
    assert usage.startswith(" ".join(command)), f"there is no command {command}"
    return set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE))


def unknown_flags(commands):
    assert commands
    unknown = set()
    for program, *words in commands:
        command = (program,) if words[0].startswith("-") else (program, words[0])
        given = {word.split("=")[0] for word in words if word.startswith("--")}
        unknown |= {" ".join([*command, flag]) for flag in given - flags_of(*command)}
    return unknown


def test_a_flag_that_a_program_lacks_is_noticed():
    commands = [["ferry-agent", "--name=a", "--nmae=a"], ["ferry-server", "renew", "--listen"]]
    assert unknown_flags(commands) == {"ferry-agent --nmae", "ferry-server renew --listen"}


def test_the_units_pass_flags_that_the_programs_take():
    commands = []
    for program in PROGRAMS:
        unit = (DEPLOY / f"systemd/{program}.service").read_text()
        settings = (DEPLOY / f"systemd/{program.removeprefix('ferry-')}.conf").read_text()
        start = re.search(r"^ExecStart=/usr/bin/(.*)", unit, re.MULTILINE)[1]
        options = re.search(r'^#?OPTIONS="(.*)"', settings, re.MULTILINE)[1]
        commands.append(start.replace("$OPTIONS", options).split())
    assert not unknown_flags(commands)


def test_the_images_pass_flags_that_the_programs_take():
    commands = [
        descriptions.exec_form(image, "ENTRYPOINT") + descriptions.exec_form(image, "CMD")
        for image in DOCKERFILES
    ]
    assert not unknown_flags([*commands, descriptions.exec_form("ferry-server", "HEALTHCHECK")])


def test_the_manifests_pass_flags_that_the_programs_take():
    commands = []
    for pod in descriptions.pods().values():
        for container in pod["spec"]["containers"]:
            entry = descriptions.exec_form(container["image"], "ENTRYPOINT")
            commands += [entry + container["args"], *descriptions.probes(container).values()]
    assert not unknown_flags(commands)


def test_the_manual_passes_flags_that_the_programs_take():
    text = (PROJECT / "docs/deploying.md").read_text().replace("\\\n", " ")
    lines = re.findall(r"(?:ferry-server|run --rm hub) (init .*)", text)
    assert not unknown_flags([["ferry-server", *shlex.split(x, comments=True)] for x in lines])


def test_the_programs_know_every_variable_that_they_are_given():
    files = {
        "ferry-agent": ["systemd/*agent*", "docker/agent.*", "kubernetes/agent*"],
        "ferry-server": ["systemd/*server*", "docker/hub.*", "kubernetes/hub*"],
    }
    for program, patterns in files.items():
        text = "".join(file.read_text() for each in patterns for file in DEPLOY.glob(each))
        names = set(re.findall(r"FERRY_[A-Z_]+", text))
        binary = Path(shutil.which(program)).read_bytes()
        assert names
        assert not {name for name in names if name.encode() + b"\0" not in binary}


@pytest.mark.parametrize("program", PROGRAMS)
def test_systemd_finds_no_fault_in_a_unit(program, tmp_path):
    unit = tmp_path / f"{program}.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace(f"/usr/bin/{program}", shutil.which(program)))
    command = [require("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert unit.name not in result.stderr


@pytest.mark.parametrize(("program", "tenths"), [("ferry-agent", 22), ("ferry-server", 18)])
def test_a_unit_leaves_little_exposed(program, tenths):
    unit = DEPLOY / f"systemd/{program}.service"
    command = [require("systemd-analyze"), "security", "--offline=true", f"--threshold={tenths}"]
    subprocess.run([*command, unit], check=True)


def test_compose_accepts_its_files_and_the_programs_their_flags(tmp_path):
    config = descriptions.compose(tmp_path, "compose.nvidia.yaml", FERRY_HUB_TOKEN="secret")
    hub, agent = config["services"]["hub"], config["services"]["agent"]
    for service in [hub, agent]:
        dockerfile = Path(service["build"]["context"], service["build"]["dockerfile"]).resolve()
        assert dockerfile == tmp_path / DOCKERFILES[service["image"]].relative_to(PROJECT)
    assert not unknown_flags([[agent["image"], *agent["command"]]])
    assert "secret" not in json.dumps(agent["environment"])


def test_compose_refuses_a_hub_whose_health_check_would_have_no_token(tmp_path, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        descriptions.compose(tmp_path)
    assert "FERRY_HUB_TOKEN" in capfd.readouterr().err


@pytest.mark.parametrize("version", ["1.30", "1.33"])
def test_the_manifests_fit_the_schemas_of_kubernetes(version):
    for resource in [*descriptions.resources(), *descriptions.secrets().values()]:
        kubernetes_validate.validate(resource, version, strict=True)


def test_the_kustomization_has_every_manifest_and_image():
    kustomization = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())
    files = {file.name for file in KUBERNETES.glob("*.yaml")} - {"kustomization.yaml"}
    assert set(kustomization["resources"]) == files
    assert {image["name"] for image in kustomization["images"]} == set(DOCKERFILES)


def test_each_selector_picks_the_pods_that_it_should():
    picked = {}
    for resource in descriptions.resources():
        selector = resource["spec"].get("selector") or resource["spec"]["podSelector"]
        wanted = selector.get("matchLabels", selector).items()
        picked[resource["kind"], resource["metadata"]["name"]] = [
            name
            for name, pod in descriptions.pods().items()
            if wanted <= pod["metadata"]["labels"].items()
        ]
    assert picked == {
        ("Deployment", "ferry-hub"): ["ferry-hub"],
        ("Service", "ferry-hub"): ["ferry-hub"],
        ("Service", "ferry-hubs"): ["ferry-hub"],
        ("PodDisruptionBudget", "ferry-hub"): ["ferry-hub"],
        ("DaemonSet", "ferry-agent"): ["ferry-agent"],
        ("DaemonSet", "ferry-agent-nvidia"): ["ferry-agent-nvidia"],
        ("NetworkPolicy", "ferry-agent"): ["ferry-agent", "ferry-agent-nvidia"],
    }


@pytest.mark.parametrize("name", descriptions.pods())
def test_a_pod_names_only_secrets_that_exist_and_runs_as_its_images_user(name):
    pod = descriptions.pods()[name]["spec"]
    (container,) = pod["containers"]
    keys = {name: secret["data"] for name, secret in descriptions.secrets().items()}
    for variable in container["env"]:
        if reference := variable["valueFrom"].get("secretKeyRef"):
            assert reference["key"] in keys[reference["name"]]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {
        f"{mount['mountPath']}/{key}"
        for mount in container["volumeMounts"]
        if (secret := volumes[mount["name"]].get("secret"))
        for key in keys[secret["secretName"]]
    }
    named = set(re.findall(r'--[\w-]+=(/[^"]+)', json.dumps(container)))
    assert named == mounted
    user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
    assert descriptions.instructions(container["image"], "USER") == [user]


def test_the_agents_with_and_without_a_gpu_differ_in_nothing_else():
    plain, gpu = (descriptions.pods()[x]["spec"] for x in ["ferry-agent", "ferry-agent-nvidia"])
    del plain["affinity"], gpu["nodeSelector"], gpu["tolerations"]
    del gpu["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
    assert plain == gpu
