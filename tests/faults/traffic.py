"""The soak's mix of calls. Each checks its own answer."""

import asyncio
import contextlib
import json
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from websockets.exceptions import WebSocketException

import orders
import subscribers
from account import Account
from clients import PROTOCOLS, Caller, Reply
from lab import MIB, Lab, token
from orders import Operation, Order
from report import Report

FORM = [("content-type", "application/x-www-form-urlencoded")]
SUBJECTS = 500
CALLS_PER_CONNECTION = 20
CALL_TIMEOUT = 20


class Unexpected(Exception):
    pass


def expect(reply: Reply, *verdicts: str, order: Order | None = None) -> Reply:
    if reply.verdict(order) not in verdicts:
        raise Unexpected(reply.verdict(order))
    return reply


class Traffic:
    def __init__(self, lab: Lab, account: Account, report: Report) -> None:
        self._lab, self._account, self._report = lab, account, report
        self._random = random.Random(1)
        self._idle: list[Caller] = []
        self._popular = [Order(size=20_000) for _ in range(5)]
        self.counts: Counter[str] = Counter()
        self.connections = self.cache_hits = self.closed_by_reloads = 0
        # By weight. One that takes a caller leaves it fit for another call, or closes it.
        self._mix: dict[str, tuple[int, Callable[[Caller], Awaitable[object]]]] = {
            "pass-through": (200, lambda caller: self._call(caller, orders.GET)),
            "SOAP": (200, lambda caller: self._call(caller, orders.SOAP)),
            "mapped": (80, lambda caller: self._call(caller, orders.MAPPED)),
            "upload": (20, lambda caller: self._call(caller, orders.PASS, padding=300_000)),
            "download": (20, lambda caller: self._call(caller, orders.GET, size=300_000)),
            "cached": (150, self._use_cache),
            "job": (80, lambda caller: self._call(caller, self._random.choice([orders.JOB, orders.SOAP_JOB]))),
            "large job": (10, lambda caller: self._call(caller, orders.JOB, size=300_000, padding=300_000)),
            "job fetched later": (40, self._fetch_later),
            "refusal": (120, self._be_refused),
            "rate-limited": (40, self._hurry),
            "failing backend": (20, self._meet_failure),
            "hang-up": (20, self._hang_up),
            "WebSocket": (20, lambda caller: subscribers.publish_and_receive(lab, caller.token)),
            "WebSocket across a reload": (5, self._meet_reload),
            "event stream": (10, self._follow_events),
            "document": (5, self._read_document),
            "login": (3, self._log_in),
        }

    async def one(self) -> None:
        [name] = self._random.choices(list(self._mix), [weight for weight, _ in self._mix.values()])
        self.counts[name] += 1
        try:
            async with asyncio.timeout(CALL_TIMEOUT):
                caller = await self._take_caller()
                await self._mix[name][1](caller)
        except (Unexpected, OSError, WebSocketException) as error:
            self._report.require(False, f"a {name} call got {error!r}")
            return
        if caller.is_closed or self._random.randrange(CALLS_PER_CONNECTION) == 0:
            caller.close()
        else:
            self._idle.append(caller)

    def close(self) -> None:
        for caller in self._idle:
            caller.close()

    async def _take_caller(self) -> Caller:
        # The oldest, so that none is idle for as long as `keep_alive`.
        if self._idle:
            caller = self._idle.pop(0)
        else:
            self.connections += 1
            caller = await self._lab.connect(self._random.choice(PROTOCOLS), "")
        caller.token = token(f"user-{self._random.randrange(SUBJECTS)}", seconds=60)
        return caller

    async def _call(self, caller: Caller, operation: Operation, size: int = 2000, padding: int = 0) -> None:
        order = Order(size=size)
        expect(await caller.call(operation, order, padding), "right", order=order)

    async def _use_cache(self, caller: Caller) -> None:
        order = self._random.choice([*self._popular, *(Order(size=20_000) for _ in range(2))])
        caller.token = token("reader")
        reply = await caller.call(self._random.choice([orders.CACHED, orders.CACHED_SOAP]), order)
        self.cache_hits += "; hit" in expect(reply, "right", order=order).headers["cache-status"]

    async def _fetch_later(self, caller: Caller) -> None:
        order = Order()
        accepted = await caller.request("POST", orders.JOB.path, [("prefer", "respond-async")], order.request())
        output = expect(accepted, "202").headers["location"] + "/output"
        expect(await caller.request("GET", output, [("prefer", "wait=10")]), "right", order=order)

    async def _be_refused(self, caller: Caller) -> None:
        path, headers, body, verdict = self._random.choice(
            [
                (f"/nowhere/{Order()}", [], b"", "404 not_found"),
                (
                    orders.PASS.path,
                    [("authorization", f"Bearer {caller.token[:-9]}AAAAAAAAA")],
                    b"",
                    "401 unauthenticated",
                ),
                (orders.SOAP.path, [], b'{"text": 7, "other": 1}', "400 invalid_request"),
                (orders.PASS.path, [("content-length", str(99 * MIB))], b"", "413 payload_too_large"),
            ]
        )
        if "content-length" in dict(headers):
            caller.start("POST", path, headers, has_body=True)
            reply = await caller.read_reply()
            caller.is_closed = True
        else:
            reply = await caller.request("POST", path, headers, body)
        expect(reply, verdict)

    async def _hurry(self, caller: Caller) -> None:
        caller.token = token("hasty")
        expect(await caller.request("GET", "/limited"), "200", "429 rate_limited")

    async def _meet_failure(self, caller: Caller) -> None:
        operation = self._random.choice([orders.PASS, orders.SOAP, orders.JOB])
        expect(await caller.call(operation, Order("reset")), "502 backend_unreachable unknown")

    async def _hang_up(self, caller: Caller) -> None:
        with contextlib.closing(caller):
            caller.start("GET", orders.GET.path + str(Order(size=MIB)), [], has_body=False)
            await caller.read_head()
        caller.is_closed = True

    async def _meet_reload(self, caller: Caller) -> None:
        was_closed = await subscribers.stay_for(6, self._lab, caller.token)
        self.closed_by_reloads += was_closed

    async def _follow_events(self, caller: Caller) -> None:
        path = self._random.choice(["/jobs/events", f"/events{subscribers.TOPIC}"])
        reply = expect(await caller.request("GET", f"{path}?base=true", [("prefer", "wait=2")]), "200")
        if b"subscribed" not in reply.body.lower():
            raise Unexpected("no event")
        caller.is_closed |= reply.headers.get("connection") == "close"

    async def _read_document(self, caller: Caller) -> None:
        expect(await caller.request("GET", "/openapi.json"), "200")

    async def _log_in(self, caller: Caller) -> None:
        async def post(path: str, **form: str) -> bytearray:
            return expect(await caller.request("POST", path, FORM, urlencode(form).encode()), "200").body

        caller.token, name, password = "", self._account.name, self._account.password
        first = json.loads(await post("/auth/token", grant_type="password", username=name, password=password))
        second = json.loads(await post("/auth/token", grant_type="refresh_token", refresh_token=first["refresh_token"]))
        await post("/auth/revoke", token=second["refresh_token"])
        caller.token = second["access_token"]
        await self._call(caller, orders.SOAP)
