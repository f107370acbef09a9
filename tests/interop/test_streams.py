"""Streams with other people's clients and servers: Python's websockets, Chromium, and the AsyncAPI schema."""

import json
import ssl
import subprocess
import threading
from contextlib import suppress

import httpx
import jsonschema
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve as serve_sockets

from account import Account
from binary import BINARY, ROOT, run
from recipes import SECRETS, copy_recipe
from runtimes.esp import AUTHORIZATION
from waiting import TIMEOUT_SECONDS

ORDERS = "/default/trades/orders"
ROW = {"id": 7, "symbol": "Zoë", "price": 0.5}
EVENT = {"count": "1", "time": "2026-03-01T10:00:00.120", "opCode": "INSERT", "value": [ROW]}
LONG_FORM = "http://localhost:9091/espws/restservice/workspaces/default/projects/trades/streams/orders"
# Each message, and the frames that it brings.
CONVERSATION = [
    (
        {"messageType": "SUBSCRIBE", "topic": LONG_FORM, "subscribeOptions": {"base": "false"}},
        [{"topic": ORDERS, "subscribed": True}],
    ),
    (
        {"messageType": "PUBLISH", "topic": ORDERS, "event": EVENT},
        [{"topic": ORDERS, "opCode": "INSERT", "value": [ROW]}, {"topic": ORDERS, "published": 1}],
    ),
    ({"messageType": "UNSUBSCRIBE", "topic": ORDERS}, [{"topic": ORDERS, "subscribed": False}]),
    ({"messageType": "PUBLISH", "topic": ORDERS, "event": EVENT}, [{"topic": ORDERS, "published": 1}]),
    (
        {"messageType": "SUBSCRIBE", "topic": "/default/trades", "sql": "SELECT symbol FROM orders WHERE id = 7"},
        [
            {"topic": "/default/trades", "subscribed": True},
            {"topic": "/default/trades", "opCode": "INSERT", "value": [{"symbol": "Zoë"}]},
        ],
    ),
]
IN_A_PAGE = """async ([url, protocols, conversation]) => {
  const socket = new WebSocket(url, protocols), heard = [];
  const next = (event) => new Promise((resolve, reject) => { socket.onerror = reject; socket[event] = resolve; });
  await next("onopen");
  for (const [message, frames] of conversation) {
    socket.send(JSON.stringify(message));
    for (const _ of frames) heard.push(JSON.parse((await next("onmessage")).data));
  }
  socket.close(1000);
  const { code, wasClean } = await next("onclose");
  return { heard, code, wasClean };
}"""


def ws(url):
    return url.replace("http", "ws", 1)


def converse(url, authorization=None, **options):
    with connect(ws(url), proxy=None, **options) as socket:
        for message, frames in CONVERSATION:
            socket.send(json.dumps(message | {"authorization": authorization}))
            assert [json.loads(socket.recv(TIMEOUT_SECONDS)) for _ in frames] == frames
    assert socket.close_code == 1000


def test_websockets_subscribes_publishes_and_unsubscribes(demo):
    converse(f"{demo.url}/events", additional_headers={"Authorization": f"Bearer {demo.token()}"})


def test_an_existing_client_needs_only_another_host_and_password(backend, serve, tmp_path):
    provider = f"http://127.0.0.1:{backend.server_port}"
    converse(provider, AUTHORIZATION)

    copy_recipe("esp-front", tmp_path, ws(provider))
    (tmp_path / "gateway.yaml").write_text("accounts: accounts/users.yaml")
    account = Account(BINARY, tmp_path)
    basic = next(httpx.BasicAuth(account.name, account.password).auth_flow(httpx.Request("GET", provider)))
    converse(serve(tmp_path, env=SECRETS).url, basic.headers["Authorization"])


@pytest.mark.parametrize("way", ["subprotocol", "message"])
def test_chromium_subscribes_publishes_and_unsubscribes(demo, browser, way):
    token, conversation = demo.token(), list(CONVERSATION)
    if way == "message":
        conversation[0] = (conversation[0][0] | {"authorization": f"Bearer {token}"}, conversation[0][1])
    with browser.new_page() as page:
        page.goto(f"{demo.url}/docs/menu.json")
        protocols = ["bearer", token] if way == "subprotocol" else []
        outcome = page.evaluate(IN_A_PAGE, [ws(f"{demo.url}/events"), protocols, conversation])
    assert outcome == {
        "heard": [frame for _, frames in CONVERSATION for frame in frames],
        "code": 1000,
        "wasClean": True,
    }


