"""The server's side of a WebSocket (RFC 6455), as far as the demo needs it, so that it installs nothing."""

import base64
import hashlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import cycle

TEXT, CLOSE, PING, PONG = 1, 8, 9, 10


class WebSocket:
    """Making one accepts the handler's request. The gateway sends each message as one frame."""

    def __init__(self, handler: BaseHTTPRequestHandler) -> None:
        self._input, self._output, self._writing = handler.rfile, handler.wfile, threading.Lock()
        key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        handler.send_response(101)
        handler.send_header("Upgrade", "websocket")
        handler.send_header("Connection", "Upgrade")
        handler.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        handler.end_headers()
        handler.close_connection = True

    def messages(self) -> Iterator[bytes]:
        with suppress(ConnectionError):
            while len(head := self._input.read(2)) == 2:
                opcode, length = head[0] & 15, head[1] & 127
                if length >= 126:
                    length = int.from_bytes(self._input.read(2 if length == 126 else 8))
                mask = self._input.read(4)
                payload = bytes(byte ^ key for byte, key in zip(self._input.read(length), cycle(mask)))
                if opcode == TEXT:
                    yield payload
                elif opcode == PING:
                    self.send(payload, PONG)
                elif opcode == CLOSE:
                    self.send(payload, CLOSE)
                    return

    def send(self, payload: bytes, opcode: int = TEXT) -> None:
        """What is sent to a client that has left is dropped."""
        size = len(payload)
        length = (
            bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2) if size < 65536 else b"\x7f" + size.to_bytes(8)
        )
        with self._writing, suppress(OSError, ValueError):
            self._output.write(bytes([0x80 | opcode]) + length + payload)
