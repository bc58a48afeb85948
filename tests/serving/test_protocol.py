"""The Open Inference Protocol, with Triton's unmodified clients and curl as the judges."""

import gzip
import json
import queue
import ssl

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

import ferry
from tests.client import models
from tests.server.web import HTTP
from tests.serving.clients import (
    DIRECT,
    curl,
    grpc_client,
    infer,
    inputs_of,
    parameters_of,
    publish,
    refusal,
    scaler,
)


def extremes(dtype):
    if dtype == "bool":
        return np.array([[True, False, True]])
    if dtype.startswith("float"):
        info = np.finfo(dtype)
        return np.array([[info.min, info.max, info.smallest_subnormal, 1 / 3, -0.0, 7]], dtype)
    return np.array([[np.iinfo(dtype).min, np.iinfo(dtype).max, 1]], dtype)


ARRAYS = {dtype: extremes(dtype) for dtype in models.DTYPES}
ARRAYS |= {"empty": np.zeros((0, 3), np.float32), "scalar": np.array(2.5, np.float32)}
X = models.random(2, 33)


def assert_copies(read, arrays=ARRAYS):
    for name, array in arrays.items():
        copy = read(name + "_copy")
        assert (copy.dtype, copy.shape) == (array.dtype, array.shape)
        assert copy.tobytes() == array.tobytes(), name


def as_json(feeds):
    return {
        "inputs": [
            {
                "data": a.tolist() if a.ndim else [a.item()],
                "name": name,
                "shape": a.shape,
                "datatype": np_to_triton_dtype(a.dtype),
            }
            for name, a in feeds.items()
        ]
    }


def streamed(client, requests):
    """The result or the error of each (model, feeds), all sent before any is read."""
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    for number, (name, feeds) in enumerate(requests):
        client.async_stream_infer(name, inputs_of(feeds), request_id=str(number))
    client.stop_stream()
    return [answers.get_nowait() for _ in requests]


def test_every_type_comes_back_bit_for_bit_by_every_way_in(hub, client, http_client, cli):
    publish(cli, models.copies(ARRAYS))
    assert_copies(infer(client, "m", ARRAYS).as_numpy)
    assert_copies(streamed(client, [("m", ARRAYS)])[0].as_numpy)
    binary = infer(http_client, "m", ARRAYS)
    # This client makes any binary output of no bytes a float64.
    assert_copies(binary.as_numpy, {name: a for name, a in ARRAYS.items() if a.size})
    empty = binary.get_output("empty_copy")
    assert (empty["datatype"], empty["shape"]) == ("FP32", [0, 3])

    as_text = [tritonclient.http.InferRequestedOutput(n + "_copy", False) for n in ARRAYS]
    inputs = inputs_of(ARRAYS, tritonclient.http, binary_data=False)
    assert_copies(http_client.infer("m", inputs, outputs=as_text).as_numpy)

    status, answer = curl(hub, "/v2/models/m/infer", body=as_json(ARRAYS))
    assert status == 200, answer
    outputs = {output["name"]: output for output in answer["outputs"]}
    for name, array in ARRAYS.items():
        assert outputs[name + "_copy"]["datatype"] == np_to_triton_dtype(array.dtype)
    assert_copies(
        lambda name: np.array(outputs[name]["data"], ARRAYS[name[:-5]].dtype).reshape(
            outputs[name]["shape"]
        )
    )


def test_typed_contents_stand_in_for_raw_ones(hub, cli):
    fields = {"bool": "bool", "int64": "int64", "uint64": "uint64"}
    fields |= {"float32": "fp32", "float64": "fp64"}
    fields |= {f"{kind}{bits}": kind for kind in ["int", "uint"] for bits in [8, 16, 32]}
    arrays = {dtype: ARRAYS[dtype] for dtype in fields}
    publish(cli, models.copies(arrays))
    request = service_pb2.ModelInferRequest(model_name="m")
    for dtype, a in arrays.items():
        tensor = request.inputs.add(name=dtype, datatype=np_to_triton_dtype(a.dtype), shape=a.shape)
        getattr(tensor.contents, fields[dtype] + "_contents").extend(a.ravel().tolist())
    with grpc.insecure_channel(hub.address, DIRECT) as channel:
        call = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        assert_copies(tritonclient.grpc.InferResult(call(request)).as_numpy, arrays)
        next(t for t in request.inputs if t.name == "int8").contents.int_contents[0] = 128
        with pytest.raises(grpc.RpcError, match="128, which INT8 cannot hold"):
            call(request)


