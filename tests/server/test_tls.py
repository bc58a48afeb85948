"""Certificates: making, requiring and renewing them. Python's ssl is the oracle."""

import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest

import ferry
from tests.client import models
from tests.server.lab import NO_GPUS, eventually


def certificate(lab, name="localhost", ca=None):
    """The one that the server shows a new connection, once it is verified."""
    context = ssl.create_default_context(cafile=ca or lab.ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])
    with (
        socket.create_connection(("127.0.0.1", int(lab.address.split(":")[1]))) as plain,
        context.wrap_socket(plain, server_hostname=name) as link,
    ):
        return link.getpeercert()


def server_command(*arguments, status=0):
    result = subprocess.run(["ferry-server", *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def test_the_lines_that_init_prints_can_be_pasted(lab, tmp_path):
    free = lab.start_hub()
    free.stop()
    port = lab.address.split(":")[1]
    lab.data = tmp_path / "it's the hub"
    printed = server_command("init", "--host", "localhost", "--port", port, "--data-dir", lab.data)
    hub, board, laptop, _ = printed.stdout.split("\n\n")

    def paste(lines, home):
        (tmp_path / home).mkdir()
        # The daemon takes the shell's place, and keeps to loopback.
        *first, last = lines.replace("0.0.0.0:8080", "127.0.0.1:0").splitlines()
        script = "\n".join([*first, "exec " + last.replace("0.0.0.0", "127.0.0.1")])
        return lab.start("sh", "-ec", script, HOME=str(tmp_path / home), **NO_GPUS)

    paste(hub, "hub").expect("listening on ")
    paste(board, "board").expect(f"joined localhost:{port}")
    client = paste(laptop, "laptop")
    assert client.wait() == 0, client.log
    assert "/cpu:0" in client.output
    for secret in [*lab.data.glob("tls/*.key"), tmp_path / "board/.config/ferry/agent.token"]:
        assert secret.stat().st_mode & 0o077 == 0
    again = server_command("init", "--host", "other", "--data-dir", lab.data, status=2)
    assert "set up already" in again.stderr


def test_a_client_trusts_only_its_authority_and_says_what_to_check(lab, cli, monkeypatch):
    lab.init("hub.example")
    lab.start_hub()
    assert ("DNS", "hub.example") in certificate(lab, "hub.example")["subjectAltName"]
    server_command("init", "--host", "localhost", "--data-dir", "other")
    error = cli("devices", "--tls-ca", "other/tls/ca.pem", status=1).stderr
    assert "its certificate is from --tls-ca" in error and error.count("\n") == 1
    assert "holds no certificate" in cli("devices", "--tls-ca", "other/tls/ca.key", status=2).stderr
    monkeypatch.delenv("FERRY_TLS_CA")
    assert "if it uses TLS, pass --tls-ca" in cli("devices", status=1).stderr


def test_mutual_tls_admits_only_the_authoritys_clients(lab, cli):
    lab.init()
    server_command("cert", "mine", "--data-dir", lab.data)
    server_command("init", "--host", "localhost", "--data-dir", "other")
    server_command("cert", "foreign", "--data-dir", "other")
    assert "there already" in server_command("cert", "mine", "--data-dir", "other", status=2).stderr
    lab.start_hub("--tls-ca", lab.ca)
    lab.join("a", "--tls-cert", "mine.pem", "--tls-key", "mine.key")

    assert "needs a --tls-cert" in cli("devices", status=1).stderr
    cli("devices", "--tls-cert", "foreign.pem", "--tls-key", "foreign.key", status=1)
    mixed = cli("devices", "--tls-cert", "mine.pem", "--tls-key", "foreign.key", status=2)
    assert "is not the key of the certificate" in mixed.stderr
    x = models.random(3, 33)
    model = models.dense().SerializeToString()
    session = ferry.Session(model, tls_cert=Path("mine.pem"), tls_key="mine.key")
    models.assert_dense(session.run(None, {"x": x})[0], x)


def test_a_certificate_is_renewed_with_no_call_dropped(lab, cli):
    lab.init("hub.example")
    hub = lab.start_hub()
    lab.join("a")
    client = lab.occupy()
    old = certificate(lab)
    server_command("renew", "--days", "3", "--data-dir", lab.data)
    new = certificate(lab)
    assert new["serialNumber"] != old["serialNumber"]
    assert new["subjectAltName"] == old["subjectAltName"]
    assert round((ssl.cert_time_to_seconds(new["notAfter"]) - time.time()) / 86400) == 3
    assert [job["id"] for job in lab.jobs()] == ["a-1"]
    assert client.process.poll() is None and "left" not in hub.log


def test_a_pair_that_is_half_replaced_is_not_used(lab, cli):
    lab.init()
    hub = lab.start_hub()
    old = certificate(lab)
    server_command("init", "--host", "localhost", "--data-dir", "other")
    shutil.copy("other/tls/hub.pem", lab.data / "tls")
    assert certificate(lab) == old
    eventually(lambda: "is not the key of the certificate" in hub.log)
    shutil.copy("other/tls/hub.key", lab.data / "tls")
    assert certificate(lab, ca="other/tls/ca.pem") != old


@pytest.mark.parametrize("program", ["ferry-agent", "ferry-server"])
@pytest.mark.parametrize("given", ["tls", "token"])
def test_a_daemon_needs_both_tls_and_a_token_beyond_loopback(lab, program, given):
    lab.init()
    tls = ["--tls-cert", lab.data / "tls/hub.pem", "--tls-key", lab.data / "tls/hub.key"]
    daemon = lab.start(
        *[program, "--listen", "0.0.0.0:0", *(tls if given == "tls" else [])],
        FERRY_TOKEN="secret" if given == "token" else "",
    )
    assert daemon.wait() == 2
    assert "both TLS and a token" in daemon.log
