"""What the pages of other sites can make Chromium do to an API with `auth: none`. Every site is on loopback."""

import json
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

# Each way in which a page can send a request with no preflight. It ends when the request has.
WAYS = {
    "fetch": "url => fetch(url, { method: 'POST', mode: 'no-cors', body: '{}' }).catch(() => {}).then(() => {})",
    "image": "url => new Promise(done => Object.assign(new Image(), { onload: done, onerror: done, src: url }))",
    "socket": "url => new Promise(done => { new WebSocket(url.replace('http', 'ws')).onclose = done })",
    "form": """url => new Promise(done => {
        const add = (tag, keys) => document.body.appendChild(Object.assign(document.createElement(tag), keys));
        add("iframe", { name: "reply" }).onload = done;
        add("form", { method: "POST", action: url, target: "reply" }).submit();
    })""",
}
STATUS = "url => fetch(url, { method: 'POST', body: '{}' }).then(reply => reply.status)"


@pytest.fixture(scope="module")
def browser():
    """It finds the names under `.test` on loopback, as it would after DNS rebinding."""
    chromium = shutil.which("chromium")
    assert chromium, "there is no chromium on PATH; `make test` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP *.test 127.0.0.1"])


@pytest.fixture
def world(browser, host, serve, tmp_path):
    """A gateway whose API names one site in `cors`, the requests that reach its backend, and a tab."""
    calls = []

    def page(_, start_response):
        start_response("200 OK", [("Content-Type", "text/html")])
        return [b"<title>Site</title><body></body>"]

    def backend(environ, start_response):
        calls.append(environ["PATH_INFO"])
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        return page(environ, start_response)

    named = host(page).replace("127.0.0.1", "app.test")
    policy = {"auth": "none", "backend": {"url": host(backend)}, "cors": {"origins": [named]}}
    (tmp_path / "api.yaml").write_text(json.dumps(policy))
    (tmp_path / "gateway.yaml").write_text("hosts: [gateway.test]")
    with browser.new_context() as context:
        yield SimpleNamespace(
            url=serve(tmp_path).url, calls=calls, named=named, other=host(page), tab=context.new_page()
        )


@pytest.mark.parametrize("name", ["other.test", "127.0.0.1"])
def test_another_sites_page_cannot_reach_the_backend(world, name):
    world.tab.goto(world.other.replace("127.0.0.1", name))
    for way, script in WAYS.items():
        world.tab.evaluate(script, f"{world.url}/api/{way}")
    with world.tab.expect_navigation() as link:
        world.tab.evaluate("url => { location = url }", f"{world.url}/api/link")
    assert (link.value.status, world.calls) == (403, [])


def test_a_named_sites_page_can_in_every_way(world):
    world.tab.goto(world.named)
    for way, script in WAYS.items():
        world.tab.evaluate(script, f"{world.url}/api/{way}")
    assert world.calls == [f"/{way}" for way in WAYS]


@pytest.mark.parametrize(("name", "status"), [("other.test", 403), ("gateway.test", 200), ("localhost", 200)])
def test_a_page_of_the_gateways_own_origin_needs_one_of_its_names(world, name, status):
    assert world.tab.goto(f"{world.url.replace('127.0.0.1', name)}/docs").status == status
    assert world.tab.evaluate(STATUS, "/api/own") == status
    assert world.calls == (["/own"] if status == 200 else [])