def test_twenty_megabytes_pass_by_every_way_in(hub, client, http_client, cli):
    publish(cli, scaler(2))
    x = np.random.default_rng(0).integers(-999, 999, (5, 2**20)).astype(np.float32)
    results = [infer(client, "m", {"x": x}), infer(http_client, "m", {"x": x})]
    for result in results + streamed(client, [("m", {"x": x})]):
        assert np.array_equal(result.as_numpy("y"), 2 * x)
    answer = curl(hub, "/v2/models/m/infer", body=as_json({"x": x}))[1]
    assert np.array_equal(answer["outputs"][0]["data"], 2 * x.ravel())


def test_an_answer_has_the_id_the_outputs_that_were_asked_for_and_times(client, http_client, cli):
    publish(cli, models.sum_and_difference())
    feeds = {"b": models.random(5, seed=1), "a": models.random(5)}
    wanted = [tritonclient.grpc.InferRequestedOutput("difference")]
    options = {"request_id": "é<1>", "model_version": "1", "priority": 3, "timeout": 10**7}
    result = infer(client, "m", feeds, outputs=wanted, parameters={"mine": True}, **options)
    assert (result.get_response().id, result.as_numpy("sum")) == ("é<1>", None)
    np.testing.assert_array_equal(result.as_numpy("difference"), feeds["a"] - feeds["b"])

    wanted = [tritonclient.http.InferRequestedOutput(n, n == "sum") for n in ["difference", "sum"]]
    mixed = infer(http_client, "m", feeds, outputs=wanted, **options)
    assert mixed.get_response()["id"] == "é<1>"
    assert ["data" in output for output in mixed.get_response()["outputs"]] == [True, False]
    np.testing.assert_array_equal(mixed.as_numpy("sum"), feeds["a"] + feeds["b"])
    np.testing.assert_array_equal(mixed.as_numpy("difference"), feeds["a"] - feeds["b"])
    for parameters in [parameters_of(result), mixed.get_response()["parameters"]]:
        assert (parameters["device"], parameters["batch_requests"]) == ("a/cpu:0", 1)
        assert parameters["queue_time_ns"] > 0
        assert parameters["device_time_ns"] > 0


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_requests_may_be_compressed(client, http_client, cli, algorithm):
    publish(cli, models.dense())
    options = dict.fromkeys(
        ["request_compression_algorithm", "response_compression_algorithm"], algorithm
    )
    models.assert_dense(infer(http_client, "m", {"x": X}, **options).as_numpy("y"), X)
    result = infer(client, "m", {"x": X}, compression_algorithm=algorithm)
    models.assert_dense(result.as_numpy("y"), X)


def test_an_input_with_a_default_may_be_left_out(client, cli):
    graph = ferry.Graph()
    bias = graph.input("bias", [2], default=np.float32([1, 2]))
    graph.output("y", graph.input("x", ["batch", 2]) + bias)
    ferry.compile(graph).save("m.ferry")
    cli("publish", "m.ferry", "--name", "m", "--max-batch", "4")
    x = np.zeros((2, 2), np.float32)
    assert infer(client, "m", {"x": x}).as_numpy("y").tolist() == [[1, 2]] * 2
    given = {"x": x, "bias": np.float32([3, 4])}
    assert infer(client, "m", given).as_numpy("y").tolist() == [[3, 4]] * 2
    assert [i.optional for i in client.get_model_config("m").config.input] == [True, False]


