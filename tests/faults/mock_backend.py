"""An HTTP and SOAP backend that answers each call as its order says."""

import asyncio
import contextlib
import socket
import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from http import HTTPStatus
from typing import NamedTuple, Self

import h11

from orders import Order, text

ENVELOPE = (
    b'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><echoResponse><text>',
    b"</text></echoResponse></s:Body></s:Envelope>",
)
OBJECT = (b'{"text": "', b'"}')


class Request(NamedTuple):
    target: str
    headers: dict[str, str]
    body: bytearray

    @property
    def order(self) -> Order | None:
        return Order.find(self.target.encode() + self.body[:4096])

    @property
    def is_soap(self) -> bool:
        return self.target.startswith("/soap")


class Line:
    """Writes the reply to one call."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: Request) -> None:
        self._reader, self._writer = reader, writer
        self._order, self._is_soap = request.order or Order(), request.is_soap

    @cached_property
    def _parts(self) -> tuple[bytes, ...]:
        start, end = ENVELOPE if self._is_soap else OBJECT
        return b"%b%d:" % (start, self._order.number), text(self._order.size), end

    @cached_property
    def body(self) -> bytes:
        """What a sound backend would send."""
        return b"".join(self._parts)

    async def answer(self) -> None:
        """Copies no large body, which would hold up the callers that share this thread."""
        await self.send(self.head(f"Content-Length: {sum(map(len, self._parts))}", "Keep-Alive: timeout=60"))
        for part in self._parts:
            await self.send(part)

    def head(self, *headers: str, status: int = 200) -> bytes:
        start = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
        media_type = "text/xml" if self._is_soap else "application/json"
        return "\r\n".join([start, f"Content-Type: {media_type}", *headers, "", ""]).encode()

    def sized(self, body: bytes, *headers: str, status: int = 200) -> bytes:
        return self.head(f"Content-Length: {len(body)}", *headers, status=status) + body

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), 1 << 18):
            self._writer.write(data[start : start + (1 << 18)])
            await self._writer.drain()
            await asyncio.sleep(0)

    async def hang(self) -> None:
        await self._reader.read()

    async def close(self) -> None:
        self._writer.close()

    async def reset(self) -> None:
        # What was sent before must have been read, or the reset could overtake it.
        await asyncio.sleep(0.2)
        linger = struct.pack("ii", 1, 0)
        self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self._writer.transport.abort()

    async def stay(self) -> None:
        """Waits for the next call."""


class Mock:
    """An order's fault is acted out once. If the order comes again, it gets a sound reply."""

    def __init__(self, faults: Mapping[str, Callable[[Line], Awaitable[None]]] | None = None) -> None:
        self._faults = faults or {}
        self._serving: set[asyncio.Task] = set()
        # Requests that came whole, by their order. One that has none counts under None.
        self.calls: Counter[Order | None] = Counter()
        self.faults_on_reused_connections = 0

    async def __aenter__(self) -> Self:
        # Bound and never listening, so that no one else is given the port while it is closed.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._reserved.getsockname()[1]}"
        await self.open_port()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close_port()
        self._reserved.close()

    async def open_port(self) -> None:
        self._server = await asyncio.start_server(self._accept, *self._reserved.getsockname(), backlog=1024)

    def close_port(self) -> None:
        """Cuts the calls in flight too."""
        self._server.close()
        for task in self._serving:
            task.cancel()

    async def answer(self, request: Request, line: Line, is_reused: bool) -> None:
        order = request.order
        self.calls[order] += 1
        if order and order.fault in self._faults and self.calls[order] == 1:
            self.faults_on_reused_connections += is_reused
            await self._faults[order.fault](line)
        else:
            await line.answer()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, h11.RemoteProtocolError):
            is_reused = False
            while not writer.is_closing() and (request := await _read_request(reader)):
                await self.answer(request, Line(reader, writer, request), is_reused)
                is_reused = True


async def _read_request(reader: asyncio.StreamReader) -> Request | None:
    """`None` unless it came whole."""
    parser = h11.Connection(h11.SERVER)
    while True:
        match event := parser.next_event():
            case h11.NEED_DATA:
                parser.receive_data(await reader.read(1 << 18))
            case h11.Request():
                headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
                request = Request(event.target.decode(), headers, bytearray())
            case h11.Data():
                request.body.extend(event.data)
            case h11.EndOfMessage():
                return request
            case h11.ConnectionClosed():
                return None
