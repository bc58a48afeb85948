"""The hub's HTTP port, as scripts and Prometheus use it."""

import contextlib
import gzip
import http.client
import json
import socket
import ssl
import subprocess
import time
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server.lab import eventually
from tests.server.web import DIGITS, HTTP, add_records, record, start_endless_bench

MODULES = [
    *["compare", "dom", "fleet", "format", "history", "hub", "live", "main", "models", "plot"],
    *["profiles", "roofline", "trend"],
]
MODEL_PATHS = ["/v2/models/{model}", "/v2/models/{model}/versions/{version}"]
INFERENCE_ROUTES = [
    *[f"GET /v2{path}" for path in ["", "/health/live", "/health/ready", "/models/stats"]],
    *[f"GET {path}{end}" for path in MODEL_PATHS for end in ["", "/ready", "/config", "/stats"]],
    *[f"POST {path}/infer" for path in MODEL_PATHS],
    *[
        f"POST /v2/repository/{end}"
        for end in ["index", "models/{model}/load", "models/{model}/unload"]
    ],
]
ROUTES = [
    "GET /",
    "GET /api/fleet",
    "GET /api/history",
    "GET /api/latest",
    "GET /api/models",
    "GET /api/profile",
    "GET /api/profiles",
    "GET /api/routes",
    "GET /api/served",
    "GET /metrics",
    "GET /static/icon.svg",
    "GET /static/style.css",
    *[f"GET /static/{name}.js" for name in MODULES],
    "POST /sign-in",
    "POST /sign-out",
]


def connect(hub, tls=None):
    if tls:
        return http.client.HTTPSConnection(hub.http, timeout=20, context=tls)
    return http.client.HTTPConnection(hub.http, timeout=20)


