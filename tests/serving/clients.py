"""Triton's own clients, and what the tests of serving do with them."""

import contextlib
import json
import subprocess
import threading
from collections import Counter

import numpy as np
import tritonclient.grpc
import tritonclient.http
from onnx import helper
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.client import models
from tests.server.lab import NO_PROXY, eventually

DIRECT = [
    *NO_PROXY,
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
]


def grpc_client(address, **options):
    return tritonclient.grpc.InferenceServerClient(address, channel_args=DIRECT, **options)


def inputs_of(feeds, kind=tritonclient.grpc, **options):
    return [
        kind.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)).set_data_from_numpy(
            a, **options
        )
        for name, a in feeds.items()
    ]


def infer(client, name, feeds, **options):
    is_http = isinstance(client, tritonclient.http.InferenceServerClient)
    inputs = inputs_of(feeds, tritonclient.http if is_http else tritonclient.grpc)
    return client.infer(name, inputs, **options)


def parameters_of(result):
    """Of an answer over gRPC."""
    return {
        name: getattr(value, value.WhichOneof("parameter_choice"))
        for name, value in result.get_response().parameters.items()
    }


def refusal(call, *arguments, **options):
    """The status and the message that the call fails with."""
    try:
        call(*arguments, **options)
    except InferenceServerException as error:
        return error.status().removeprefix("StatusCode."), error.message()
    raise AssertionError("it succeeded")


def curl(hub, path, *flags, body=None):
    """The status, and the JSON of the answer."""
    command = ["curl", "-sS", "--noproxy", "*", "-w", "\n%{http_code}", *flags]
    if body is not None:
        command += ["--data-binary", "@-"]
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
    printed = subprocess.check_output([*command, f"http://{hub.http}{path}"], input=body)
    text, status = printed.rsplit(b"\n", 1)
    return int(status), json.loads(text)


def scaler(factor):
    """y = factor * x, so that an answer shows which version gave it."""
    port = ("float32", ["batch", "n"])
    node = helper.make_node("Mul", ["x", "factor"], ["y"])
    return models.model([node], {"x": port}, {"y": port}, {"factor": np.float32(factor)})


def publish(cli, model, name="m", *flags, status=0):
    path = models.save(model, f"{name}.onnx")
    return cli("publish", path, "--name", name, "--threads", "1", *flags, status=status)


def replicas(lab, name="m", *flags):
    (model,) = [m for m in lab.ask("models", *flags)["models"] if m["name"] == name]
    return {replica["device"]: replica for replica in model["replicas"]}


def states(lab, name="m", *flags):
    return {device: replica["state"] for device, replica in replicas(lab, name, *flags).items()}


class Crowd:
    """Clients that call a scaler without a pause, and check every answer."""

    def __init__(self, addresses, factors, count=32):
        self.factors = factors
        self.failures = []
        self.answers = []
        self.stopping = threading.Event()
        self.threads = [
            threading.Thread(target=self.work, args=(i, addresses[i % len(addresses)]))
            for i in range(count)
        ]

    def work(self, number, address):
        with grpc_client(address) as client:
            while not self.stopping.is_set():
                x = np.array([[number, len(self.answers)]], np.float32)
                try:
                    result = infer(client, "m", {"x": x})
                    version = int(result.get_response().model_version)
                    np.testing.assert_array_equal(result.as_numpy("y"), self.factors[version] * x)
                    self.answers.append((number, version, parameters_of(result)["device"]))
                except Exception as error:
                    self.failures.append((number, error))
                    self.stopping.wait(0.05)

    def go_on(self, answers=300):
        """Waits for that many more, and one for each client. Counts them by version and device."""
        start = len(self.answers)

        def enough():
            new = self.answers[start:]
            return len(new) >= answers and len({a[0] for a in new}) == len(self.threads)

        eventually(enough, 60)
        return Counter(answer[1:] for answer in self.answers[start:])


@contextlib.contextmanager
def crowd_at(*addresses, factors):
    """`factors` are by version."""
    crowd = Crowd(addresses, factors)
    for thread in crowd.threads:
        thread.start()
    try:
        yield crowd
    finally:
        crowd.stopping.set()
        for thread in crowd.threads:
            thread.join()
