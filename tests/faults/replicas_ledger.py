"""A backend that writes down every call that starts work, and the plain HTTP that reaches the replicas."""

import asyncio
import contextlib
import random
import re
import time
from collections import Counter
from dataclasses import dataclass

from replicas_rig import LOOPBACK

LARGE_ONE_IN = 200


def payload(name: str) -> bytes:
    """A job's input and its output. Some are too large for one row."""
    is_large = int(name.rpartition("-")[2]) % LARGE_ONE_IN == 0
    return f"{name};".encode() * (50_000 if is_large else 1)


class Ledger:
    def __init__(self) -> None:
        # Counted when the head arrives, since a backend may act before it has read the body.
        self.calls: Counter[str] = Counter()
        self.garbled: list[str] = []
        self._batch_ends: dict[str, float] = {}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError),
            contextlib.closing(writer),
        ):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                _, action, name = head.split(" ")[1].split("/")
                if head.startswith("POST"):
                    self.calls[name] += 1
                    length = re.search(r"content-length: (\d+)", head, re.IGNORECASE)[1]
                    if await reader.readexactly(int(length)) != payload(name):
                        self.garbled.append(name)
                    await asyncio.sleep(random.uniform(0, 0.1))
                body = self._answer(action, name)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
                await writer.drain()

    def _answer(self, action: str, name: str) -> bytes:
        if action == "polled":
            self._batch_ends[name] = time.monotonic() + random.uniform(0, 2)
            return name.encode()
        if action == "status":
            return b"done" if time.monotonic() > self._batch_ends[name] else b"busy"
        return payload(name)


@dataclass
class Reply:
    status: int
    body: bytes


async def exchange(port: int, call: str, seconds: float, headers: str = "", body: bytes = b"") -> Reply | None:
    """`None` if no whole reply came, in which case the caller cannot know what was done."""
    with contextlib.suppress(OSError, asyncio.IncompleteReadError):
        async with asyncio.timeout(seconds):
            reader, writer = await asyncio.open_connection(LOOPBACK, port)
            with contextlib.closing(writer):
                head = f"{call} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
                writer.write(head.encode() + body)
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"content-length: (\d+)", head, re.IGNORECASE)[1]
                return Reply(int(head.split(" ")[1]), await reader.readexactly(int(length)))
    return None
