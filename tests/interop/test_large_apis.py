"""Swagger UI on the largest public contracts. `pytest -s` shows how long each step took."""

import json
import re
import time
from contextlib import contextmanager
from functools import cache

import httpx
import pytest

from waiting import TIMEOUT_SECONDS

WSDLS = ["vmware-vim25/vimService.wsdl", "netsuite/netsuite.wsdl", "e-conomic/economic.wsdl", "workday/workday.wsdl"]


def weights(document):
    """For each operation, how many bytes of the document it reaches."""

    @cache
    def component(reference):
        kind, name = reference.split("/")
        return size_and_references(document["components"][kind][name])

    def size_and_references(value):
        text = json.dumps(value)
        return len(text), set(re.findall(r'"#/components/([^"]+)"', text))

    def reach(operation):
        total, pending = size_and_references(operation)
        seen = set(pending)
        while pending:
            size, references = component(pending.pop())
            total += size
            pending |= references - seen
            seen |= references
        return total

    return {path["post"]["operationId"]: reach(path["post"]) for path in document["paths"].values()}


@contextmanager
def timed(page, step):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    start = time.monotonic()
    yield
    metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
    print(f"{step}: {time.monotonic() - start:.1f} s, with {metrics['TaskDuration']:.1f} s of the page's CPU")
    devtools.detach()


@pytest.mark.parametrize("wsdl", WSDLS, ids=lambda wsdl: wsdl.split("/")[0])
def test_the_heaviest_operation_is_found_opened_and_called(corpus, ui, serve, host, wsdl):
    def unavailable(environ, start_response):
        calls.append(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        start_response("503 Service Unavailable", [])
        return []

    calls = []
    gateway = serve("--wsdl", corpus / wsdl, "--backend", host(unavailable))
    weight = weights(httpx.get(f"{gateway.url}/openapi/api.json", timeout=TIMEOUT_SECONDS).json())
    heaviest = max(weight, key=weight.get)

    print(f"\n{wsdl}: the heaviest of {len(weight)} operations is {heaviest}")
    with timed(ui.page, "list"):
        ui.visit(gateway.url)
    if len(weight) > 50:
        with timed(ui.page, "unfold a group"):
            ui.page.locator(".opblock-tag").last.click()
            ui.page.locator(".opblock").first.wait_for()
        ui.page.locator(".opblock-tag").last.click()
        with timed(ui.page, "search"):
            ui.page.get_by_placeholder(f"Search {len(weight)} operations").fill(heaviest.lower())
            ui.operation(heaviest).wait_for()
    with timed(ui.page, "open"):
        operation = ui.open(heaviest)
    with timed(ui.page, "show the schema"):
        operation.locator(".responses-wrapper").get_by_role("tab", name="Schema").first.click()
        operation.locator(".json-schema-2020-12").first.wait_for()
    with timed(ui.page, "try it out"):
        status, body = ui.call(operation)
    assert (status, len(calls)) == ("502", 1), body
    assert "502" in ui.complaints.pop()
