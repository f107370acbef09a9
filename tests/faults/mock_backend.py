"""An HTTP and SOAP backend that answers each call as its order says."""

import asyncio
import contextlib
import socket
import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Self

import h11

from orders import Order, text

ENVELOPE = (
    b'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><echoResponse><text>',
    b"</text></echoResponse></s:Body></s:Envelope>",
)
OBJECT = (b'{"text": "', b'"}')


class Line:
    """The way back for one call."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, order: Order, is_soap: bool) -> None:
        self._reader, self._writer = reader, writer
        self._type = "text/xml" if is_soap else "application/json"
        start, end = ENVELOPE if is_soap else OBJECT
        self._parts = (b"%b%d:" % (start, order.number), text(order.size), end)

    @cached_property
    def body(self) -> bytes:
        """What a sound backend would send."""
        return b"".join(self._parts)

    async def answer(self) -> None:
        """Copies no large body, which would hold up the callers that share this thread."""
        await self.send(self.head(f"Content-Length: {sum(map(len, self._parts))}"))
        for part in self._parts:
            await self.send(part)

    def head(self, *headers: str) -> bytes:
        return "\r\n".join(["HTTP/1.1 200 OK", f"Content-Type: {self._type}", *headers, "", ""]).encode()

    def sized(self, body: bytes, *headers: str) -> bytes:
        return self.head(f"Content-Length: {len(body)}", *headers) + body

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
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._serving:
            task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, h11.RemoteProtocolError):
            is_reused = False
            while not writer.is_closing() and (request := await _read_request(reader)):
                order = Order.find(request)
                self.calls[order] += 1
                line = Line(reader, writer, order or Order(), request.startswith(b"/soap"))
                if order and order.fault in self._faults and self.calls[order] == 1:
                    self.faults_on_reused_connections += is_reused
                    await self._faults[order.fault](line)
                else:
                    await line.answer()
                is_reused = True


async def _read_request(reader: asyncio.StreamReader) -> bytes | None:
    """A whole request's target, and the start of its body."""
    parser, start = h11.Connection(h11.SERVER), b""
    while True:
        match event := parser.next_event():
            case h11.NEED_DATA:
                parser.receive_data(await reader.read(1 << 18))
            case h11.Request():
                start = event.target
            case h11.Data() if len(start) < 4096:
                start += event.data[:4096]
            case h11.EndOfMessage():
                return start
            case h11.ConnectionClosed():
                return None
