"""Each runtime's script, against its stand-in and, unchanged, against its `-face` recipe over a SOAP service."""

import base64
from contextlib import ExitStack
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest

import contracts
from account import Account
from binary import BINARY
from recipes import SECRETS, copy_recipe
from runtimes.actian import Actian
from runtimes.legacy import Legacy
from runtimes.server import PASSWORD, USERNAME
from runtimes.stambia import Stambia
from runtimes.tables import Tables
from runtimes.xmart import RESOURCE, XMart

DELIVERIES = "/rest/StambiaDeliveryService/2"


@pytest.fixture
def before(serve, tmp_path):
    """`before(stand_in, recipe)` serves a recipe in front of a stand-in."""
    with ExitStack() as running:

        def start(stand_in, recipe, **changes):
            backend = running.enter_context(stand_in())
            copy_recipe(recipe, tmp_path, backend.url, **changes)
            (tmp_path / "gateway.yaml").write_text("accounts: accounts/users.yaml")
            account, url = Account(BINARY, tmp_path), serve(tmp_path, env=SECRETS).url
            return SimpleNamespace(backend=backend, url=url, account=account, token=account.token(url))

        yield start


def test_xmart_itself():
    with XMart() as xmart:
        form = {"grant_type": "client_credentials", "client_id": USERNAME, "client_secret": PASSWORD}
        replies = [
            httpx.post(f"{xmart.url}/t/oauth2/token", data=form | {"resource": it}) for it in [RESOURCE, "odata"]
        ]
        contracts.xmart(xmart.url, *(reply.json()["access_token"] for reply in replies))
        assert list(xmart.batches.values())[-1].file == contracts.SHEET


def test_xmarts_contract_over_soap(before, tmp_path):
    compat = before(Legacy, "xmart-face")
    contracts.xmart(compat.url, compat.token, Account(BINARY, tmp_path, "reader", "odata").token(compat.url))
    _, load = compat.backend.calls[-1]
    assert (load["table"], base64.b64decode(load["file"]), "variable" in load) == ("CASES", contracts.SHEET, False)


def test_actian_itself():
    with Actian() as actian:
        contracts.actian(actian.url, USERNAME, PASSWORD, lambda: None)


def test_actians_contract_over_soap(before):
    compat = before(Legacy, "actian-face", wait="3s")
    late = contracts.actian(
        compat.url, compat.account.name, compat.account.password, lambda: compat.backend.release("slow")
    )
    compat.backend.release("endless")
    told = [late.headers[name] for name in ["Connection", "Retry-After", "Location"]]
    assert told == ["close", "1", f"/v2/api/jobs/{late.json()['id']}"]


def test_stambia_itself():
    with Stambia() as stambia:
        contracts.stambia_by_rest(stambia.url + DELIVERIES, "unused", lambda: len(stambia.runs))
        contracts.stambia_by_soap(stambia.url, "unused")


def test_stambias_contract_over_soap(before):
    compat = before(Legacy, "stambia-face")
    contracts.stambia_by_rest(compat.url + DELIVERIES, compat.token, lambda: len(compat.backend.calls))


def test_stambias_soap_contract_over_soap(before):
    compat = before(Legacy, "stambia-soap-face")
    contracts.stambia_by_soap(compat.url, compat.token)


def test_stambias_front_keeps_the_output_of_an_asynchronous_call(before):
    front = before(Stambia, "stambia-front")
    contracts.stambia_by_rest(f"{front.url}/stambia", front.token, lambda: len(front.backend.runs))
    with contracts.client_of(front.url, front.token) as client:
        job = client.post("/stambia/reverse", content=b"abc", headers={"X-asynchronous": "true"})
        assert client.get(f"{job.headers['Location']}/output", headers={"Prefer": "wait=15"}).text == "cba"


def test_stambias_own_wsdl_becomes_typed_rest(serve):
    with Stambia() as stambia:
        endpoint = f"{stambia.url}/wsi/DeliverableService"
        url = serve("--wsdl", f"{endpoint}?WSDL", "--backend", endpoint).url
        reply = httpx.post(f"{url}/api/quote", json={"product": "tea", "quantity": 3, "pLogLevel": 400})
        assert reply.json(parse_float=Decimal) == {"pSessionId": "session-1", "total": Decimal("12.30")}


def test_infolinks_objects_outlast_sessions_that_end_halfway(before):
    source = before(Tables, "infolink-source")
    with contracts.client_of(f"{source.url}/tables/crm", source.token) as client:
        assert [column["name"] for column in client.get("/people/schema").json()] == ["key", "name"]
        assert client.get("/people").json() == list(source.backend.rows.values())
        assert len(source.backend.sessions) == 2

        added = client.post("/people", json={"name": "new"})
        row = f"/people/{added.json()['key']}"
        assert (added.status_code, client.put(row, json={"name": "newer"}).json()["name"]) == (201, "newer")
        assert [client.delete(row).status_code for _ in range(2)] == [204, 422]
        assert client.get("/nobody").json()["detail"] == "No table crm.nobody"
