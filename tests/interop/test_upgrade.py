"""An upgrade of a gateway that serves HTTPS, with curl and Python's h2 and ssl as the callers."""

import json
import os
import signal
import ssl
import subprocess
from collections import Counter
from http.client import HTTPSConnection
from threading import Event
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from h2.errors import ErrorCodes

from h2_client import Client
from waiting import TIMEOUT_SECONDS, until


@pytest.fixture
def site(serve, host, tmp_path):
    seen, release = [], Event()

    def backend(request, start):
        seen.append(request["PATH_INFO"])
        if request["PATH_INFO"] == "/held":
            release.wait()
        start("200 OK", [])
        return [b"done"]

    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=gateway"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "gateway.yaml").write_text("tls: { cert: cert.pem, key: key.pem }")
    (tmp_path / "api.yaml").write_text(
        json.dumps({"auth": "none", "backend": {"url": host(backend), "concurrency": 2}})
    )
    gateway = serve(tmp_path, "--pid-file", tmp_path / "pid")

    def pid():
        return int((tmp_path / "pid").read_text())

    def upgrade():
        old = pid()
        os.kill(old, signal.SIGUSR2)
        until(lambda: pid() != old)

    yield SimpleNamespace(gateway=gateway, ca=tmp_path / "cert.pem", upgrade=upgrade, seen=seen, release=release)
    release.set()
    os.kill(pid(), signal.SIGKILL)


def test_http2_gets_goaway_and_its_streams_end(site):
    client = Client(site.gateway.url, site.ca)
    with client.socket:
        held = client.start("GET", "/api/held")
        until(lambda: site.seen)
        site.upgrade()
        # The client has not read the GOAWAY, so this request crosses it.
        crossing = client.start("GET", "/api/crossing")
        site.release.set()
        assert [client.reply(stream).body for stream in (held, crossing)] == [b"done", b"done"]
        client.until_closed()
    assert set(client.goaways) == {ErrorCodes.NO_ERROR}
    assert site.gateway.process.wait(TIMEOUT_SECONDS) == 0


def test_an_idle_tls_connection_gets_its_next_reply(site):
    context = ssl.create_default_context(cafile=site.ca)
    connection = HTTPSConnection(urlsplit(site.gateway.url).netloc, context=context, timeout=TIMEOUT_SECONDS)
    connection.connect()
    site.upgrade()
    # The first reply may leave before the old process has stopped accepting.
    while site.gateway.process.poll() is None:
        connection.request("GET", "/api")
        assert connection.getresponse().read() == b"done"
    connection.close()


@pytest.mark.parametrize("version", ["--http2", "--http1.1"])
def test_curl_loses_no_post_under_load(site, version):
    command = ["curl", "-sS", version, "--cacert", site.ca, "--parallel", "--parallel-max", "8", "-d", "x"]
    statuses, sent = Counter(), 0
    for _ in range(2):
        urls = f"{site.gateway.url}/api/[{sent + 1}-{sent + 400}]"
        with subprocess.Popen(
            [*command, "-w", "%{stderr}%{http_code}\n", "--no-progress-meter", urls],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as curl:
            until(lambda before=sent: len(site.seen) > before)
            site.upgrade()
            statuses.update(curl.stderr.read().splitlines())
        sent += 400
    assert statuses == {"200": sent}
    assert len(site.seen) == len(set(site.seen)) == sent
