"""The demo, as a new user meets it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal
from urllib.parse import urlsplit

import httpx
import pytest

from backend import POLICIES
from binary import BINARY, ROOT, run
from recipes import RECIPES, SECRETS
from waiting import TIMEOUT_SECONDS

DEMO = [sys.executable, ROOT / "examples/demo.py", BINARY]


@pytest.fixture
def started():
    """The demo's process, and what it printed up to its last curl line."""
    command = [*DEMO, "--free-ports"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as demo:
        try:
            printed = ""
            while "$JOB/output" not in printed:
                line = demo.stdout.readline()
                assert line, f"the demo ended:\n{printed}"
                printed += line
            yield demo, printed
        finally:
            with suppress(ProcessLookupError):
                os.killpg(demo.pid, signal.SIGKILL)


@pytest.fixture
def client(demo):
    with httpx.Client(
        base_url=demo.url, headers={"Authorization": f"Bearer {demo.token()}"}, timeout=TIMEOUT_SECONDS
    ) as client:
        yield client


def test_the_printed_curl_line_and_docs_url_work(started):
    _, printed = started
    reply = subprocess.check_output(re.search(r"^curl .*", printed, re.MULTILINE)[0], shell=True, text=True)
    assert json.loads(reply, parse_float=str) == {
        "id": 9007199254740993,
        "status": "open",
        "placed": "2026-03-01T10:00:00Z",
        "customer": "Café Zoë",
        "line": [{"sku": "TEA-001", "quantity": 3, "price": "4.50"}],
        "payment": {"invoice": {"due": "2026-03-31", "paid": False}},
        "total": "13.50",
    }
    assert "swagger-ui" in httpx.get(re.search(r"Docs: +(\S+)", printed)[1], timeout=TIMEOUT_SECONDS).text


def test_the_printed_line_follows_a_stream(started):
    line = re.search(r"^curl -N .*", started[1], re.MULTILINE)[0]
    assert '"value": [{"id": 1, "symbol": "TEA", "price": 4.5}]}\n\n' in subprocess.check_output(
        line, shell=True, text=True
    )


def test_the_printed_lines_show_a_slow_call_turning_into_a_job(started):
    _, printed = started
    done = subprocess.run(printed[printed.index("JOB=") :], shell=True, capture_output=True, text=True, check=True)
    assert '"operation":"closeBooks"' in done.stderr
    assert done.stdout == '{"orders":2,"takings":56.90}'


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["ctrl-c", "sigterm"]
)
def test_a_signal_stops_everything_cleanly(started, send, number):
    demo, printed = started
    send(demo.pid, number)
    rest, _ = demo.communicate(timeout=TIMEOUT_SECONDS)
    assert (demo.returncode, "Traceback" in rest) == (0, False), rest
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(re.search(r"Docs: +(\S+)", printed)[1]).port))


def test_a_busy_port_is_named():
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # If this fails, the port is busy already.
        with suppress(OSError):
            holder.bind(("127.0.0.1", 8080))
            holder.listen()
        done = subprocess.run(DEMO, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 1
    assert done.stderr == "Port 8080 is busy. Stop what uses it, or run: make demo PORTS=free\n"


def test_the_policies_check_with_nothing_running():
    assert run("check", POLICIES).endswith("no mistakes\n")


def test_the_committed_specs_are_current():
    files = [file for folder in [POLICIES, RECIPES] for file in folder.glob("*.yaml") if file.stem != "gateway"]
    current = {file.stem: run("openapi", file.parent, "--api", file.stem, env=SECRETS) for file in files}
    committed = {file.stem: file.read_text() for file in (ROOT / "openapi").glob("*.json")}
    assert committed == current, "run `make openapi`"


def test_an_order_is_placed_listed_and_cancelled(client):
    line = {"sku": "TEA-001", "quantity": 3, "price": 0.1}
    placed = client.post("/orders", json={"payment": {"voucher": "007"}, "line": [line], "customer": "a & b <c>"})
    order = placed.json(parse_float=Decimal)
    assert (order["customer"], order["payment"], order["total"]) == ("a & b <c>", {"voucher": "007"}, Decimal("0.3"))
    assert client.get("/orders?status=cancelled").json() == {"order": []}
    assert client.post(f"/orders/{order['id']}/cancel").json()["status"] == "cancelled"
    assert [found["id"] for found in client.get("/orders?status=cancelled").json()["order"]] == [order["id"]]


def test_faults_get_the_statuses_of_the_policy(client):
    missing, closed = client.get("/orders/1"), client.post("/orders/9007199254740994/cancel")
    assert (missing.status_code, missing.json()["fault"]["detail"]) == (404, {"id": 1})
    assert (closed.status_code, closed.json()["fault"]["detail"]) == (409, {"status": "shipped"})


def test_tokens_and_scopes_guard_the_orders(demo, client):
    assert client.get("/orders", headers={"Authorization": ""}).status_code == 401
    reader = {"Authorization": f"Bearer {demo.token('orders.read')}"}
    assert client.get("/orders", headers=reader).status_code == 200
    assert client.post("/orders/9007199254740993/cancel", headers=reader).status_code == 403


def test_the_stock_passes_through(client):
    assert client.get("/stock/POT-007").json() == {"sku": "POT-007", "in_stock": 4}
    assert [item["sku"] for item in client.get("/stock").json()] == ["TEA-001", "POT-007"]
