"""The public surface, a promise on each line.

After adding to it, run `python -m tests.compatibility.surface`, which adds the new lines to
promises/. No line is ever taken from there.
"""

import inspect
import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2

import ferry
from tests.client import models
from tests.server.lab import Lab
from tests.server.web import HTTP
from tests.serving import clients

PROJECT = Path(__file__).parents[2]
PROMISES = Path(__file__).with_name("promises")


def flags_of(*command):
    text = subprocess.check_output([*command, "--help"], text=True).partition("Examples:")[0]
    for names in re.findall(r"^  (-[-\w,]+)", text, re.MULTILINE):
        yield from (" ".join([*command, name]) for name in names.split(","))
    for name in re.findall(r"^  ([a-z]+) ", text.partition("\nCommands:")[2], re.MULTILINE):
        yield from flags_of(*command, name)


def flags(_lab):
    for command in (["ferry"], ["ferry-agent"], ["ferry-agent", "run"], ["ferry-server"]):
        yield from flags_of(*command)


def c_api(_lab):
    text = (PROJECT / "device_agents/c_api/ferry.h").read_text()
    text = " ".join(re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).split())
    yield from re.findall(r"FERRY_API ((?:const|void|size_t|int32_t|Ferry)[^;]*);", text)
    yield from re.findall(r"FERRY_\w+ = \d+", text)
    for name, members in re.findall(r"typedef struct (\w+) {(.*?);? }", text):
        yield from (f"{name} {i}: {each.strip()}" for i, each in enumerate(members.split(";")))


def protocol(lab):
    """Modules and the hub's rows hold these messages too. Only a worker's are private."""
    files = [f"proto/{f.name}" for f in PROJECT.glob("proto/*.proto") if f.stem != "worker"]
    subprocess.run(["protoc", f"-o{lab.folder}/set", *files], cwd=PROJECT, check=True)

    def members(prefix, messages, enums):
        for enum in enums:
            yield from (f"{prefix}.{enum.name}.{v.name} = {v.number}" for v in enum.value)
        for message in messages:
            name = f"{prefix}.{message.name}"
            for f in message.field:
                kind = f.type_name or f.Type.Name(f.type).removeprefix("TYPE_").lower()
                many = "[]" if f.label == f.LABEL_REPEATED else ""
                yield f"{name}.{f.name} = {f.number} {kind}{many}"
            yield from members(name, message.nested_type, message.enum_type)

    for file in descriptor_pb2.FileDescriptorSet.FromString((lab.folder / "set").read_bytes()).file:
        yield from members(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for m in service.method:
                takes = "stream " * m.client_streaming + m.input_type
                gives = "stream " * m.server_streaming + m.output_type
                yield f"rpc {file.package}.{service.name}/{m.name}({takes}) {gives}"


def parameters_of(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "" if each.kind == each.KEYWORD_ONLY else f"{place}: "
        yield f"{name}({position}{each.replace(annotation=each.empty)})"


def python(_lab):
    for name in ferry.__all__:
        value = getattr(ferry, name)
        yield name
        if inspect.isfunction(value):
            yield from parameters_of(name, value)
        elif inspect.isclass(value):
            for member in [*vars(value), *vars(value).get("__annotations__", ())]:
                method = getattr(value, member, None)
                if member == "__init__" and name in ("Session", "Graph"):
                    yield from parameters_of(name, method)
                elif inspect.isfunction(method) and not member.startswith("_"):
                    yield from parameters_of(f"{name}.{member}", method)
                elif not member.startswith("_"):
                    yield f"{name}.{member}"


def operators(lab):
    for op in lab.ask("ops")["ops"]:
        yield from (f"{op['name']} input {i}: {x['name']}" for i, x in enumerate(op["inputs"]))
        for each in op["attributes"]:
            yield f"{op['name']} {each['name']}: {each['type']} = {json.dumps(each['default'])}"


def paths_of(prefix, value):
    if isinstance(value, list):
        for each in value:
            yield from paths_of(prefix + "[]", each)
    # The keys of these are the user's. What a sensor adds depends on the machine.
    elif isinstance(value, dict) and not prefix.endswith(("shapes", "labels", "conditions[]")):
        for key, each in value.items():
            yield f"{prefix}.{key}"
            yield from paths_of(f"{prefix}.{key}", each)


def json_and_routes(lab):
    hub = lab.start_hub(*HTTP)
    lab.join("a")
    model = [models.save(models.dense(), lab.folder / "m.onnx"), "--dim", "batch=2"]
    for command in [
        ["devices"],
        ["inspect", *model],
        ["ops"],
        ["bench", *model, "--runs", "3", "--label", "main"],
        ["bench", *model, "--runs", "3", "--baseline", "main", "--max-slowdown", "1e6"],
        ["bench", models.save(models.chain(30), lab.folder / "slower.onnx"), *model, "--runs", "3"],
        ["history"],
        ["profile", *model, "--runs", "2"],
        ["tune", *model, "--seconds", "1"],
        ["publish", *model, "--name", "m"],
        ["models"],
    ]:
        yield from paths_of(f"ferry {command[0]}: ", lab.ask(*command))
    yield from paths_of("ferry bench --served: ", lab.ask("bench", "--served", "m", "--runs", "3"))
    routes = clients.curl(hub, "/api/routes")[1]["routes"]
    yield from (route for route in routes if not re.search("/(static|api)/", route))
    lab.occupy()
    yield from paths_of("ferry jobs: ", lab.ask("jobs"))

    lab.address, lab.data = "127.0.0.1:0", lab.folder / "guarded"
    lab.init()
    lab.start_hub()
    for command in (["create", "--owner", "ci"], ["list"]):
        yield from paths_of(f"ferry token {command[0]}: ", lab.ask("token", *command))


PARTS = {
    "flags": flags,
    "c_api": c_api,
    "protocol": protocol,
    "python": python,
    "operators": operators,
    "json_and_routes": json_and_routes,
}


def promised(part):
    return set((PROMISES / f"{part}.txt").read_text().splitlines())


def main():
    for part, lines_of in PARTS.items():
        with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv("FERRY_CACHE_DIR", folder)
            lab = Lab(Path(folder), monkeypatch)
            try:
                lines = promised(part) | set(lines_of(lab))
            finally:
                lab.close()
        (PROMISES / f"{part}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    main()