def test_chromiums_event_source_gets_what_is_posted(backend, browser, serve, tmp_path):
    policy = (backend.policies(tmp_path) / "events.yaml").read_text().split("stream:")[0]
    policy = policy.replace("{ issuer: local, audience: shop }", "none")
    (tmp_path / "events.yaml").write_text(
        f"{policy}stream: {{ allow: [{{ topics: {ORDERS}, actions: [subscribe, publish] }}] }}"
    )
    url = serve(tmp_path).url
    script = """async ([url, event]) => {
      const source = new EventSource(url);
      const next = () => new Promise((resolve) => { source.onmessage = ({ data }) => resolve(JSON.parse(data)); });
      await next();
      const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ event }) };
      return Promise.all([next(), fetch(url, post).then((reply) => reply.json())]);
    }"""
    with browser.new_page() as page:
        page.goto(f"{url}/docs/menu.json")
        event, receipt = page.evaluate(script, [f"{url}/events{ORDERS}", EVENT])
    assert (event["value"], receipt) == ([ROW], {"reply": {"topic": ORDERS, "published": 1}})


def test_tls_on_both_sides_with_fragments_and_events_over_http2(serve, tmp_path):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(["openssl", *make.split(), *extensions], cwd=tmp_path, check=True, capture_output=True)
    own, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=tmp_path / "cert.pem")
    own.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")

    def echo_in_halves(socket):
        with suppress(ConnectionClosed):
            for message in socket:
                socket.send([message[:5], message[5:]])

    with serve_sockets(echo_in_halves, "127.0.0.1", 0, ssl=own) as backend:
        threading.Thread(target=backend.serve_forever, daemon=True).start()
        api = f"auth: none\nbackend: {{ url: 'wss://127.0.0.1:{backend.socket.getsockname()[1]}', ca: cert.pem }}\n"
        (tmp_path / "gateway.yaml").write_text("tls: { cert: cert.pem, key: key.pem }")
        (tmp_path / "chat.yaml").write_text(api)
        (tmp_path / "topics.yaml").write_text(api + "stream: { allow: [{ topics: /a/b/c, actions: subscribe }] }")
        url = serve(tmp_path).url
        with connect(ws(f"{url}/chat"), ssl=trusting, proxy=None) as socket:
            socket.send(["é" * 100_000, "!"])
            assert socket.recv(TIMEOUT_SECONDS) == "é" * 100_000 + "!"
        with httpx.Client(http2=True, verify=trusting) as client, client.stream("GET", f"{url}/topics/a/b/c") as reply:
            event = json.loads(next(reply.iter_lines()).removeprefix("data: "))
            assert (reply.http_version, event["topic"]) == ("HTTP/2", "/a/b/c")


def test_the_asyncapi_documents_are_valid_and_true(demo):
    specification = json.loads((ROOT / "target/node/node_modules/@asyncapi/specs/schemas/3.0.0.json").read_text())
    document, of_jobs = (httpx.get(f"{demo.url}/asyncapi/{name}.json").json() for name in ["events", "jobs"])
    for each in [document, of_jobs]:
        jsonschema.validate(each, specification)
    assert json.loads(run("openapi", ROOT / "policies", "--api", "events", "--asyncapi")) == document

    def check(operation, message):
        payloads = [
            {"$ref": f"{link['$ref']}/payload"}
            for link in document["operations"][operation]["messages"]
            if "providerFrame" not in link["$ref"]
        ]
        jsonschema.Draft7Validator(document | {"anyOf": payloads}).validate(message)

    for message, _ in CONVERSATION:
        check("receiveRequests", message)
    headers, seen = {"Authorization": f"Bearer {demo.token()}"}, []
    with connect(ws(f"{demo.url}/events"), additional_headers=headers, proxy=None) as socket:
        httpx.post(f"{demo.url}/orders/closeBooks", headers=headers | {"Prefer": "respond-async"})
        socket.send("{")
        socket.send(json.dumps({"messageType": "SUBSCRIBE", "topic": "/jobs", "subscribeOptions": {"base": True}}))
        while "BASE_END" not in seen:
            frame = json.loads(socket.recv(TIMEOUT_SECONDS))
            check("sendFrames", frame)
            seen.append(frame["messageType"])
    assert seen == ["ERROR", "SUBSCRIBED", "BASE", "DATA", "BASE_END"]
