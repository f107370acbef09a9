"""WebSocket messages for each CPU second, beside nginx's blind relay, and the memory of idle sockets."""

import base64
import hashlib
import json
import re
import resource
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from .lab import LOOPBACK, MEASURED_CORE, TIMEOUT_SECONDS, Broken, Lab, Server, on_load_core
from .peers import start_nginx
from .table import Table
from .tokens import Issuer

LEAST_RATIO = 0.5
IDLE_SOCKETS, MOST_MEGABYTES = 5000, 250
TOPIC = "/default/trades/orders"
# What the gateway adds to each message.
BASIC = "Basic " + base64.b64encode(b"gateway:a-password-of-some-length").decode()


@dataclass
class End:
    socket: socket.socket
    input: BinaryIO

    @classmethod
    def of(cls, connection: socket.socket) -> "End":
        connection.settimeout(TIMEOUT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(connection, connection.makefile("rb"))

    def read_head(self) -> bytes:
        return b"\n".join(iter(lambda: self.input.readline().strip(), b""))

    def read(self, length: int) -> bytes:
        if len(received := self.input.read(length)) != length:
            raise Broken(f"a socket closed after {received[-200:]!r}")
        return received

    def close(self) -> None:
        self.input.close()
        self.socket.close()


# It is given the client's end and the provider's, and says how many messages it sent.
Traffic = Callable[[End, End], int]


def measure(lab: Lab) -> Iterator[Table]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    provider = lab.cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    provider.settimeout(TIMEOUT_SECONDS)
    token, backend = Issuer(lab.folder).token(), provider.getsockname()[1]
    for policy in ("gateway", "events"):
        lab.configure(f"streams/{policy}.yaml", backend=backend)
    servers = [lab.foregate("streams"), start_nginx(lab, "sockets", MEASURED_CORE, backend=backend)]

    def trial(server: Server, traffic: Traffic) -> float:
        client, behind = _subscribe(server, provider, token)
        before = server.cpu_seconds()
        rate = traffic(client, behind) / (server.cpu_seconds() - before)
        client.close()
        behind.close()
        return rate

    rows = [_frame(_message(number, "DATA")) for number in range(1_000_000)]
    publications = [_frame(_message(number, "PUBLISH"), masked=True) for number in range(100_000)]
    works: dict[str, tuple[Traffic, float | None]] = {
        "To a subscriber, a write for each": (partial(_to_subscriber, rows[:100_000], 1), LEAST_RATIO),
        "To a subscriber, 1,000 to a write": (partial(_to_subscriber, rows, 1000), LEAST_RATIO),
        "Published and acknowledged in turn": (partial(_in_turn, publications[:10_000]), LEAST_RATIO),
        "Published, a write for each": (partial(_to_provider, publications, 1), LEAST_RATIO),
        "Published, 1,000 to a write": (partial(_to_provider, publications, 1000), None),
    }
    with on_load_core():
        rates = lab.medians(
            {(name, server): partial(trial, server, works[name][0]) for name in works for server in servers}
        )
    table = Table("Messages for each CPU second.", "Messages", "Foregate", "nginx", "Ratio", "Target")
    for name, (_, least) in works.items():
        ours, theirs = (rates[name, server] for server in servers)
        table.add(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", f"≥ {least}" if least else "")
        table.require(ours / theirs >= (least or 0), f"{name}: {ours / theirs:.3f}× nginx, not {least}×")
    yield table

    table = Table("Peak memory.", "Work", "MB", "Target")
    for work, megabytes, most in [
        (f"{IDLE_SOCKETS:,} idle subscribers", _idle(lab.foregate("streams"), provider, token), MOST_MEGABYTES),
        ("What a subscriber that reads nothing adds", _stalled(lab.foregate("streams"), provider, token, rows), 5),
    ]:
        table.add(work, f"{megabytes:.1f}", f"< {most}")
        table.require(megabytes < most, f"{work}: {megabytes:.1f} MB, not under {most}")
    yield table


def _message(number: int, kind: str) -> bytes:
    row = {"id": 10_000_000 + number, "symbol": "TEA-001", "price": 100.25, "quantity": 3, "side": "BUY"}
    event = {"count": 1, "time": "2026-03-01T10:00:00.120", "opCode": "UPSERT", "value": [row]}
    message = {"messageType": kind, "topic": TOPIC, "event": event}
    return json.dumps(message, separators=(",", ":")).encode()


def _frame(payload: bytes, masked: bool = False) -> bytes:
    """A mask of zeros costs the gateway as much as any."""
    length = [len(payload)] if len(payload) < 126 else [126, *len(payload).to_bytes(2)]
    return bytes([0x81, length[0] | 0x80 * masked, *length[1:]]) + bytes(4 * masked) + payload


def _unmasked(frame: bytes) -> bytes:
    start = 4 if frame[1] & 127 == 126 else 2
    mask, payload = frame[start : start + 4], frame[start + 4 :]
    return (int.from_bytes(payload) ^ int.from_bytes((mask * len(payload))[: len(payload)])).to_bytes(len(payload))


def _subscribe(server: Server, provider: socket.socket, token: str) -> tuple[End, End]:
    client = End.of(socket.create_connection((LOOPBACK, server.port)))
    head = [
        "GET /events HTTP/1.1",
        "Host: localhost",
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
    ]
    head += [f"Sec-WebSocket-Key: {'A' * 22}==", f"Authorization: Bearer {token}"]
    client.socket.sendall("\r\n".join([*head, "", ""]).encode())
    subscribe = _frame(json.dumps({"messageType": "SUBSCRIBE", "topic": TOPIC}).encode(), masked=True)

    def send_first_message() -> None:
        if b" 101 " not in (reply := client.read_head()):
            raise Broken(f"{server.name} answered {reply!r}")
        client.socket.sendall(subscribe)

    # Foregate calls the provider once it has a message to relay, and nginx at once.
    is_lazy = server.name == "Foregate"
    if is_lazy:
        send_first_message()
    behind = End.of(provider.accept()[0])
    key = re.findall(rb"(?i)sec-websocket-key: (\S+)", behind.read_head())[0]
    accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
    behind.socket.sendall(
        b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n" % accept
    )
    if not is_lazy:
        send_first_message()
    length = behind.read(2)[1] & 127
    behind.read(4 + (int.from_bytes(behind.read(2)) if length == 126 else length))
    return client, behind


def _transfer(frames: list[bytes], batch: int, sender: End, receiver: End, length: int) -> bytes:
    writes = [b"".join(frames[start : start + batch]) for start in range(0, len(frames), batch)]
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(receiver.read, length)
        for write in writes:
            sender.socket.sendall(write)
        return received.result()


def _to_subscriber(frames: list[bytes], batch: int, client: End, behind: End) -> int:
    expected = b"".join(frames)
    if _transfer(frames, batch, behind, client, len(expected)) != expected:
        raise Broken("a subscriber did not get every message, in order")
    return len(frames)


def _to_provider(frames: list[bytes], batch: int, client: End, behind: End) -> int:
    client.socket.sendall(frames[0])
    size = 8 + int.from_bytes(behind.read(4)[2:])
    behind.read(size - 4)
    received = _transfer(frames, batch, client, behind, size * len(frames))
    for index, frame in enumerate(frames):
        if _unmasked(received[index * size : (index + 1) * size]) not in (frame[8:], _as_relayed(frame)):
            raise Broken(f"the provider did not get message {index} as it was sent")
    return len(frames)


def _in_turn(frames: list[bytes], client: End, behind: End) -> int:
    acknowledgement = _frame(b'{"published":1}')
    for frame in frames:
        client.socket.sendall(frame)
        relayed = behind.read(4)
        relayed += behind.read(4 + int.from_bytes(relayed[2:]))
        behind.socket.sendall(acknowledgement)
        if (
            _unmasked(relayed) not in (frame[8:], _as_relayed(frame))
            or client.read(len(acknowledgement)) != acknowledgement
        ):
            raise Broken("a message or its acknowledgement changed")
    return 2 * len(frames)


def _as_relayed(frame: bytes) -> bytes:
    return frame[8:-1] + b',"authorization":"%s"}' % BASIC.encode()


def _idle(server: Server, provider: socket.socket, token: str) -> float:
    pairs = [_subscribe(server, provider, token) for _ in range(IDLE_SOCKETS)]
    row = _frame(_message(0, "DATA"))
    for client, behind in pairs:
        behind.socket.sendall(row)
        if client.read(len(row)) != row:
            raise Broken("an idle subscriber did not get its message")
    megabytes = server.peak_megabytes()
    server.stop()
    for pair in pairs:
        for end in pair:
            end.close()
    return megabytes


def _stalled(server: Server, provider: socket.socket, token: str, rows: list[bytes]) -> float:
    client, behind = _subscribe(server, provider, token)
    before = server.peak_megabytes()
    behind.socket.settimeout(3)
    try:
        behind.socket.sendall(b"".join(rows))
    except TimeoutError:
        return server.peak_megabytes() - before
    finally:
        client.close()
        behind.close()
    raise Broken("the gateway took every message for a subscriber that read none")
