"""Swagger UI in Chromium. Each test also fails on a console error, or a request to another site."""

import json
import shutil
from xml.sax.saxutils import escape

import pytest

from backend import POLICIES

# As the demo prints it.
ORDERS = "/docs?urls.primaryName=orders"


@pytest.mark.parametrize("prefix", ["", "Bearer ", " bearer  "])
def test_a_token_opens_an_order_whose_id_is_not_rounded(ui, demo, prefix):
    ui.visit(demo.url, ORDERS)
    ui.authorize(prefix + demo.token())
    operation = ui.open("getOrder")
    status, body = ui.call(operation, id="9007199254740993")
    assert status == "200"
    assert '"id": 9007199254740993,' in body
    assert '"total": 13.50' in body
    assert operation.locator(".request-url pre").inner_text() == f"{demo.url}/orders/9007199254740993"


def test_authorize_logs_in_through_the_built_in_issuer(ui, demo):
    ui.visit(demo.url, ORDERS)
    ui.log_in(demo.account)
    assert ui.call(ui.open("listOrders"))[0] == "200"


def test_without_a_token_the_page_shows_the_problem(ui, demo):
    ui.visit(demo.url, "/docs/?urls.primaryName=orders")
    status, body = ui.call(ui.open("listOrders"))
    assert (status, json.loads(body)["code"]) == ("401", "unauthenticated")
    assert "401" in ui.complaints.pop()


def test_an_example_works_as_it_stands(ui, demo):
    ui.visit(demo.url, ORDERS)
    ui.authorize(demo.token())
    status, body = ui.call(ui.open("placeOrder"))
    assert (status, json.loads(body)["status"]) == ("200", "open")


def test_a_number_in_a_request_body_is_not_rounded(ui, backend, serve):
    url = f"http://127.0.0.1:{backend.server_port}/OrderService"
    ui.visit(serve("--wsdl", POLICIES / "wsdl/orders.wsdl", "--backend", url).url)
    operation = ui.open("getOrder")
    status, body = ui.call(operation, body='{"id": 9007199254740993}')
    assert (status, json.loads(body)["id"]) == ("200", 9007199254740993)
    assert "9007199254740993" in operation.locator(".curl").inner_text()


def test_the_menu_leads_to_another_api(ui, demo):
    ui.visit(demo.url)
    ui.choose("orders")
    ui.open("getOrder")
    ui.choose("stock")
    ui.authorize(demo.token())
    status, body = ui.call(ui.open("getStock"), sku="TEA-001")
    assert (status, json.loads(body)) == ("200", {"sku": "TEA-001", "in_stock": 120})


def test_the_page_links_to_the_whole_document(ui, demo):
    ui.visit(demo.url, ORDERS)
    link = ui.page.get_by_role("link", name="OpenAPI document")
    assert link.evaluate("link => link.href") == f"{demo.url}/openapi/orders.json"


def test_the_list_of_schemas_has_references_replaced(ui, demo):
    ui.visit(demo.url, ORDERS)
    ui.page.get_by_role("button", name="Schemas").click()
    order = ui.page.locator(".models article").filter(has=ui.page.get_by_text("Order", exact=True)).first
    order.get_by_role("button", name="Expand all").first.click()
    order.get_by_text("The product's code").wait_for()
    assert "$ref" not in order.inner_text()


def test_a_long_list_is_folded_searched_and_linked_into(ui, backend, serve, tmp_path):
    operations = {f"step{n:03}": {"route": f"GET /{n}", "to": "GET /warehouse/items"} for n in reversed(range(120))}
    url = f"http://127.0.0.1:{backend.server_port}"
    (tmp_path / "api.yaml").write_text(json.dumps({"auth": "none", "backend": {"url": url}, "operations": operations}))
    ui.visit(serve(tmp_path).url)
    groups = ui.page.locator(".opblock-tag").all_inner_texts()
    assert groups == ["step000 to step039", "step040 to step079", "step080 to step119"]
    assert ui.page.locator(".opblock").count() == 0

    ui.page.get_by_placeholder("Search 120 operations").fill("STEP07")
    operation = ui.open("step077")
    assert ui.page.locator(".opblock").count() == 10
    ui.page.reload()
    assert ui.call(operation)[0] == "200"


def test_hostile_documentation_stays_text(ui, serve, host, tmp_path):
    elsewhere = host(lambda _, start_response: (start_response("204 No Content", []), [])[1])
    markup = f'<script>alert(1)</script><img src="{elsewhere}" onerror="alert(2)"><form><input name="bait"></form>'
    hostile = escape(f"{markup} ![image]({elsewhere}) [link](javascript:alert(3))")
    folder = shutil.copytree(POLICIES / "wsdl", tmp_path / "wsdl")
    for file in folder.iterdir():
        text = file.read_text().replace("<documentation>", f"<documentation>{hostile}")
        file.write_text(text.replace("<xs:documentation>", f"<xs:documentation>{hostile}"))

    ui.visit(serve("--wsdl", folder / "orders.wsdl", "--backend", elsewhere).url)
    operation = ui.open("getOrder")
    operation.get_by_role("tab", name="Schema").first.click()
    operation.get_by_role("button", name="Expand all").first.click()
    for place in (".info .description", ".opblock-description", ".json-schema-2020-12-keyword--description"):
        assert markup in ui.page.locator(place).first.inner_text(), place
    assert ui.page.locator("#swagger-ui").locator("script, img, [name=bait], [href^=javascript]").count() == 0
