"""The ways in which a backend can go wrong, each with what a caller must then see."""

import asyncio
import gzip
import random
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from lab import MIB
from mock_backend import Line
from orders import CACHED, CACHED_JOB, GET, JOB, MAPPED, PASS, Operation

# `timeout`, for calls and for jobs, in seconds.
TIMEOUT = 2
RESPONSE_BODY = 2 * MIB

NOISE = random.Random(0).randbytes(2000)
CHUNKED, GZIP = "Transfer-Encoding: chunked", "Content-Encoding: gzip"

Act = Callable[[Line], Awaitable[None]]


def half(data: bytes) -> bytes:
    return data[: len(data) // 2]


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def sends(reply: Callable[[Line], bytes], then: Act) -> Act:
    async def act(line: Line) -> None:
        await line.send(reply(line))
        await then(line)

    return act


def trickles(at_once: Callable[[Line], int]) -> Act:
    """The next 15 bytes take half as long again as `timeout`."""

    async def act(line: Line) -> None:
        reply, start = line.sized(line.body), at_once(line)
        await line.send(reply[:start])
        for position in range(start, start + 15):
            await asyncio.sleep(TIMEOUT / 10)
            await line.send(reply[position : position + 1])
        await line.send(reply[start + 15 :])

    return act


def half_of_length(line: Line) -> bytes:
    return half(line.sized(line.body))


def half_of_chunks(line: Line) -> bytes:
    return line.head(CHUNKED) + chunk(half(line.body))


def half_until_close(line: Line) -> bytes:
    return line.head() + half(line.body)


class BackendFault(NamedTuple):
    name: str
    act: Act
    # The verdict where the gateway reads the reply, as SOAP's, and then wherever it differs.
    verdict: str
    but: dict[Operation, str] | None = None

    def verdict_on(self, operation: Operation) -> str:
        return (self.but or {}).get(operation, self.verdict)


HUNG_UP = "502 backend_unreachable unknown"
NOT_HTTP = "502 backend_invalid_reply unknown"
INVALID = "502 backend_invalid_reply answered"
LATE, LATE_BODY = "504 backend_timeout unknown", "504 backend_timeout answered"
STREAMED, STORED = (GET, PASS), (JOB, CACHED_JOB)
CUT_OFF = dict.fromkeys(STREAMED, "cut off")
# As HTTP these replies are whole, so an operation that does not read the body passes it on as it came.
UNREAD = dict.fromkeys((*STREAMED, *STORED, CACHED), "broken JSON") | {MAPPED: "502 mapping_failed answered"}

ALL = [
    BackendFault("Hangs", Line.hang, LATE),
    BackendFault("Closes", Line.close, HUNG_UP),
    BackendFault("Resets", Line.reset, HUNG_UP),
    BackendFault("Trickles its head", trickles(lambda _: 0), LATE),
    BackendFault("Closes within its head", sends(lambda line: half(line.head()), Line.close), HUNG_UP),
    BackendFault("Sends noise for a head", sends(lambda _: NOISE, Line.hang), NOT_HTTP),
    BackendFault("Sends 2MiB of head", sends(lambda line: line.head("X-Large: " + "a" * 2 * MIB), Line.hang), NOT_HTTP),
    BackendFault(
        "Sends 100 Continue 100 times", sends(lambda _: b"HTTP/1.1 100 Continue\r\n\r\n" * 100, Line.hang), NOT_HTTP
    ),
    BackendFault(
        "Gives two lengths", sends(lambda line: line.sized(line.body, "Content-Length: 9"), Line.close), NOT_HTTP
    ),
    BackendFault(
        "Gives a length that is no number",
        sends(lambda line: line.head("Content-Length: x") + b"{", Line.close),
        NOT_HTTP,
    ),
    BackendFault("Hangs within its body", sends(half_of_length, Line.hang), LATE_BODY, CUT_OFF),
    BackendFault(
        "Trickles its body", trickles(lambda line: len(line.body)), LATE_BODY, dict.fromkeys(STREAMED, "right")
    ),
    BackendFault(
        "Closes after its head", sends(lambda line: line.head("Content-Length: 9"), Line.close), INVALID, CUT_OFF
    ),
    BackendFault("Closes short of its length", sends(half_of_length, Line.close), INVALID, CUT_OFF),
    BackendFault("Resets short of its length", sends(half_of_length, Line.reset), INVALID, CUT_OFF),
    BackendFault("Closes between chunks", sends(half_of_chunks, Line.close), INVALID, CUT_OFF),
    BackendFault("Resets between chunks", sends(half_of_chunks, Line.reset), INVALID, CUT_OFF),
    BackendFault("Closes within a chunk", sends(lambda line: half(half_of_chunks(line)), Line.close), INVALID, CUT_OFF),
    BackendFault(
        "Sends noise for a chunk", sends(lambda line: half_of_chunks(line) + NOISE, Line.hang), INVALID, CUT_OFF
    ),
    BackendFault("Resets within a body that has no length", sends(half_until_close, Line.reset), INVALID, CUT_OFF),
    BackendFault("Closes within a body that has no length", sends(half_until_close, Line.close), INVALID, CUT_OFF),
    BackendFault(
        "Closes within gzip that has no length",
        sends(lambda line: line.head(GZIP) + half(gzip.compress(line.body)), Line.close),
        INVALID,
        CUT_OFF,
    ),
    BackendFault(
        "Sends half of its gzip as the whole",
        sends(lambda line: line.sized(half(gzip.compress(line.body)), GZIP), Line.stay),
        INVALID,
        dict.fromkeys(STREAMED + STORED, "broken gzip"),
    ),
    BackendFault("Sends noise for a body", sends(lambda line: line.sized(NOISE), Line.stay), INVALID, UNREAD),
    BackendFault(
        "Sends gzip that unpacks past `response_body`",
        sends(lambda line: line.sized(gzip.compress(line.body + b" " * 4 * RESPONSE_BODY, 1), GZIP), Line.stay),
        INVALID,
        dict.fromkeys(STREAMED + STORED, "right"),
    ),
    BackendFault(
        "Sends chunks past `response_body`",
        sends(lambda line: half_of_chunks(line) + chunk(b" " * RESPONSE_BODY), Line.hang),
        INVALID,
        CUT_OFF,
    ),
    BackendFault("Ends a sound body by closing", sends(lambda line: line.head() + line.body, Line.close), "right"),
    BackendFault(
        "Sends a second reply unasked",
        sends(lambda line: line.sized(line.body) + line.sized(b"{}"), Line.stay),
        "right",
    ),
]
