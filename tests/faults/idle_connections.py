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
# With fewer, the gateway lowers its cap: it keeps descriptors for backends, files and waiting connections.
OPEN_FILES = 16_500
# The default cap stands. The timeouts are long, or they would free the connections.
LIMITS = {"header_timeout": "10m", "keep_alive": "10m"}


def _http2_request() -> bytes:
    connection = H2Connection()
    connection.initiate_connection()
    head = [(":method", "GET"), (":scheme", "https"), (":authority", "gateway"), (":path", "/nowhere")]
    connection.send_headers(1, head, end_stream=True)
    return connection.data_to_send()


class IdleGroup(NamedTuple):
    name: str
    protocol: type[Caller]
    # What each sends before it falls silent.
    opening: bytes
    is_answered: bool = False


GROUPS = [
    IdleGroup("idle after a request", Http1, b"GET /nowhere HTTP/1.1\r\nhost: gateway\r\n\r\n", is_answered=True),
    IdleGroup("with unfinished headers", Http1, b"GET /nowhere HTTP/1.1\r\nhost: gate"),
    IdleGroup("idle after a request", Http2, _http2_request(), is_answered=True),
    IdleGroup("with an unfinished TLS handshake", Http2, b"\x16\x03\x01"),
]


def run() -> dict[str, str]:
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < OPEN_FILES:
        raise RuntimeError(f"this part needs a limit of {OPEN_FILES:,} open files: see `ulimit -Hn`")
    report = Report()
    for group in GROUPS:
        asyncio.run(_try(group, report))
    return report.close()


async def _try(group: IdleGroup, report: Report) -> None:
    name = f"{group.protocol.name}: {CONNECTIONS + SURPLUS:,} {group.name}"
    async with Mock() as mock, Lab(report, orders.apis(mock.url, {}, {}), LIMITS, group.protocol is Http2, CAP) as lab:
        baseline, memory = lab.descriptors(), lab.memory()
        with contextlib.ExitStack() as sockets:
            async with Healthy(lab, group.protocol, report, name) as healthy:
                await asyncio.to_thread(_gather, lab, group, sockets.enter_context)
                await asyncio.sleep(3)
                held, descriptors = await lab.metric("foregate_connections"), lab.descriptors()
                each = (lab.memory() - memory) / held
        report.require(CONNECTIONS - 10 <= held <= CONNECTIONS, f"{name}: {held:.0f} were held")
        report.require(descriptors < baseline + CONNECTIONS + 30, f"{name}: {descriptors} descriptors were open")

        async def is_back_to_baseline() -> bool:
            return lab.descriptors() <= baseline + 8

        report.require(await within(20, is_back_to_baseline), f"{name}: descriptors were left open")
        report.figures[name] = (
            f"{held:,.0f} held, at {each / 1024:.0f}KiB each; peak RSS {lab.peak_memory() // MIB}MiB; "
            f"{healthy.served} of {healthy.calls} healthy calls served"
        )


def _gather(lab: Lab, group: IdleGroup, keep: Callable[[socket.socket], socket.socket]) -> None:
    tls = lab.tls(group.protocol) if group.is_answered else None
    for _ in range(CONNECTIONS + SURPLUS):
        member = keep(socket.create_connection((LOOPBACK, lab.port), timeout=20))
        member.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # One that is turned away shows in the count of those that are held.
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
            if tls:
                member = keep(tls.wrap_socket(member, server_hostname=LOOPBACK))
            member.sendall(group.opening)
            received = b""
            while group.is_answered and b'"code"' not in received and (more := member.recv(4096)):
                received += more
