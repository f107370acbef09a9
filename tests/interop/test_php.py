"""PHP's SoapServer, behind the gateway in both versions of SOAP."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from backend import POLICIES
from waiting import TIMEOUT_SECONDS


@pytest.fixture(params=["soap", "soap12"])
def binding(request):
    return request.param


@pytest.fixture
def orders(binding, serve, tmp_path):
    wsdl = shutil.copytree(POLICIES / "wsdl", tmp_path / "wsdl") / "orders.wsdl"
    with behind_gateway("orders.php", wsdl, binding, serve) as client:
        yield client


@pytest.fixture
def habits(binding, serve, tmp_path):
    wsdl = Path(shutil.copy(Path(__file__).with_name("habits.wsdl"), tmp_path))
    with behind_gateway("habits.php", wsdl, binding, serve) as client:
        yield client


@contextmanager
def behind_gateway(script, wsdl, binding, serve):
    wsdl.write_text(wsdl.read_text().replace("/wsdl/soap/", f"/wsdl/{binding}/"))
    command = ["php", "-q", "-S", "127.0.0.1:0", Path(__file__).with_name(script)]
    with subprocess.Popen(command, env=os.environ | {"WSDL": str(wsdl)}, stderr=subprocess.PIPE, text=True) as php:
        try:
            url = re.search(r"http://[\d.:]+", php.stderr.readline())[0]
            gateway = serve("--wsdl", wsdl, "--backend", url)
            with httpx.Client(base_url=f"{gateway.url}/api", timeout=TIMEOUT_SECONDS) as client:
                yield client
        finally:
            php.kill()


def test_values_arrive_and_come_back_exactly(orders, binding):
    line = {"sku": "TEA-001", "quantity": 3, "price": "0.10"}
    request = {"payment": {"invoice": {"paid": False, "due": "2024-02-29"}}, "line": [line], "customer": "Zoë & <sons>"}
    order = orders.post("/placeOrder", json=request).raise_for_status().json(parse_float=str)
    seen = json.loads(order.pop("customer"))
    assert seen["request"] == request
    assert (
        seen["content_type"]
        == {
            "soap": "text/xml; charset=utf-8",
            "soap12": 'application/soap+xml; charset=utf-8; action="urn:example:orders:placeOrder"',
        }[binding]
    )
    assert order == {
        "id": 9007199254740993,
        "status": "open",
        "placed": "2024-03-01T10:00:00",
        "line": [line],
        "payment": request["payment"],
        "total": "12345678901234567890.10",
    }


def test_a_declared_fault_has_its_name_and_a_typed_detail(orders, binding):
    reply = orders.post("/getOrder", json={"id": 9007199254740993})
    assert reply.status_code == 422, reply.text
    assert reply.json()["fault"] == {
        "code": {"soap": "Client", "soap12": "Sender"}[binding],
        "message": "no such order",
        "name": "OrderNotFound",
        "detail": {"id": 9007199254740993},
    }


def test_an_undeclared_fault_is_a_bad_gateway(orders, binding):
    reply = orders.post("/cancelOrder", json={"id": 1})
    code = {"soap": "Server", "soap12": "Receiver"}[binding]
    assert (reply.status_code, reply.json()["fault"]) == (502, {"code": code, "message": "the books are closed"})


def test_an_object_that_is_used_twice_is_copied_and_a_null_item_keeps_its_place(habits):
    ann = {"name": "Ann"}
    assert habits.post("/get", json={}).json() == {"billTo": ann, "shipTo": ann, "v": [1, None, 3], "guest": [ann, ann]}
