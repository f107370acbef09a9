"""CPU for each request, beside nginx, nginx + XSLT and HAProxy doing the same work."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from . import messages
from .client import Call, json_call
from .lab import LOAD_CORE, MEASURED_CORE, Lab, Server
from .table import Table
from .tokens import Issuer, bearer

SECONDS = 2
PLAIN = json.dumps({"text": "x" * 988}).encode()
ORDERS = {"small": messages.orders(3), "large": messages.orders(400)}


@dataclass(frozen=True)
class Peer:
    name: str
    call: Call
    reply: object
    # The least that its CPU may be, as a multiple of Foregate's.
    target: float | None = None


@dataclass(frozen=True)
class Work:
    name: str
    call: Call
    reply: object
    peers: list[Peer]


def measure(lab: Lab) -> Iterator[Table]:
    works = _works(lab)
    sides: list[Work | Peer] = [side for work in works for side in (work, *work.peers)]
    for side in sides:
        side.call.expect(side.reply)
        # Fills the pools and caches.
        side.call.cpu_under_load(1)
    cpu = lab.medians({str(side.call): partial(side.call.cpu_under_load, SECONDS) for side in sides})
    for side in sides:
        side.call.expect(side.reply)

    title = "CPU per request. The ratio is the peer's over Foregate's, so higher is better."
    table = Table(title, "Work", "Foregate, µs", "Peer", "Peer, µs", "Ratio", "Target")
    for work in works:
        ours = cpu[str(work.call)]
        lead = (work.name, f"{ours * 1e6:,.1f}")
        for peer in work.peers:
            theirs = cpu[str(peer.call)]
            ratio = theirs / ours
            table.add(
                *lead, peer.name, f"{theirs * 1e6:,.1f}", f"{ratio:.2f}", f"≥ {peer.target}" if peer.target else ""
            )
            table.require(ratio >= (peer.target or 0), f"{work.name}: {ratio:.3f}× {peer.name}, not {peer.target}×")
            lead = ("", "")
    yield table


def _works(lab: Lab) -> list[Work]:
    issuer = Issuer(lab.folder)
    foregate, nginx, haproxy, verifier = _servers(lab)

    def guarded(server: Server) -> Call:
        for token in issuer.bad_tokens():
            Call(server, "/guarded/plain.json", headers=bearer(token)).send(status=401)
        return Call(server, "/guarded/plain.json", headers=bearer(issuer.token()))

    def soap(size: str, target: float) -> Work:
        reply, request = ORDERS[size], {"customer": 42}
        return Work(
            f"SOAP reply of {len(reply.json['order'])} orders, {len(reply.soap) / 1000:.1f} KB",
            json_call(foregate, f"/{size}/GetOrders", request),
            reply.json,
            [
                Peer("nginx + XSLT", json_call(nginx, f"/xslt/{size}.xml", request), reply.json, target),
                Peer("nginx, untranslated", json_call(nginx, f"/open/{size}.xml", request), reply.soap),
            ],
        )

    plain = partial(Call, path="/open/plain.json")
    return [
        Work(
            "Pass-through, 1 KB",
            plain(foregate),
            PLAIN,
            [Peer("nginx", plain(nginx), PLAIN, 0.65), Peer("HAProxy", plain(haproxy), PLAIN)],
        ),
        Work(
            "The same, with an RS256 token",
            guarded(foregate),
            PLAIN,
            [Peer("HAProxy `jwt_verify`", guarded(verifier), PLAIN)],
        ),
        soap("small", 1.3),
        soap("large", 3),
    ]


def _servers(lab: Lab) -> tuple[Server, Server, Server, Server]:
    (lab.folder / "plain.json").write_bytes(PLAIN)
    for size, message in ORDERS.items():
        (lab.folder / f"{size}.xml").write_bytes(message.soap)
    lab.configure("proxy/common.conf")
    backend = start_nginx(lab, "backend", LOAD_CORE).port
    for policy in ("gateway", "open", "guarded", "small", "large"):
        lab.configure(f"proxy/policies/{policy}.yaml", backend=backend)

    port, guarded_port = lab.free_port(), lab.free_port()
    config = lab.configure("proxy/haproxy.cfg", port=port, guarded_port=guarded_port, backend=backend)
    haproxy = lab.start("HAProxy", guarded_port, "haproxy", "-db", "-f", config)
    nginx = start_nginx(lab, "nginx", MEASURED_CORE, backend=backend)
    return lab.foregate("proxy/policies"), nginx, replace(haproxy, port=port), haproxy


def start_nginx(lab: Lab, name: str, core: int, **values: object) -> Server:
    port = lab.free_port()
    config = lab.configure(f"proxy/{name}.conf", port=port, **values)
    one_process = f"daemon off; master_process off; pid {lab.folder}/{name}.pid;"
    return lab.start(name, port, "nginx", "-e", "stderr", "-c", config, "-g", one_process, core=core)
