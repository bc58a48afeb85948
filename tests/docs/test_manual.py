"""The manual's links, its code, and its commands: all that start with curl or one of the programs.

Each page's commands run in order, against a hub with a board called rpi5. One small model stands in
for all that they name, loopback for every address, and a second for every long wait.
"""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image

import ferry
from tests.client import models
from tests.server.lab import eventually
from tests.server.web import HTTP
from tests.serving import clients

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands_of(page):
    lines = "".join(blocks_of(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if re.match(r"ferry(-agent|-server)? ", line)]


def make_files(lab):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["features"], strides=[4, 4]),
        helper.make_node("GlobalAveragePool", ["features"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["y"]),
    ]
    weights = {"w": models.random(10, 3, 3, 3) + 1}

    def classifier(batch):
        ports = {"x": ("float32", [batch, 3, 32, 32])}, {"y": ("float32", [batch, 10])}
        return models.model(nodes, *ports, weights)

    for name in ["resnet18", "resnet50", "mobilenet_v2", "minilm", "detector", "old", "new"]:
        models.save(classifier(1), f"{name}.onnx")
    models.save(classifier("batch"))
    x = np.abs(models.random(1, 3, 32, 32))
    for name in ["x", "photo"]:
        np.save(name, x)
    for name in ["tokens", "sentences"]:
        np.savez(name, x=x)
    subprocess.run(["ferry", "run", "model.onnx", "-i", "x.npy", "-o", "outputs.npz"], check=True)
    Path("photos").mkdir()
    for name in ["cat.jpg", "photos/dog.jpg"]:
        Image.new("RGB", (40, 30), (250, 200, 150)).save(name)
    Path("classes.txt").write_text("".join(f"class {i}\n" for i in range(10)))
    shutil.copytree(PROJECT / "examples/digits", "examples/digits")
    np.save("images.npy", np.load("examples/digits/held_out.npz")["images"][:3])
    for name, source in {
        "ca.pem": "ca.pem",
        "board.pem": "hub.pem",
        "board.key": "hub.key",
    }.items():
        shutil.copy(lab.data / "tls" / source, name)
    for name in ["agent.token", "secret"]:
        Path(name).write_text(lab.agent_token)


def as_run_here(line, lab):
    for pattern, replacement in [
        (r"\s+(#.*|&|\.\.\.)$", ""),
        (r"(--listen|--http) \S+", r"\1 127.0.0.1:0"),
        (r"(--server|--join) \S+", rf"\1 {lab.address}"),
        (r"(--join \S+) \1", r"\1"),
        (r"(--duration|--seconds) \d+", r"\1 1"),
        (r"--max-slowdown \d+", "--max-slowdown 1000"),
        (r"^ferry bench (?!.*--duration)", "ferry bench --runs 3 "),
        (r"--target rpi5$", "--target rpi5 --target host"),
        (r"^ferry-server backup (\S+).*", rf"ferry-server backup \1 --data-dir {lab.data}"),
        (r"revoke \w+", lambda _: "revoke " + lab.token("user")[0]),
    ]:
        line = re.sub(pattern, replacement, line)
    return line


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda page: page.name)
def test_its_commands_work(page, lab, cli):
    lab.init()
    lab.start_hub()
    lab.join("rpi5", "--label", "board=rpi5", gpus="vulkan" in "".join(commands_of(page)))
    make_files(lab)
    for line in (as_run_here(each, lab) for each in commands_of(page)):
        Path("copy.db").unlink(missing_ok=True)
        if "--listen" in line or "--join" in line:
            daemon = lab.start(*shlex.split(line), FERRY_TOKEN=lab.agent_token)
            daemon.expect("joined" if "--join" in line else "listening")
            daemon.stop()
            if "--join" in line:
                names = {id.split("/")[0] for id in lab.devices()} - {"rpi5"}
                eventually(lambda n=names: subprocess.run(["ferry", "forget", *n]).returncode == 0)
        else:
            result = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=120)
            assert result.returncode == 0, f"{line}\n{result.stderr}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page, "python")], ids=lambda page: page.name
)
def test_its_python_runs(page, lab, cli):
    lab.init()
    lab.start_hub()
    lab.join("rpi5")
    make_files(lab)
    cli("publish", "resnet50.onnx", "--name", "resnet")
    image = np.load("photo.npy")
    names = {"ferry": ferry, "photo": image, "image": image, "token": lab.admin_token}
    names |= {"feeds": {"x": image}, "samples": [{"x": image}]}
    names |= {"w": models.random(64, 64), "rows": models.random(3, 64), "dy": models.random(3, 64)}
    for block in blocks_of(page, "python"):
        exec(re.sub(r"[\w.]+:7070", lab.address, block).replace('"input"', '"x"'), names)


def test_its_curl_command_gets_an_answer(lab, cli):
    lab.init()
    hub = lab.start_hub(*HTTP)
    lab.join("rpi5")
    clients.publish(cli, clients.scaler(2), "scale")
    shutil.copy(lab.ca, "ca.pem")
    (command,) = re.findall(
        r"^curl .*", blocks_of(PROJECT / "docs/serving.md", "sh")[0], re.M | re.S
    )
    command = f"TOKEN={lab.admin_token}; no_proxy='*' " + command.replace("hub.lab:8080", hub.http)
    assert json.loads(subprocess.check_output(command, shell=True))["outputs"][0]["data"] == [3, 4]


def test_its_c_compiles():
    first, *others = blocks_of(PROJECT / "docs/embedding.md", "c")
    source = "#include <stdio.h>\n#include <ferry.h>\nvoid draw(const void*, int64_t);\n"
    source += "void use(float* image, float* scores) {\n" + first
    source += "".join(f"{{\n{block}}}" for block in others) + "}"
    command = ["cc", "-fsyntax-only", "-Werror", "-I", PROJECT / "device_agents/c_api", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize("page", [*PAGES, PROJECT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
