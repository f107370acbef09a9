"""HTTP/1.1 and HTTP/2 callers with one interface. They can stall and break the rules; h11 and h2 judge the replies."""

import asyncio
import contextlib
import json
import socket
import zlib
from collections.abc import Coroutine
from dataclasses import dataclass, field

import h11
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

from orders import Operation, Order

Headers = list[tuple[str, str]]
# RFC 9113, 4.1, 6.8 and 6.9.1.
FRAME_HEADER, GOAWAY, MAX_WINDOW = 9, 7, 2**31 - 1


@dataclass
class Reply:
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = False
    reset: str | None = None

    def verdict(self, order: Order | None = None) -> str:
        """What the caller would make of it, in a few words."""
        if self.status is None:
            return self.reset or "closed"
        if not self.is_whole:
            return "cut off"
        if self.headers.get("content-type") == "application/problem+json":
            problem = json.loads(self.body)
            return " ".join(filter(None, [str(self.status), problem["code"], problem.get("outcome")]))
        if self.status != 200 or order is None:
            return str(self.status)
        try:
            body = zlib.decompress(self.body, 31) if self.headers.get("content-encoding") == "gzip" else self.body
            return "right" if json.loads(body)["text"] == order.result() else "wrong"
        except zlib.error:
            return "broken gzip"
        except ValueError:
            return "broken JSON"