def call(hub, route, token=None, *, tls=None, body=None, **headers):
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    with contextlib.closing(connect(hub, tls)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(*route.split(), body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def get_json(hub, path, *token, **options):
    response = call(hub, f"GET {path}", *token, **options)
    assert response.status == 200, response.text
    return json.loads(response.text)


def sign_in(hub, token, **options):
    return call(hub, "POST /sign-in", body=urlencode({"token": token}), **options)


def open_socket(hub):
    host, port = hub.http.split(":")
    return socket.create_connection((host, int(port)), timeout=20)


def exchange(hub, sent):
    """All that the hub answers before it closes the connection."""
    with open_socket(hub) as client:
        client.sendall(sent)
        return client.makefile("rb").read().decode()


def metrics(hub):
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(call(hub, "GET /metrics").text)
        for sample in family.samples
    }


@pytest.fixture
def hub(lab):
    return lab.start_hub(*HTTP)


@pytest.fixture
def tls(lab):
    """Gives the next hub TLS and tokens. A client's context that trusts it."""
    lab.init()
    return ssl.create_default_context(cafile=lab.ca)


def test_every_route_is_listed_here(hub):
    assert sorted(get_json(hub, "/api/routes")["routes"]) == sorted(ROUTES + INFERENCE_ROUTES)


def test_every_route_needs_a_good_token_of_a_user_or_an_admin(lab, tls):
    hub = lab.start_hub(*HTTP)
    revoked_id, revoked = lab.token("user")
    subprocess.run(["ferry", "token", "revoke", revoked_id], check=True)
    refusals = [
        (None, 401, "needs a token"),
        ("ferry_" + "0" * 48, 401, "does not know the token"),
        (revoked, 401, "was revoked"),
        (lab.agent_token, 403, "has the role agent"),
        (lab.token("inference")[1], 403, "has the role inference"),
    ]
    good = [lab.token("user")[1], lab.admin_token]

    def present(route, token):
        if route == "POST /sign-in":
            return sign_in(hub, token or "", tls=tls)
        return call(hub, route + "?model=net", token, tls=tls)

    for route in ROUTES:
        for token, status, reason in refusals:
            response = present(route, token)
            assert (response.status, reason in response.text) == (status, True), route
            assert response.getheader("Set-Cookie") is None
        # It is given no profile's number.
        status = 400 if route == "GET /api/profile" else 200 if route.startswith("GET") else 303
        for token in good:
            assert present(route, token).status == status, route
    assert call(hub, "GET /nothing", tls=tls).status == 401
    assert call(hub, f"GET /metrics?token={lab.admin_token}", tls=tls).status == 401
    assert call(hub, "GET /", tls=tls).getheader("WWW-Authenticate") == "Bearer"


def test_every_route_of_inference_needs_a_good_token_of_any_role_but_an_agent(lab, tls):
    hub = lab.start_hub(*HTTP)
    revoked_id, revoked = lab.token("inference")
    subprocess.run(["ferry", "token", "revoke", revoked_id], check=True)
    refusals = [(None, 401), ("ferry_" + "0" * 48, 401), (revoked, 401), (lab.agent_token, 403)]
    good = [lab.token("inference")[1], lab.token("user")[1], lab.admin_token]
    for route in [route.format(model="m", version=1) for route in INFERENCE_ROUTES]:
        for token, status in refusals:
            response = call(hub, route, token, tls=tls)
            assert (response.status, "token" in json.loads(response.text)["error"]) == (
                status,
                True,
            )
        for token in good:
            assert call(hub, route, token, tls=tls).status not in {401, 403, 405}, route


def test_a_cookie_is_private_and_lapses_with_its_token(lab, tls):
    hub = lab.start_hub(*HTTP)
    token_id, token = lab.token("user", "ann")
    cookie, *attributes = sign_in(hub, f" {token}\n", tls=tls).getheader("Set-Cookie").split("; ")
    assert {"HttpOnly", "SameSite=Strict", "Secure"} <= set(attributes)
    assert get_json(hub, "/api/fleet", tls=tls, Cookie=f"other=1; {cookie}")["user"] == "ann"
    subprocess.run(["ferry", "token", "revoke", token_id], check=True)
    for route in ROUTES:
        assert call(hub, route, tls=tls, Cookie=cookie).status == 401, route


def test_a_token_of_any_characters_works_without_tls(lab):
    token = 'a%41;b="+&<'
    (lab.folder / "token").write_text(token)
    hub = lab.start_hub(*HTTP, "--token-file", lab.folder / "token")
    assert call(hub, "GET /metrics", token).status == 200
    cookie, *attributes = sign_in(hub, token).getheader("Set-Cookie").split("; ")
    assert "Secure" not in attributes
    assert call(hub, "GET /metrics", Cookie=cookie).status == 200


def test_only_a_browser_is_given_the_form(lab, tls):
    hub = lab.start_hub(*HTTP)
    page = call(hub, "GET /", tls=tls, Accept="text/html,*/*")
    assert (page.status, "<form" in page.text) == (401, True)
    assert call(hub, "GET /", tls=tls).text.startswith("error: the hub needs a token")


def test_a_hub_with_no_tokens_refuses_a_foreign_host(hub):
    for host in ["localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:8080"]:
        assert call(hub, "GET /", Host=host).status == 200, host
    for host in ["other.test", "localhost.other.test:80", "127.0.0.1.other.test", ""]:
        for route in ROUTES:
            assert call(hub, route, Host=host).status == 403, (host, route)


def test_a_hub_with_tokens_answers_to_any_name(lab, tls):
    hub = lab.start_hub(*HTTP)
    assert call(hub, "GET /", lab.admin_token, tls=tls, Host="hub.test").status == 200


def test_a_page_of_another_origin_cannot_post(hub):
    assert call(hub, "POST /sign-out", Origin=f"http://{hub.http}").status == 303
    assert call(hub, "POST /sign-out", Origin="http://127.0.0.1:1").status == 403
    assert call(hub, "POST /sign-out", Sec_Fetch_Site="same-site").status == 403


def test_every_response_has_the_security_headers(hub):
    for route in [*ROUTES, "GET /nothing", "NONSENSE /"]:
        response = call(hub, route)
        policy = response.getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none';") and "unsafe" not in policy, route
        assert response.getheader("X-Content-Type-Options") == "nosniff", route


def test_mistakes_are_answered_with_their_cause(hub):
    for route, status, cause in [
        ("GET /static/../ferry.db", 404, "no such route"),
        ("DELETE /metrics", 405, "takes only GET"),
        ("GET /sign-out", 405, "takes only POST"),
        ("GET /api/history", 400, "?model=NAME"),
        ("GET /api/history?model=a&before=soon", 400, "whole number"),
        ("GET /" + "a" * 9000, 414, "too long"),
        ("NONSENSE /", 400, "not a request"),
    ]:
        response = call(hub, route)
        assert (response.status, cause in response.text) == (status, True), route


def test_requests_have_limits_on_their_size(hub):
    many = {f"X-{number}": "a" * 1000 for number in range(40)}
    assert call(hub, "GET /", **many).status == 431
    assert call(hub, "GET /", X="a" * 1_000_000).status == 431
    large = b"a" * 1_000_000
    assert call(hub, "POST /sign-in", body=large).status == 413
    assert call(hub, "POST /sign-in", body=iter([large[:1000]] * 100)).status == 413
    packed = gzip.compress(large)
    assert call(hub, "POST /sign-in", body=packed, Content_Encoding="gzip").status == 413
    assert call(hub, "POST /sign-in", body=iter([b"token", b"=a"])).status == 303


def test_a_connection_serves_many_requests_but_no_unread_body(hub):
    def request(line, *headers):
        return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""])

    hidden = request("GET /metrics")
    sent = request("HEAD /") + request("GET /api/models", "Range: bytes=0-1,0-1") * 7
    sent += request("POST /sign-in", "Content-Length: 7", "Expect: 100-continue") + "token=a"
    sent += request("POST /nothing", f"Content-Length: {len(hidden)}") + hidden
    answers = exchange(hub, sent.encode()).split("HTTP/1.1 ")[1:]
    assert [answer[:3] for answer in answers] == ["200"] * 8 + ["100", "303", "404"]
    assert answers[0].endswith("\r\n\r\n") and answers[1].endswith('{"models":[]}')


