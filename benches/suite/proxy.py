"""CPU for each request, beside nginx, nginx + XSLT, HAProxy and node-soap doing the same work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from .chart import Bar, write_chart
from .client import Call, json_call
from .lab import ROOT, Lab, Server
from .peers import CUSTOMER, PLAIN, REPLIES, Peers
from .table import Table
from .tokens import bearer

# More than Foregate's cache of tokens holds, so that making room in it is measured too.
NEW_TOKENS = 30_000
MOST_FOR_LOG = 1.1


@dataclass(frozen=True)
class Side:
    name: str
    call: Call
    reply: object
    # For a peer: the least that its CPU may be, as a multiple of Foregate's, and what is aimed at.
    must: float | None = None
    aim: float | None = None
    # Gives a new process for each trial.
    fresh: Callable[[], Server] | None = None

    def cpu(self) -> float:
        # Long enough to get through the new tokens.
        seconds = 3 if self.call.sends_each_once else 1
        if not self.fresh:
            return self.call.cpu_under_load(seconds)
        server = self.fresh()
        figure = replace(self.call, server=server).cpu_under_load(seconds)
        server.stop()
        return figure


def measure(lab: Lab) -> Iterator[Table]:
    peers = Peers(lab)
    works = _works(peers)
    plain = works[0][0]
    logged = Side("With the access log", replace(plain.call, server=peers.foregate(access_log=True)), PLAIN)
    sides = [logged, *(side for work in works for side in work)]
    for side in sides:
        side.call.expect(side.reply)
        # Fills the pools and caches.
        side.cpu()
    # Trials are many and short, since a shared host's speed changes within seconds.
    cpu = replace(lab, rounds=3 * lab.rounds).medians({id(side): side.cpu for side in sides})
    for side in sides:
        side.call.expect(side.reply)

    title = "CPU per request. The ratio is the peer's over Foregate's, so higher is better."
    table, bars = Table(title, "Work", "Foregate, µs", "Peer", "Peer, µs", "Ratio", "Must reach", "Aim"), []
    for work, *others in works:
        lead = (work.name, f"{cpu[id(work)] * 1e6:,.1f}")
        for peer in others:
            ratio = cpu[id(peer)] / cpu[id(work)]
            goals = [str(goal or "") for goal in (peer.must, peer.aim)]
            table.add(*lead, peer.name, f"{cpu[id(peer)] * 1e6:,.1f}", f"{ratio:.2f}", *goals)
            table.require(ratio >= (peer.must or 0), f"{work.name}: {ratio:.3f}× {peer.name}, not {peer.must}×")
            bars += [Bar(work.name, peer.name, ratio, peer.must)] if peer.must else []
            lead = ("", "")
    write_chart(ROOT / "target/speed.svg", bars)
    yield table

    ratio = cpu[id(logged)] / cpu[id(plain)]
    table = Table("What the access log costs, when it is written to a file.", "Work", "µs", "Ratio", "Target")
    table.add(plain.name, f"{cpu[id(plain)] * 1e6:,.1f}", "1.00", "")
    table.add(logged.name, f"{cpu[id(logged)] * 1e6:,.1f}", f"{ratio:.2f}", f"< {MOST_FOR_LOG}")
    table.require(ratio < MOST_FOR_LOG, f"the access log costs {ratio - 1:.1%}")
    yield table


def _works(peers: Peers) -> list[list[Side]]:
    """Each is Foregate's side, and then its peers'."""
    foregate, nginx, node, (haproxy, verifier) = peers.foregate(), peers.nginx(), peers.node_soap(), peers.haproxy()
    plain, cached = partial(Call, path="/open/plain.json"), partial(Call, path="/cached/plain.json")
    guarded = partial(Call, path="/guarded/plain.json", headers=bearer(peers.issuer.token()))
    for token in peers.issuer.bad_tokens():
        for server in (foregate, verifier):
            guarded(server, headers=bearer(token)).send(status=401)
    known = partial(guarded, tokens=peers.issuer.file_of(1000))
    new = partial(guarded, tokens=peers.issuer.file_of(NEW_TOKENS), sends_each_once=True)

    def soap(size: str, must: float, aim: float) -> list[Side]:
        reply = REPLIES[size]
        return [
            Side(
                f"SOAP call, {len(reply.soap) / 1000:.0f} KB reply",
                json_call(foregate, f"/{size}/GetOrders", CUSTOMER),
                reply.json,
            ),
            Side("nginx + XSLT", json_call(nginx, f"/xslt/{size}.xml", CUSTOMER), reply.json, must, aim),
            Side("node-soap", json_call(node, f"/{size}.xml", CUSTOMER), reply.json),
            Side("nginx, untranslated", json_call(nginx, f"/open/{size}.xml", CUSTOMER), reply.soap),
        ]

    return [
        [
            Side("Pass-through, 1 KB", plain(foregate), PLAIN),
            Side("nginx", plain(nginx), PLAIN, 0.75, 1.0),
            Side("HAProxy", plain(haproxy), PLAIN),
        ],
        [
            Side("With 1,000 RS256 tokens and a rate", known(foregate), PLAIN),
            Side("HAProxy `jwt_verify`", known(verifier), PLAIN, 1.8, 2.5),
        ],
        [
            Side("With every token new", new(foregate), PLAIN, fresh=peers.foregate),
            Side("HAProxy `jwt_verify`", new(verifier), PLAIN, 0.9, 1.2),
        ],
        [
            Side("Cached reply, 1 KB", cached(foregate), PLAIN),
            Side("nginx `proxy_cache`", cached(nginx), PLAIN, 1.0, 1.3),
            Side("The same, with `open_file_cache`", Call(nginx, "/tuned/plain.json"), PLAIN),
        ],
        soap("small", 1.7, 2.5),
        soap("large", 6.0, 15.0),
    ]