def test_both_clients_learn_the_same_of_the_hub_and_its_models(client, http_client, cli):
    publish(cli, models.dense(), "m", "--max-batch", "8")
    publish(cli, models.dense(), "absent", "--device", "nobody", "--target", "rpi5")
    infer(client, "m", {"x": X})
    refusal(infer, client, "m", {"x": X[0]})
    for each in [client, http_client]:
        assert each.is_server_live()
        assert each.is_server_ready()
        names = [("m", ""), ("m", "1"), ("m", "2"), ("absent", ""), ("unknown", "")]
        assert [each.is_model_ready(*name) for name in names] == [True, True, False, False, False]

    assert "binary_tensor_data" in http_client.get_server_metadata()["extensions"]
    assert client.get_server_metadata(as_json=True) == http_client.get_server_metadata()
    metadata = http_client.get_model_metadata("m", "1")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 33]}]
    assert metadata["versions"] == ["1"]
    (y,) = client.get_model_metadata("m").outputs
    assert (y.name, y.datatype, y.shape) == ("y", "FP32", [-1, 17])

    config = http_client.get_model_config("m")
    assert config["max_batch_size"] == 8
    assert config["output"] == [{"name": "y", "data_type": "TYPE_FP32", "dims": [17]}]
    config = client.get_model_config("absent", as_json=True)["config"]
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": ["-1", "33"]}]

    (counts,) = http_client.get_inference_statistics("m")["model_stats"]
    assert (counts["inference_count"], counts["execution_count"]) == (2, 1)
    assert [counts["inference_stats"][kind]["count"] for kind in ["success", "fail"]] == [1, 1]
    both = client.get_inference_statistics().model_stats
    assert [(m.name, m.inference_stats.success.count) for m in both] == [("absent", 0), ("m", 1)]
    assert len(http_client.get_inference_statistics()["model_stats"]) == 2

    index = [("absent", "UNAVAILABLE"), ("m", "READY")]
    assert [(m["name"], m["state"]) for m in http_client.get_model_repository_index()] == index
    assert [(m.name, m.state) for m in client.get_model_repository_index().models] == index
    assert "ferry publish" in refusal(http_client.load_model, "m")[1]
    assert refusal(infer, client, "absent", {"x": X})[0] == "UNAVAILABLE"
    assert refusal(infer, http_client, "absent", {"x": X})[0] == "503"


def test_a_wrong_request_is_told_what_is_wrong(client, http_client, cli):
    publish(cli, models.dense())
    for kind, each, bad, absent in [
        (tritonclient.grpc, client, "INVALID_ARGUMENT", "NOT_FOUND"),
        (tritonclient.http, http_client, "400", "404"),
    ]:
        short = inputs_of({"x": X}, kind)[0].set_shape([3, 33])
        for inputs, options, words in [
            (inputs_of({"z": X}, kind), {}, 'no input "z"; its inputs are: "x" float32[batch,33]'),
            (inputs_of({"x": X[:, :5]}, kind), {}, "dimension 1 must be 33"),
            (inputs_of({"x": X[0]}, kind), {}, "of rank 2"),
            (inputs_of({"x": X.astype(float)}, kind), {}, '"FP64", but the model expects FP32'),
            (inputs_of({"x": np.array([b"a"], object)}, kind), {}, '"BYTES", but the model'),
            ([short], {}, "has 264 bytes, but FP32[3,33] takes 396"),
            (inputs_of({"x": X}, kind) * 2, {}, "given twice"),
            ([], {}, 'missing input: "x"'),
            (None, {"outputs": [kind.InferRequestedOutput("z")]}, 'no output "z"'),
            (None, {"outputs": [kind.InferRequestedOutput("y", class_count=3)]}, "classification"),
        ]:
            inputs = inputs_of({"x": X}, kind) if inputs is None else inputs
            status, message = refusal(each.infer, "m", inputs, **options)
            assert (status, words in message) == (bad, True), message
        assert refusal(infer, each, "n", {"x": X})[0] == absent
        assert refusal(infer, each, "m", {"x": X}, model_version="7")[0] == absent


def test_a_stream_answers_in_order_and_outlives_a_bad_request(client, cli):
    publish(cli, scaler(3), "m", "--max-batch", "8", "--max-queue", "100")
    requests = [("m", {"x": np.float32([[i] * (1 + i % 2)])}) for i in range(500)]
    requests[7] = ("other", requests[7][1])
    answers = streamed(client, requests)
    assert 'no model "other"' in answers.pop(7).message()
    numbers = [i for i in range(500) if i != 7]
    assert [int(answer.get_response().id) for answer in answers] == numbers
    assert [answer.as_numpy("y")[0, 0] for answer in answers] == [3 * i for i in numbers]


