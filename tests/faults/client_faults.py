"""The ways in which a caller can go wrong, each with the answers that the docs promise."""

import asyncio
import gzip
import zlib
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import NamedTuple

from hyperframe.frame import ContinuationFrame, HeadersFrame

from clients import Caller, Headers, Http1, Http2, Reply
from lab import MIB
from orders import Operation, Order

# `header_timeout`, `body_idle` and `keep_alive`, in seconds.
IDLE_TIMEOUT = 2
REQUEST_BODY = MIB
# More than the kernel's buffers hold.
LARGE_REPLY = 8_000_000
# No trickle goes on for longer.
DRIPS = 200


class Turn(NamedTuple):
    caller: Caller
    operation: Operation
    # Set once the gateway has let go of every caller.
    released: asyncio.Event

    def post(self, *headers: tuple[str, str]) -> None:
        self.caller.start("POST", self.operation.path, list(headers), has_body=True)


async def say_nothing(turn: Turn) -> Reply:
    if isinstance(turn.caller, Http1):
        turn.caller.expect_reply()
    return await turn.caller.read_reply()


async def trickle_headers(turn: Turn) -> Reply:
    caller = turn.caller
    if isinstance(caller, Http1):
        caller.expect_reply()
        start, drip = f"POST {turn.operation.path} HTTP/1.1\r\nx-slow: ".encode(), b"x"
    else:
        start, drip = HeadersFrame(1, b"\x83").serialize(), ContinuationFrame(1, bytes(DRIPS)).serialize()

    async def trickle() -> None:
        caller.write(start + drip[:-DRIPS])
        for _ in range(DRIPS - 1):
            await asyncio.sleep(0.2)
            caller.write(drip[-1:])

    return await caller.while_sending(trickle())


async def send_large_headers(turn: Turn) -> Reply:
    return await turn.caller.request("POST", turn.operation.path, [("x-large", "a" * 40_000)])


async def stall_body(turn: Turn) -> Reply:
    turn.post(("content-length", "500000"))
    return await turn.caller.while_sending(turn.caller.send(Order().request(500_000)[:300_000]))


async def stall_every_stream(turn: Turn) -> Reply:
    """The verdict is on the last of them."""
    for _ in range(100):
        turn.post(("content-length", "50000"))
        await turn.caller.send(b" " * 500)
    return await turn.caller.read_reply()


async def trickle_body(headers: Headers, turn: Turn) -> Reply:
    """Never silent for as long as `body_idle`."""

    async def trickle() -> None:
        for _ in range(DRIPS):
            await turn.caller.send(b" ")
            await asyncio.sleep(IDLE_TIMEOUT / 5)

    turn.post(*headers)
    return await turn.caller.while_sending(trickle())


async def ask_for_much(turn: Turn) -> None:
    turn.caller.shrink_buffer()
    body = Order("reader", LARGE_REPLY).request()
    turn.post(("content-length", str(len(body))))
    await turn.caller.send(body, is_last=True)


async def stop_reading(turn: Turn) -> Reply:
    await ask_for_much(turn)
    await turn.released.wait()
    return await turn.caller.read_reply()


async def stop_reading_socket(turn: Turn) -> Reply:
    turn.caller.open_windows()
    return await stop_reading(turn)


async def read_slowly(turn: Turn) -> Reply:
    await ask_for_much(turn)
    while not turn.released.is_set() and not turn.caller.has_ended:
        await turn.caller.sip(16)
        await asyncio.sleep(IDLE_TIMEOUT / 5)
    return await turn.caller.read_reply()


