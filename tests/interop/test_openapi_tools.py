"""The demo's documents in other people's OpenAPI tools."""

import importlib
import json
import subprocess
import sys

import httpx
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from waiting import TIMEOUT_SECONDS


def fetch(url):
    return httpx.get(url, timeout=TIMEOUT_SECONDS).raise_for_status().json()


@pytest.mark.parametrize(
    "path", ["/openapi.json", "/openapi/orders.json", "/openapi/stock.json", "/openapi/events.json"]
)
def test_the_document_is_valid(demo, path):
    OpenAPIV31SpecValidator(fetch(demo.url + path)).validate()


@pytest.fixture
def generated(demo, tmp_path, monkeypatch):
    """openapi-python-client's package for the orders: its models, and `call(operation, ...)`."""
    (tmp_path / "orders.json").write_text(json.dumps(fetch(f"{demo.url}/openapi/orders.json")))
    # A name of its own, since Python keeps what it has imported.
    (tmp_path / "config.yaml").write_text(f"post_hooks: []\npackage_name_override: {tmp_path.name}")
    generate = "generate --path orders.json --config config.yaml --meta none --fail-on-warning"
    subprocess.run([sys.executable, "-m", "openapi_python_client", *generate.split()], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    client = importlib.import_module(tmp_path.name).AuthenticatedClient(demo.url, demo.token())

    def call(operation, *args, **kwargs):
        return importlib.import_module(f"{tmp_path.name}.api.orders.{operation}").sync(*args, client=client, **kwargs)

    return importlib.import_module(f"{tmp_path.name}.models"), call


def test_a_generated_client_gets_typed_results(generated):
    models, call = generated
    order = call("get_order", 9007199254740993)
    assert isinstance(order, models.Order)
    assert (order.id, order.status, order.total) == (9007199254740993, "open", 13.5)
    assert order.line == [models.Line(sku="TEA-001", quantity=3, price=4.5)]
    assert order.payment.invoice == models.Invoice(due="2026-03-31", paid=False)

    line = models.LineInput(sku="POT-007", quantity=2, price=29.9)
    request = models.PlaceOrder(customer="Zoë", line=[line], payment=models.PaymentInput(voucher="007"))
    placed = call("place_order", body=request)
    assert (placed.id, placed.payment.voucher, placed.total) == (9007199254740995, "007", 59.8)


def test_typed_faults_reach_a_generated_client(generated):
    models, call = generated
    problem = call("get_order", 1)
    assert (problem.status, problem.code, problem.fault.name) == (404, "soap_fault", "OrderNotFound")
    assert problem.fault.detail == models.OrderNotFound(id=1)
