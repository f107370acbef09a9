"""Jobs, keys, the cache, mappings, a session login and reloads at once, while the backend's port closes and reopens.

The backend's own ledger then shows whether a job was lost, or a call ran twice. No operation is idempotent.
"""

import asyncio
import contextlib
import itertools
import json
import math
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

from binary import BINARY
from clients import Headers, Http1, Reply
from combined_bank import CONCURRENCY, INTERNAL, Bank, policies, statement
from lab import MIB, Lab, token, within
from orders import Order
from report import Report

CAP = 512 * MIB
OWNERS = ("ann", "bob", "cyd", "dee", "eve")
# Makes the same calls as the others, and asks for what the backend forbids too.
FORBIDDEN_CALLER = OWNERS[-1]
TENANTS = ("north", "south")
JOB_PATHS = ("/bank/pay", "/soap/pay")
# Seconds for which the port is closed. After every other outage the backend has forgotten its sessions.
OUTAGES = (2, 0.2, 6, 2, 0.5, 3)
CALM = 8
RELOAD_EVERY = 3
CALL_TIMEOUT = 120


class Job(NamedTuple):
    owner: str
    path: str
    key: str
    order: Order
    location: str

    @property
    def tenant(self) -> str:
        """A SOAP call passes no header on."""
        return TENANTS[0] if self.path.startswith("/bank") else ""


def run() -> dict[str, str]:
    report = Report()
    asyncio.run(_try(report))
    return report.close()


async def _try(report: Report) -> None:
    async with Bank() as bank, Lab(report, policies(bank.url, 0), {}, False, CAP) as lab:
        trial = Trial(lab, bank, report)
        await trial.conduct()
        await trial.audit()