async def overfill(headers: Headers, turn: Turn) -> Reply:
    async def pour() -> None:
        for _ in range(64 * REQUEST_BODY // 65_536):
            await turn.caller.send(b" " * 65_536)

    turn.post(*headers)
    return await turn.caller.while_sending(pour())


@cache
def bomb(coding: str) -> bytes:
    """512MiB of spaces, in less than `request_body`."""
    if coding == "gzip":
        return gzip.compress(b" " * (8 * MIB)) * 64
    packer = zlib.compressobj()
    first, later = (packer.compress(b" " * (8 * MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * 63


async def send_bomb(coding: str, turn: Turn) -> Reply:
    return await turn.caller.request("POST", turn.operation.path, [("content-encoding", coding)], bomb(coding))


async def give_two_lengths(turn: Turn) -> Reply:
    body = Order().request()
    turn.post(("content-length", str(len(body))), ("content-length", "1"))
    return await turn.caller.while_sending(turn.caller.send(body, is_last=True))


async def belie_length(excess: int, turn: Turn) -> Reply:
    body = Order().request()
    turn.post(("content-length", str(len(body) - excess)))
    return await turn.caller.while_sending(turn.caller.send(body, is_last=True))


async def smuggle(turn: Turn) -> Reply:
    """By its chunks the body ends early, and a second request follows. By its length, that is part of the body."""
    caller, first = turn.caller, Order("first").request()
    second = f"GET /http/get/{Order()} HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer {caller.token}\r\n\r\n"
    body = b"%x\r\n%b\r\n0\r\n\r\n%b" % (len(first), first, second.encode())
    turn.post(("content-length", str(len(body))), ("transfer-encoding", "chunked"))
    return await caller.while_sending(caller.send(body))


async def break_chunks(turn: Turn) -> Reply:
    turn.post()
    turn.caller.write(b"1\r\n{\r\nffffffffffffffffff\r\n")
    return await turn.caller.read_reply()


class ClientFault(NamedTuple):
    name: str
    act: Callable[[Turn], Awaitable[Reply]]
    # The verdicts that may come. A protocol that is not here cannot express it.
    answers: dict[type[Caller], set[str]]
    # The only orders that may reach the backend whole.
    may_send: str | None = None
    callers: int = 50


def on_both(*answers: str) -> dict[type[Caller], set[str]]:
    return {Http1: set(answers), Http2: set(answers)}


TIMEOUT, TOO_LARGE, INVALID = "408 request_timeout", "413 payload_too_large", "400 invalid_request"
RESET = "PROTOCOL_ERROR"
# Buffered replies that wait for their readers soon fill the caller's share of the budget.
DROPPED = on_both("cut off", "503 overloaded answered")

ALL = [
    ClientFault("Silence", say_nothing, on_both("closed")),
    ClientFault("Headers that trickle", trickle_headers, {Http1: {TIMEOUT}, Http2: {"closed"}}),
    ClientFault("40KB of headers", send_large_headers, on_both("431 headers_too_large")),
    ClientFault("A body that stalls", stall_body, on_both(TIMEOUT)),
    ClientFault("100 such streams on a connection", stall_every_stream, {Http2: {TIMEOUT}}, callers=5),
    ClientFault("A body that trickles", partial(trickle_body, [("content-length", "10000")]), on_both(TIMEOUT)),
    ClientFault("A body with no length that trickles", partial(trickle_body, []), on_both(TIMEOUT)),
    ClientFault("A reader that stalls", stop_reading, DROPPED, "reader", 12),
    ClientFault("A reader that stalls with open windows", stop_reading_socket, {Http2: DROPPED[Http2]}, "reader", 12),
    ClientFault("A reader that trickles", read_slowly, DROPPED, "reader", 12),
    ClientFault("64MiB, declared", partial(overfill, [("content-length", str(64 * MIB))]), on_both(TOO_LARGE)),
    ClientFault("64MiB, with no length", partial(overfill, []), on_both(TOO_LARGE), callers=20),
    ClientFault("A gzip bomb of 512MiB", partial(send_bomb, "gzip"), on_both(TOO_LARGE)),
    ClientFault("A deflate bomb of 512MiB", partial(send_bomb, "deflate"), on_both(TOO_LARGE)),
    ClientFault("Two lengths", give_two_lengths, {Http1: {INVALID}, Http2: {RESET}}),
    ClientFault("Less than its length", partial(belie_length, -5), {Http1: {TIMEOUT}, Http2: {RESET}}),
    ClientFault("More than its length", partial(belie_length, 5), {Http2: {RESET}}),
    ClientFault("A length and chunks, hiding a request", smuggle, {Http1: {"200"}}, "first"),
    ClientFault("A chunk size that overflows", break_chunks, {Http1: {INVALID}}),
]
