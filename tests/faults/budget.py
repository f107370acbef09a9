"""Heavy requests, mappings, jobs and replies against a small budget, while a healthy caller is timed."""

import asyncio
import contextlib
import gzip
import itertools
import json
import random
import re
import secrets
import sys
import time
import zlib
from collections import Counter
from typing import NamedTuple

import bulk
import orders
from bulk import BulkBackend
from bystander import Bystander, Experience
from clients import Headers, Http1, Reply
from lab import MIB, Lab, token, within
from mixes import EVERYTHING, MIXES, Load, Manner, Mix
from orders import Order
from report import Report

CAP = 512 * MIB
BUFFERED = 128 * MIB
MOST_RESIDENT = BUFFERED * 3 // 2 + 64 * MIB
SLOWEST_P99 = 0.05
ROUND_SECONDS = 1.5
# One round for each.
CALLERS = (1, 12)
CALL_TIMEOUT = 90

TOO_COSTLY, BUSY = "too costly", "503 overloaded"
MEDIA_TYPES = {"fields": "application/x-www-form-urlencoded", "file": f"multipart/form-data; boundary={bulk.BOUNDARY}"}


class Call(NamedTuple):
    load: Load
    size: int

    def __str__(self) -> str:
        return f"{self.size:,} bytes of {self.load}"

    def request(self) -> tuple[str, str, Headers, bytes]:
        load, element = self.load, "b:plain" if self.load.path.endswith("/soap") else ""
        headers = [("content-type", "text/xml" if element else MEDIA_TYPES.get(load.shape, "application/json"))]
        headers += [("idempotency-key", secrets.token_hex(8))] * load.has_key
        if load.is_reply:
            # Few numbers, so that a cache has hits, misses and merged calls.
            order = Order(f"{load.shape}_{load.how}", self.size, random.randrange(3))
            if load.how == "paged":
                return "GET", f"{load.path}{order}", [], b""
            body = bulk.envelope(element, f"<text>{order}</text>".encode()) if element else order.request()
        else:
            body = bulk.message(load.shape, self.size, element, load.how == "gzip")
            headers += [("content-encoding", "gzip")] * (load.how == "gzip")
        if load.is_reply or load.how != "chunked":
            headers.append(("content-length", str(len(body))))
        return "POST", load.path, headers, body


def run(*names: str) -> dict[str, str]:
    if unknown := set(names) - set(MIXES):
        sys.exit(f"no such mix: {', '.join(unknown)}. There are: {', '.join(MIXES)}")
    report, alone = Report(), {}
    with contextlib.closing(Bystander()) as bystander:
        for name in names or MIXES:
            asyncio.run(_try(name, bystander, report, alone))
            print(f"{name}: {report.figures.get(f'`{name}`', 'no result')}", file=sys.stderr)
    return report.close()


async def _try(name: str, bystander: Bystander, report: Report, alone: dict[Call, str]) -> None:
    async with BulkBackend() as bulk_backend:
        apis = bulk.apis(bulk_backend.url) | orders.apis(bystander.backend, {}, {})
        async with Lab(report, apis, {"buffered": BUFFERED}, False, CAP) as lab:
            trial = Trial(name, lab, bulk_backend, report, alone)
            bystander.start(lab.port)
            try:
                await trial.conduct(MIXES[name])
            except* OSError as errors:
                trial.require(False, f"the load ended with {errors.exceptions[0]!r}")
            finally:
                experience = bystander.stop()
            if lab.process.poll() is None:
                report.figures[f"`{name}`"] = await trial.judge(experience)
            else:
                trial.require(False, "the gateway died")