class Caller:
    """A connection, with one call at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str) -> None:
        self._reader, self._writer, self.token = reader, writer, token
        self.reply = Reply()
        self.is_closed = False

    def start(self, method: str, path: str, headers: Headers, has_body: bool) -> None:
        """A body with no `content-length` goes in chunks."""
        raise NotImplementedError

    async def send(self, piece: bytes, is_last: bool = False) -> None:
        """Sends a piece of the body. Something must be reading the reply meanwhile."""
        raise NotImplementedError

    async def read_some(self) -> None:
        raise NotImplementedError

    async def sip(self, size: int) -> None:
        """Takes only so many bytes of the reply."""
        raise NotImplementedError

    @property
    def has_ended(self) -> bool:
        return self.is_closed or self.reply.is_whole or self.reply.reset is not None

    def write(self, data: bytes) -> None:
        if data and not self._writer.is_closing():
            self._writer.write(data)

    def shrink_buffer(self) -> None:
        """Shrinks the receive buffer, or the kernel may take megabytes for a caller that reads nothing."""
        self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)

    def close(self) -> None:
        self._writer.transport.abort()

    async def read_head(self) -> None:
        while self.reply.status is None and not self.has_ended:
            await self.read_some()

    async def read_reply(self) -> Reply:
        while not self.has_ended:
            await self.read_some()
        return self.reply

    async def request(self, method: str, path: str, headers: Headers | None = None, body: bytes = b"") -> Reply:
        length = [("content-length", str(len(body)))] if body else []
        self.start(method, path, (headers or []) + length, bool(body))
        return await self.while_sending(self.send(body, is_last=True)) if body else await self.read_reply()

    async def call(self, operation: Operation, order: Order, padding: int = 0) -> Reply:
        if operation.method == "GET":
            return await self.request("GET", operation.path + str(order))
        return await self.request("POST", operation.path, body=order.request(padding))

    async def while_sending(self, sending: Coroutine) -> Reply:
        """The reply, which may come before all is sent."""
        task = asyncio.create_task(sending)
        try:
            return await self.read_reply()
        finally:
            task.cancel()

    def _with_usual(self, headers: Headers) -> Headers:
        usual = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        if not self.token:
            del usual["authorization"]
        return [*((name, value) for name, value in usual.items() if name not in dict(headers)), *headers]

    async def _receive(self, size: int = 1 << 18) -> bytes:
        with contextlib.suppress(OSError):
            return await self._reader.read(size)
        return b""

    async def _drain(self) -> None:
        with contextlib.suppress(OSError):
            await self._writer.drain()
        await asyncio.sleep(0)


class Http1(Caller):
    name, alpn = "HTTP/1.1", "http/1.1"

    def expect_reply(self) -> None:
        """For a request that is written by hand."""
        self.reply, self._parser = Reply(), h11.Connection(h11.CLIENT)
        self._parser.send(h11.Request(method="GET", target="/", headers=[("host", "localhost")]))

    def start(self, method: str, path: str, headers: Headers, has_body: bool) -> None:
        self.expect_reply()
        self._is_chunked = has_body and "content-length" not in dict(headers)
        headers = self._with_usual(headers) + [("transfer-encoding", "chunked")] * self._is_chunked
        lines = [f"{method} {path} HTTP/1.1", "host: localhost", *(f"{name}: {value}" for name, value in headers)]
        self.write("\r\n".join([*lines, "", ""]).encode())

    async def send(self, piece: bytes, is_last: bool = False) -> None:
        self.write(b"%x\r\n%b\r\n" % (len(piece), piece) + b"0\r\n\r\n" * is_last if self._is_chunked else piece)
        await self._drain()

    async def read_some(self) -> None:
        await self.sip(1 << 18)

    async def sip(self, size: int) -> None:
        data = await self._receive(size)
        self.is_closed = not data
        self._parser.receive_data(data)
        with contextlib.suppress(*[h11.RemoteProtocolError] * self.is_closed):
            while not self.reply.is_whole and (event := self._parser.next_event()) is not h11.NEED_DATA:
                match event:
                    case h11.Response():
                        self.reply.status = event.status_code
                        self.reply.headers = {name.decode(): value.decode() for name, value in event.headers}
                    case h11.Data():
                        self.reply.body += event.data
                    case h11.EndOfMessage():
                        self.reply.is_whole = True
                    case h11.ConnectionClosed():
                        return


class Http2(Caller):
    name, alpn = "HTTP/2", "h2"

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str) -> None:
        super().__init__(reader, writer, token)
        self._h2 = H2Connection(H2Configuration(header_encoding="latin-1", validate_outbound_headers=False))
        self._h2.initiate_connection()
        self._stream, self._received, self._unread = 0, asyncio.Event(), bytearray()
        self._flush()

    def open_windows(self) -> None:
        """From now on only the socket holds a reply back."""
        self._h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: MAX_WINDOW // 2})
        self._h2.increment_flow_control_window(MAX_WINDOW // 2)

    def start(self, method: str, path: str, headers: Headers, has_body: bool) -> None:
        self.reply, self._stream = Reply(), self._h2.get_next_available_stream_id()
        pseudo = [(":method", method), (":scheme", "https"), (":authority", "gateway"), (":path", path)]
        self._h2.send_headers(self._stream, pseudo + self._with_usual(headers), end_stream=not has_body)
        self._flush()

    async def send(self, piece: bytes, is_last: bool = False) -> None:
        rest = memoryview(piece)
        while rest and not self.has_ended:
            if size := min(self._h2.local_flow_control_window(self._stream), self._h2.max_outbound_frame_size):
                self._h2.send_data(self._stream, bytes(rest[:size]), end_stream=is_last and size >= len(rest))
                self._flush()
                rest = rest[size:]
                await self._drain()
            else:
                self._received.clear()
                await self._received.wait()

    async def sip(self, size: int) -> None:
        # h2 refuses once the stream or the connection has ended.
        with contextlib.suppress(ProtocolError, KeyError):
            self._h2.increment_flow_control_window(size)
            self._h2.increment_flow_control_window(size, self._stream)
        self._flush()

    async def read_some(self) -> None:
        data = await self._receive()
        self.is_closed = not data
        self._unread += data
        while len(self._unread) >= (size := FRAME_HEADER + int.from_bytes(self._unread[:3])):
            frame = bytes(self._unread[:size])
            del self._unread[:size]
            # h2 would take any GOAWAY for the end, though streams may finish after it.
            for event in self._h2.receive_data(frame) if frame[3] != GOAWAY else []:
                if getattr(event, "stream_id", None) == self._stream:
                    self._note(event)
        self._flush()
        self._received.set()

    def _note(self, event: events.Event) -> None:
        match event:
            case events.ResponseReceived():
                self.reply.headers = dict(event.headers)
                self.reply.status = int(self.reply.headers[":status"])
            case events.DataReceived():
                self.reply.body += event.data
                self._h2.acknowledge_received_data(event.flow_controlled_length, self._stream)
            case events.StreamEnded():
                self.reply.is_whole = True
            case events.StreamReset():
                self.reply.reset = ErrorCodes(event.error_code).name

    def _flush(self) -> None:
        self.write(self._h2.data_to_send())


PROTOCOLS = (Http1, Http2)
