"""As many idle connections as the default cap allows, and more. A healthy caller must still get in."""

import asyncio
import contextlib
import resource
import socket
import ssl
from collections.abc import Callable
from typing import NamedTuple

from h2.connection import H2Connection

import orders
from clients import Caller, Http1, Http2
from healthy import Healthy
from lab import LOOPBACK, MIB, Lab, within
from mock_backend import Mock
from report import Report

CAP = 1024 * MIB
CONNECTIONS = 10_000
SURPLUS = 500
# With fewer, the gateway lowers its cap: it keeps descriptors for backends, files and newcomers.
OPEN_FILES = 16_500
# The default cap stands. The timeouts are put off, or they would make the room.
LIMITS = {"header_timeout": "10m", "keep_alive": "10m"}


def _http2_request() -> bytes:
    connection = H2Connection()
    connection.initiate_connection()
    head = [(":method", "GET"), (":scheme", "https"), (":authority", "gateway"), (":path", "/nowhere")]
    connection.send_headers(1, head, end_stream=True)
    return connection.data_to_send()


class Crowd(NamedTuple):
    name: str
    protocol: type[Caller]
    # What each sends before it falls silent.
    opening: bytes
    is_answered: bool = False


CROWDS = [
    Crowd("idle after a request", Http1, b"GET /nowhere HTTP/1.1\r\nhost: gateway\r\n\r\n", is_answered=True),
    Crowd("with unfinished headers", Http1, b"GET /nowhere HTTP/1.1\r\nhost: gate"),
    Crowd("idle after a request", Http2, _http2_request(), is_answered=True),
    Crowd("with an unfinished TLS handshake", Http2, b"\x16\x03\x01"),
]


def run() -> dict[str, str]:
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < OPEN_FILES:
        raise RuntimeError(f"this part needs a limit of {OPEN_FILES:,} open files: see `ulimit -Hn`")
    report = Report()
    for crowd in CROWDS:
        asyncio.run(_try(crowd, report))
    return report.close()


async def _try(crowd: Crowd, report: Report) -> None:
    name = f"{crowd.protocol.name}: {CONNECTIONS + SURPLUS:,} {crowd.name}"
    async with Mock() as mock, Lab(report, orders.apis(mock.url, {}, {}), LIMITS, crowd.protocol is Http2, CAP) as lab:
        at_rest, memory = lab.descriptors(), lab.memory()
        with contextlib.ExitStack() as sockets:
            async with Healthy(lab, crowd.protocol, report, name) as healthy:
                await asyncio.to_thread(_gather, lab, crowd, sockets.enter_context)
                await asyncio.sleep(3)
                held, descriptors = await lab.metric("foregate_connections"), lab.descriptors()
                each = (lab.memory() - memory) / held
        report.require(CONNECTIONS - 10 <= held <= CONNECTIONS, f"{name}: {held:.0f} were held")
        report.require(descriptors < at_rest + CONNECTIONS + 30, f"{name}: {descriptors} descriptors were open")

        async def is_at_rest() -> bool:
            return lab.descriptors() <= at_rest + 8

        report.require(await within(20, is_at_rest), f"{name}: descriptors were left open")
        report.figures[name] = (
            f"{held:,.0f} held, at {each / 1024:.0f}KiB each; peak RSS {lab.peak_memory() // MIB}MiB; "
            f"{healthy.served} of {healthy.calls} healthy calls served"
        )


def _gather(lab: Lab, crowd: Crowd, keep: Callable[[socket.socket], socket.socket]) -> None:
    tls = lab.tls(crowd.protocol) if crowd.is_answered else None
    for _ in range(CONNECTIONS + SURPLUS):
        member = keep(socket.create_connection((LOOPBACK, lab.port), timeout=20))
        member.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # One that is turned away shows in the count of those that are held.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            if tls:
                member = keep(tls.wrap_socket(member, server_hostname=LOOPBACK))
            member.sendall(crowd.opening)
            heard = b""
            while crowd.is_answered and b'"code"' not in heard and (more := member.recv(4096)):
                heard += more