def test_json_that_is_wrong_is_refused_and_never_rounded(hub, cli):
    publish(cli, models.copies({"x": np.zeros(2, np.uint8)}), "bytes")
    publish(cli, models.copies({"x": np.zeros(2, np.float32)}), "floats")

    def post(body, *flags, name="bytes"):
        return curl(hub, f"/v2/models/{name}/infer", *flags, body=body)

    def one(**changes):
        return {"inputs": [{"name": "x", "datatype": "UINT8", "shape": [2], **changes}]}

    assert post(one(data=[[1.0], [255]]))[1]["outputs"][0]["data"] == [1, 255]
    sized = json.dumps(one(parameters={"binary_data_size": 2})).encode()
    length = ("-H", f"Inference-Header-Content-Length: {len(sized)}")
    assert post(sized + b"\1\2", *length)[1]["outputs"][0]["data"] == [1, 2]
    answer = post(one(datatype="FP32", data=["NaN", "-Infinity"]), name="floats")[1]
    np.testing.assert_array_equal(answer["outputs"][0]["data"], [np.nan, -np.inf])
    assert post(one(datatype="FP32", data=[0, 1e39]), name="floats")[0] == 400

    for body, flags, words in [
        *[(one(data=[1, v]), (), "value 1 of") for v in [256, -1, 1.5, 2**64, "2", None]],
        (one(data=[1]), (), "has 1 value, but its shape [2] has 2"),
        (one(data=[1, {}]), (), "holds an object"),
        (one(data=[], shape=[2**40, 2**40]), (), "at most"),
        (one(data=[], shape=[-1]), (), "real size"),
        (one(data=[1, 2], shape=["2"]), (), "whole numbers"),
        (one(), (), 'either "data" or'),
        ({"inputs": [3]}, (), "must be a JSON object"),
        ({"input": []}, (), 'needs "inputs"'),
        (b"", (), "not JSON"),
        (b"[" * 10**6, (), "nested"),
        (b'{"a": [' + b"{}," * 10**6, (), "more than"),
        (sized + b"\1\2", (), "Inference-Header-Content-Length"),
        (sized + b"\1", length, "1 bytes are left"),
        (sized + b"\1\2\3", length, "no input's"),
        (b"{}", length, "the body has 2 bytes"),
    ]:
        status, answer = post(body, *flags)
        assert (status, words in answer["error"]) == (400, True), answer
    bomb = gzip.compress(b" " * (2**28 + 1), 1)
    assert post(bomb, "-H", "Content-Encoding: gzip")[0] == 413
    assert curl(hub, "/v2/models/bytes/infer")[0] == 405


def test_a_token_of_the_role_inference_is_enough_over_tls(lab, cli):
    lab.init()
    hub = lab.start_hub(*HTTP)
    lab.join("a")
    publish(cli, models.dense())
    token_id, token = lab.token("inference")
    headers = {"authorization": f"Bearer {token}"}
    trust = {"ssl_context_factory": lambda **_: ssl.create_default_context(cafile=lab.ca)}
    with (
        grpc_client(hub.address, ssl=True, root_certificates=str(lab.ca)) as client,
        tritonclient.http.InferenceServerClient(hub.http, ssl=True, **trust) as http_client,
    ):
        for each in [client, http_client]:
            result = infer(each, "m", {"x": X}, headers=headers.copy())
            models.assert_dense(result.as_numpy("y"), X)
            assert refusal(infer, each, "m", {"x": X})[0] in {"UNAUTHENTICATED", "401"}

        answers = queue.Queue()
        client.start_stream(lambda result, error: answers.put(error), headers=headers)
        client.async_stream_infer("m", inputs_of({"x": X}))
        assert answers.get(timeout=20) is None
        cli("token", "revoke", token_id)
        assert answers.get(timeout=20) is not None