class Trial:
    def __init__(self, lab: Lab, bank: Bank, report: Report) -> None:
        self._lab, self._bank, self._report, self._require = lab, bank, report, report.require
        self._random = random.Random(1)
        self._tokens = {owner: token(owner) for owner in OWNERS}
        # Every caller uses the same keys, and reads the same URLs.
        self._keys = {owner: map(str, itertools.count()) for owner in OWNERS}
        self._accounts, self._profile = [Order() for _ in range(5)], Order("private")
        self._jobs: list[Job] = []
        # How often each payment may be in the ledger.
        self._runs: dict[tuple[str, Order], range] = {}
        self._counts: Counter[str] = Counter()
        # Until then, a call may fail for an outage.
        self._excused_until = 0.0
        self._is_over = False

    async def conduct(self) -> None:
        habits = (self._pay, self._pay_again, self._pay_twice, self._read_balance, self._read_profile, self._pry)
        async with asyncio.TaskGroup() as tasks:
            for owner, habit in itertools.product(OWNERS, habits):
                tasks.create_task(self._repeat(habit, owner))
            tasks.create_task(self._repeat(self._call_forbidden, FORBIDDEN_CALLER))
            tasks.create_task(self._keep_reloading())
            await self._cause_outages()
            self._is_over = True

    async def _cause_outages(self) -> None:
        await asyncio.sleep(CALM)
        for number, seconds in enumerate(OUTAGES):
            self._excused_until = math.inf
            self._bank.close_port()
            if number % 2:
                self._bank.sessions.clear()
            await asyncio.sleep(seconds)
            await self._bank.open_port()
            # A login that got no answer waits twice as long each time, so at most as long again as the outage.
            self._excused_until = time.monotonic() + seconds + 1.5
            await asyncio.sleep(seconds + 1.5 + CALM)

    async def _keep_reloading(self) -> None:
        while not self._is_over:
            await asyncio.sleep(RELOAD_EVERY)
            self._counts["reloads"] += 1
            self._lab.save(policies(self._bank.url, self._counts["reloads"]))
            self._lab.process.send_signal(signal.SIGHUP)

            async def has_reloaded() -> bool:
                return await self._lab.metric('foregate_reloads_total{result="ok"}') == self._counts["reloads"]

            self._require(await within(20, has_reloaded), "a reload did not take effect")

    async def _repeat(self, habit: Callable[[str], Awaitable[None]], owner: str) -> None:
        while not self._is_over:
            await asyncio.sleep(self._random.uniform(0, 0.3))
            await habit(owner)

    async def _call(self, owner: str, path: str, order: Order | None = None, **headers: str) -> Reply:
        fields: Headers = [(name.replace("_", "-"), value) for name, value in headers.items()]
        with contextlib.closing(await self._lab.connect(Http1, self._tokens[owner])) as caller:
            request = caller.request("POST" if order else "GET", path, fields, order.request() if order else b"")
            return await asyncio.wait_for(request, CALL_TIMEOUT + 5)

    async def _submit(self, owner: str, path: str, key: str, order: Order, tenant: str = TENANTS[0]) -> Reply:
        return await self._call(owner, path, order, idempotency_key=key, x_tenant=tenant, prefer="respond-async")

    async def _call_now(self, owner: str, path: str, order: Order) -> Reply:
        """A call that is no job. It may fail only for an outage."""
        tenant, began = self._random.choice(TENANTS), time.monotonic()
        is_read = path.endswith("/")
        reply = await self._call(owner, path + str(order) * is_read, None if is_read else order, x_tenant=tenant)
        if reply.status == 200:
            self._check_content(reply, owner, tenant, order)
            self._counts["served"] += 1
        else:
            is_excused = began < self._excused_until and reply.verdict().startswith("502 backend_")
            self._require(is_excused, f"{owner} got {reply.verdict()} from {path}, and no outage explains it")
            self._counts["failed in an outage" if is_excused else "failed otherwise"] += 1
        return reply

    def _check_content(self, reply: Reply, owner: str, tenant: str, order: Order) -> None:
        is_own = json.loads(reply.body)["text"] == statement(owner, tenant, order)
        self._counts["wrong"] += not is_own
        self._require(is_own, "a reply was another caller's, tenant's or call's")
        self._require(INTERNAL.encode() not in reply.body, "a reply had the field that its mapping removes")

    async def _pay(self, owner: str) -> None:
        # Some outputs are large enough to go through disk.
        path, order = self._random.choice(JOB_PATHS), Order(size=self._random.choice([200] * 30 + [300_000]))
        reply = await self._submit(owner, path, key := next(self._keys[owner]), order)
        self._require(reply.status == 202, f"a new job got {reply.verdict()}")
        if reply.status == 202:
            self._jobs.append(Job(owner, path, key, order, reply.headers["location"]))

    def _recent_job(self, is_wanted: Callable[[Job], bool]) -> Job | None:
        jobs = list(filter(is_wanted, self._jobs[-200:]))
        return self._random.choice(jobs) if jobs else None

    async def _pay_again(self, owner: str) -> None:
        if not (job := self._recent_job(lambda job: job.owner == owner)):
            return
        reply = await self._submit(owner, job.path, job.key, job.order)
        self._counts["replays"] += 1
        self._require(reply.headers.get("idempotent-replayed") == "true", f"a used key got a new {reply.verdict()}")
        if reply.status == 200:
            self._check_content(reply, owner, job.tenant, job.order)
        if job.tenant:
            verdict = (await self._submit(owner, job.path, job.key, job.order, TENANTS[1])).verdict()
            self._require(verdict == "422 idempotency_conflict", f"a key with another tenant got {verdict}")

    async def _pay_twice(self, owner: str) -> None:
        """With no key these are two payments, whatever the API's `cache`."""
        order = Order()
        replies = [await self._call_now(owner, "/bank/payNow", order) for _ in range(2)]
        done = sum(reply.status == 200 for reply in replies)
        self._runs[owner, order] = range(done, 1 + sum(not each.verdict().endswith("not_sent") for each in replies))

    async def _read_balance(self, owner: str) -> None:
        reply = await self._call_now(owner, "/bank/accounts/", self._random.choice(self._accounts))
        self._counts["cache hits"] += "; hit" in reply.headers.get("cache-status", "")

    async def _read_profile(self, owner: str) -> None:
        reply = await self._call_now(owner, "/bank/profiles/", self._profile)
        self._require("; hit" not in reply.headers.get("cache-status", ""), "a `no-store` reply was reused")

    async def _pry(self, owner: str) -> None:
        if job := self._recent_job(lambda job: job.owner != owner):
            verdict = (await self._call(owner, job.location + self._random.choice(["", "/output"]))).verdict()
            self._require(verdict == "404 not_found", f"another caller's job gave {verdict}")

    async def _call_forbidden(self, owner: str) -> None:
        """Makes several forbidden calls in a row, with no allowed call between them."""
        for _ in range(4):
            order, path = Order("forbidden"), self._random.choice(["/bank/accounts/", "/bank/payNow", *JOB_PATHS])
            is_read = path.endswith("/")
            reply = await self._call(owner, path + str(order) * is_read, None if is_read else order)
            self._require(reply.status != 200, f"a forbidden call to {path} got 200")
            self._counts["forbidden"] += 1

    async def _collect(self, jobs: Iterator[Job], deadline: float) -> None:
        for job in jobs:
            wait = f"wait={max(0, int(deadline - time.monotonic()))}"
            status = json.loads((await self._call(job.owner, job.location, prefer=wait)).body)["status"]
            if status == "unknown":
                self._counts["unknown"] += 1
                if self._bank.ledger[job.owner, job.order]:
                    self._runs[job.owner, job.order] = range(1, 2)
                    continue
                # As an operator would, who finds no trace of it at the backend.
                command = [BINARY, "jobs", "settle", job.location.rpartition("/")[2], "--as", "retry"]
                command += ["--dir", self._lab.folder]
                settled = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
                self._require(not settled.returncode, f"a job could not be retried: {settled.stderr}")
                self._counts["retried"] += 1
            self._runs[job.owner, job.order] = range(1, 2)
            reply = await self._call(job.owner, f"{job.location}/output", prefer=wait)
            if reply.status == 200:
                self._check_content(reply, job.owner, job.tenant, job.order)
            else:
                self._counts["lost"] += 1
                self._require(False, f"{job.owner}'s job at {job.path} was {status}: {reply.body[:300].decode()}")

    async def audit(self) -> None:
        jobs, deadline = iter(self._jobs), time.monotonic() + CALL_TIMEOUT
        await asyncio.gather(*(self._collect(jobs, deadline) for _ in range(8)))
        bank, counts, require = self._bank, self._counts, self._require
        doubled = sum(bank.ledger[call] >= runs.stop for call, runs in self._runs.items())
        missing = sum(bank.ledger[call] < runs.start for call, runs in self._runs.items())
        require(not doubled, f"{doubled} payments ran too often")
        require(not missing, f"{missing} payments that were accepted or answered are not in the ledger")
        require(counts["cache hits"], "the cache was never hit")
        # Only a call in flight when the port closed may end so.
        require(counts["unknown"] <= len(JOB_PATHS) * CONCURRENCY * len(OUTAGES), f"{counts['unknown']} were unknown")
        # One is needed at the start, for each new password and each outage. Others tell whether a call is forbidden.
        most_logins = 4 * (1 + counts["reloads"] // 4 + len(OUTAGES))
        require(bank.logins <= most_logins, f"the gateway logged in {bank.logins} times, past {most_logins}")
        require(len(bank.sessions) <= 2, f"{len(bank.sessions)} sessions were left open")
        require(max(bank.forbidden.values()) <= 2, "a forbidden call was sent more than twice")
        self._report.figures |= {
            "Faults": f"{len(OUTAGES)} outages of {min(OUTAGES)} to {max(OUTAGES)} s; {counts['reloads']} reloads",
            "Jobs accepted": f"{len(self._jobs):,}, and {counts['replays']:,} replays of their keys",
            "In flight when the port closed, and so `unknown`": f"{counts['unknown']}; {counts['retried']} retried",
            "Lost": str(counts["lost"]),
            "Payments that ran too often": str(doubled),
            "Replies with another's data": str(counts["wrong"]),
            "Other calls": (
                f"{counts['served']:,} served, {counts['cache hits']:,} of them from the cache; "
                f"{counts['failed in an outage']:,} failed in an outage, and {counts['failed otherwise']:,} otherwise"
            ),
            "Forbidden calls": f"{counts['forbidden']:,}, which reached the backend {bank.forbidden.total():,} times",
            "Sessions": f"{bank.logins} opened; {len(bank.sessions)} open at the end",
            "The gateway": f"peak RSS {self._lab.peak_memory() // MIB}MiB",
        }