class Trial:
    def __init__(self, name: str, lab: Lab, bulk_backend: BulkBackend, report: Report, alone: dict[Call, str]) -> None:
        self._name, self._lab, self._warehouse, self._report = name, lab, bulk_backend, report
        # Each call's verdict when it had the gateway to itself.
        self._alone = alone
        self._random = random.Random(1)
        self._verdicts: Counter[str] = Counter()
        self._jobs: list[tuple[Call, str, str]] = []
        # One of each distinct reply. They are parsed once the load has ended, since that takes seconds.
        self._bodies: dict[tuple[Call, int], bytearray] = {}

    def require(self, holds: object, breach: str) -> None:
        self._report.require(holds, f"{self._name}: {breach}")

    async def conduct(self, mix: Mix) -> None:
        calls = [Call(load, size) for load in mix.loads for size in load.sizes]
        for call in calls if self._name != EVERYTHING else []:
            if call not in self._alone:
                await self._try_alone(call)
        for callers in CALLERS * (4 if self._name == EVERYTHING else 1):
            await self._round(mix, calls, [token(f"heavy-{number}") for number in range(callers)])

    async def judge(self, experience: Experience) -> str:
        self.require(await within(CALL_TIMEOUT / 3, self._holds_nothing), "buffered bytes did not return to 0")
        peak, p99 = self._lab.peak_memory(), experience.percentile(0.99)
        self.require(peak <= MOST_RESIDENT, f"peak RSS was {peak // MIB}MiB, past {MOST_RESIDENT // MIB}MiB")
        self.require(p99 < SLOWEST_P99, f"the healthy caller's p99 was {p99 * 1000:.0f} ms")
        for verdict, count in experience.verdicts.items():
            self.require(verdict == "right", f"{count} healthy calls got {verdict}")
        for (call, _), body in self._bodies.items():
            self.require(self._is_right(call, body), f"{call} came out wrong: {bytes(body[:200])}")
        answers = ", ".join(f"{count:,} × {verdict}" for verdict, count in self._verdicts.most_common())
        return f"{peak // MIB}MiB; p99 {p99 * 1000:.0f} ms; {answers}"

    async def _holds_nothing(self) -> bool:
        return not await self._lab.metric("foregate_buffered_bytes")

    async def _try_alone(self, call: Call) -> None:
        """Nothing else holds memory, so a 503 would send its caller to try for ever."""
        await within(5, self._holds_nothing)
        verdict = await self._send(call, token("heavy-0"), Manner.PROMPT, 0)
        if self._jobs:
            verdict = await self._collect(*self._jobs.pop())
        self._alone[call] = verdict
        may_be_refused = call.size > min(call.load.sizes)
        self.require(verdict in (call.load.answer, *[TOO_COSTLY] * may_be_refused), f"alone, {call} got {verdict}")

    async def _round(self, mix: Mix, calls: list[Call], tokens: list[str]) -> None:
        turns = itertools.islice(itertools.cycle(self._random.sample(calls, len(calls))), mix.calls)
        end = time.monotonic() + (CALL_TIMEOUT if mix.calls else ROUND_SECONDS)

        async def keep_sending(own_token: str) -> None:
            while time.monotonic() < end and (call := next(turns, None)):
                verdict = await self._send(call, own_token, self._random.choice(mix.manners), end)
                if verdict != "202":
                    self._count(call, verdict, BUSY, "hung up")
                if verdict == BUSY:
                    await asyncio.sleep(0.1 + mix.connections / 1000)

        async def keep_collecting() -> None:
            while self._jobs:
                job = self._jobs.pop()
                self._count(job[0], await self._collect(*job))

        if mix.calls:
            self._warehouse.is_answering.clear()
        async with asyncio.TaskGroup() as tasks:
            for own_token in itertools.islice(itertools.cycle(tokens), mix.connections):
                tasks.create_task(keep_sending(own_token))
        self._warehouse.is_answering.set()
        async with asyncio.TaskGroup() as tasks:
            for _ in range(mix.connections):
                tasks.create_task(keep_collecting())

    def _count(self, call: Call, verdict: str, *others: str) -> None:
        """What fits when it is alone is never too costly."""
        allowed = (call.load.answer, self._alone.get(call, TOO_COSTLY), *others)
        self.require(verdict in allowed, f"{call} got {verdict}")
        self._verdicts["right" if verdict == call.load.answer else verdict.removesuffix(" overloaded")] += 1

    async def _send(self, call: Call, own_token: str, manner: Manner, end: float) -> str:
        method, path, headers, body = call.request()

        async def pour() -> None:
            for start in range(0, len(body) - 1, 1 << 18):
                await caller.send(body[start : min(start + (1 << 18), len(body) - 1)])
            if manner is Manner.SENDS_LATE:
                await asyncio.sleep(end - time.monotonic())
            await caller.send(body[-1:], is_last=True)

        with contextlib.closing(await self._lab.connect(Http1, own_token)) as caller:
            caller.start(method, path, headers, bool(body))
            try:
                async with asyncio.timeout(self._random.uniform(0, 0.3) if manner is Manner.HANGS_UP else CALL_TIMEOUT):
                    if manner is Manner.READS_LATE and call.load.is_reply:
                        caller.shrink_buffer()
                        await pour()
                        await asyncio.sleep(end - time.monotonic())
                        reply = await caller.read_reply()
                    else:
                        reply = await caller.while_sending(pour())
            except TimeoutError:
                return "hung up" if manner is Manner.HANGS_UP else "no answer"
        if reply.status == 202:
            self._jobs.append((call, own_token, reply.headers["location"]))
        return self._verdict(call, reply)

    async def _collect(self, call: Call, own_token: str, job: str) -> str:
        """Reading an output may meet a shortage too. A job that ended with one is told apart by its status."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CALL_TIMEOUT):
                with contextlib.closing(await self._lab.connect(Http1, own_token)) as caller:
                    ended = json.loads((await caller.request("GET", job, [("prefer", f"wait={CALL_TIMEOUT}")])).body)
                    while (verdict := self._verdict(call, await caller.request("GET", f"{job}/output"))) == BUSY:
                        if ended["status"] != "succeeded":
                            return f"a job that is {ended['status']} with {BUSY}"
                        await asyncio.sleep(0.1)
                    return verdict
        return "a job with no output"

    def _verdict(self, call: Call, reply: Reply) -> str:
        if not reply.is_whole or not (problem := _problem(reply)):
            if reply.is_whole and str(reply.status) == call.load.answer:
                self._bodies.setdefault((call, zlib.crc32(reply.body)), reply.body)
            return reply.verdict()
        status, code, detail = str(problem["status"]), problem["code"], problem["detail"]
        if f"{status} {code}" == BUSY:
            self.require("retry-after" in reply.headers, f"a 503 for {call} had no Retry-After")
            return BUSY
        refusal = ("502", "backend_invalid_reply") if call.load.is_reply else ("413", "payload_too_large")
        if (status, code) == refusal and re.search("memory|time", detail):
            return TOO_COSTLY
        verdict = " ".join(filter(None, [status, code, problem.get("outcome")]))
        return verdict if verdict == call.load.answer else f"{verdict} ({detail[:100]})"

    def _is_right(self, call: Call, body: bytes) -> bool:
        load = call.load
        if not load.is_reply:
            body = self._warehouse.received[bulk.parse(body)["text"]]
        if body.startswith(b"\x1f\x8b"):
            body = gzip.decompress(body)
        expected = load.becomes(bulk.message(load.shape, call.size, "", False))
        if isinstance(expected, bytes):
            return body == expected or bulk.parse(body) == json.loads(expected)
        return bulk.parse(body) == expected


def _problem(reply: Reply) -> dict | None:
    """A problem document, or the same members in a SOAP client's fault."""
    if reply.headers.get("content-type") == "application/problem+json":
        return json.loads(reply.body)
    if reply.status >= 400 and b"Problem" in reply.body[:4096]:
        return dict(re.findall(r"<(?:\w+:)?(status|code|detail|outcome)>([^<]+)", reply.body.decode()))
    return None