def test_slow_clients_neither_starve_others_nor_stay(hub):
    with contextlib.ExitStack() as stack:
        # More than the hub keeps.
        clients = [stack.enter_context(open_socket(hub)) for _ in range(600)]
        last = clients[-1]
        last.sendall(b"GET / HTTP/1.1\r\nX: ")
        assert call(hub, "GET /metrics").status == 200
        assert clients[0].recv(1) == b""

        def answer_to_one_more_byte():
            last.sendall(b"a")
            with contextlib.suppress(BlockingIOError):
                return last.recv(100)

        last.setblocking(False)
        assert eventually(answer_to_one_more_byte, 30).startswith(b"HTTP/1.1 408")


def test_the_hub_stops_while_clients_are_connected(hub):
    with open_socket(hub) as slow, contextlib.closing(connect(hub)) as idle:
        slow.sendall(b"POST /sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        idle.request("GET", "/")
        idle.getresponse().read()
        hub.process.terminate()
        # Each of them would be given a minute or more.
        assert hub.wait(seconds=20) == 0


def test_a_port_that_is_taken_is_an_error_and_nothing_is_announced(lab, hub):
    flags = ["--listen", "127.0.0.1:0", "--http", hub.http, "--data-dir", lab.folder / "other"]
    second = lab.start("ferry-server", *flags)
    assert (second.wait(), second.output) == (1, "")
    assert f"cannot listen on {hub.http}: Address already in use" in second.log


def test_it_will_not_listen_beyond_loopback_unguarded(lab):
    flags = ["--listen", "127.0.0.1:0", "--http", "0.0.0.0:0", "--data-dir", lab.data]
    hub = lab.start("ferry-server", *flags)
    assert (hub.wait(), hub.output) == (2, "")
    assert "refusing to listen on 0.0.0.0:0" in hub.log


def test_plain_http_to_a_hub_with_tls_is_told_so(lab, tls):
    hub = lab.start_hub(*HTTP)
    for route in ["GET /metrics", "POST /sign-out"]:
        response = call(hub, route, lab.admin_token)
        assert (response.status, "use https://" in response.text) == (400, True)


def test_a_renewed_certificate_needs_no_restart(lab, tls):
    hub = lab.start_hub(*HTTP)
    with contextlib.closing(connect(hub, tls)) as old, contextlib.closing(connect(hub, tls)) as new:
        old.connect()
        renew = ["ferry-server", "renew", "--host", "renamed.test", "--data-dir", lab.data]
        subprocess.run(renew, check=True)
        new.connect()
        assert ("DNS", "renamed.test") not in old.sock.getpeercert()["subjectAltName"]
        assert ("DNS", "renamed.test") in new.sock.getpeercert()["subjectAltName"]
        old.request("GET", "/", headers={"Authorization": f"Bearer {lab.admin_token}"})
        assert old.getresponse().status == 200


def test_mutual_tls_needs_a_certificate_from_the_authority(lab, tls):
    hub = lab.start_hub(*HTTP, "--tls-ca", lab.ca)

    def certified(name, data):
        command = ["ferry-server", "cert", name, "--data-dir", data]
        subprocess.run(command, cwd=lab.folder, check=True)
        context = ssl.create_default_context(cafile=lab.ca)
        context.load_cert_chain(lab.folder / f"{name}.pem", lab.folder / f"{name}.key")
        return context

    other = lab.folder / "other"
    subprocess.check_output(["ferry-server", "init", "--host", "localhost", "--data-dir", other])
    for refused, alert in [(tls, "certificate required"), (certified("eve", other), "unknown ca")]:
        with pytest.raises(ssl.SSLError, match=alert):
            call(hub, "GET /", lab.admin_token, tls=refused)
    ann = certified("ann", lab.data)
    assert call(hub, "GET /", lab.admin_token, tls=ann).status == 200
    assert call(hub, "GET /", tls=ann).status == 401


def test_history_comes_in_pages_and_the_latest_reaches_past_them(lab, hub):
    add_records(lab, record("old/cpu:0", 7), record("a/cpu:0", 9, model="other"))
    add_records(lab, *[record("a/cpu:0", number) for number in range(1, 2002)])
    first = get_json(hub, "/api/history?model=net")
    rest = get_json(hub, f"/api/history?model=net&before={first['records'][-1]['sequence']}")
    assert (first["more"], rest["more"]) == (True, False)
    medians = [one["median_ms"] for one in first["records"] + rest["records"]]
    assert medians == [*range(2001, 0, -1), 7]
    latest = get_json(hub, "/api/latest?model=net")["records"]
    assert {one["device"]: one["median_ms"] for one in latest} == {"old/cpu:0": 7, "a/cpu:0": 2001}


def test_an_offline_device_has_the_time_it_was_last_seen(lab, hub):
    agent = lab.join("a")
    before_ms = time.time() * 1000 - 1
    agent.stop()
    eventually(lambda: not get_json(hub, "/api/fleet")["devices"][0]["online"])
    fleet = get_json(hub, "/api/fleet")
    assert before_ms <= fleet["devices"][0]["last_seen_ms"] <= fleet["now_ms"]


def test_metrics_parse_and_follow_the_hub(lab, hub):
    empty = metrics(hub)
    assert {name.split()[0] for name, value in empty.items() if value} == {
        "ferry_hub_info",
        "ferry_cache_capacity_bytes",
    }
    lab.join("a")
    lab.join("b")
    lab.join("gone").stop()
    add_records(lab, record("a/cpu:0", 1), record("a/cpu:0", 2))
    running = start_endless_bench(lab, "a", "ann")
    eventually(lambda: metrics(hub)["ferry_jobs running"] == 1)
    waiting = lab.start("ferry", "bench", DIGITS, "--device", "a", "--dim", "batch=1", "--runs=3")
    eventually(lambda: metrics(hub)["ferry_jobs waiting"] == 1)
    expected = {
        "ferry_agents online": 2,
        "ferry_agents offline": 1,
        "ferry_devices busy": 1,
        "ferry_devices idle": 1,
        "ferry_sessions": 2,
        "ferry_calls_total load": 2,
        "ferry_call_failures_total": 0,
        "ferry_history_records": 2,
    }
    assert {name: metrics(hub)[name] for name in expected} == expected

    running.process.kill()
    assert waiting.wait() == 0, waiting.log
    eventually(lambda: metrics(hub)["ferry_sessions"] == 0)
    after = metrics(hub)
    assert after["ferry_call_failures_total"] == 1
    assert after["ferry_calls_total bench"] >= 2
    assert after["ferry_queue_seconds_total"] > 0
    assert after["ferry_blob_bytes_total from_clients"] > 0
    assert after["ferry_blob_bytes_total to_agents"] > 0
    assert after["ferry_cache_used_bytes"] > 0
