"""Calls that come just as a real gunicorn closes their idle connection."""

import asyncio
import contextlib
import random
from collections import Counter

from clients import Http1
from gunicorn_server import Gunicorn
from lab import MIB, Lab, token
from report import Report

# Each caller has an API, and so a pool of backend connections, to itself: every call meets the boundary.
CALLERS, CALLS_EACH = 200, 25
SPREAD = 0.004


async def call_at_the_boundary(lab: Lab, index: int, keep_alive: int, verdicts: Counter[str]) -> None:
    await asyncio.sleep(keep_alive * index / CALLERS)
    with contextlib.closing(await lab.connect(Http1, token(f"caller-{index}"))) as caller:
        for number in range(CALLS_EACH):
            verdicts[(await caller.request("POST", f"/api{index}/{index}-{number}")).verdict()] += 1
            await asyncio.sleep(keep_alive + random.uniform(-SPREAD, SPREAD))


async def trial(report: Report, keep_alive: int) -> None:
    name, verdicts = f"A keep-alive of {keep_alive} s", Counter()
    with Gunicorn(keep_alive) as gunicorn:
        api = {"auth": {"issuer": "test", "audience": "campaign"}, "backend": {"url": gunicorn.url}}
        apis = {f"api{index}": api for index in range(CALLERS)}
        async with Lab(report, apis, {}, has_tls=False, cap=512 * MIB) as lab:
            await asyncio.gather(*(call_at_the_boundary(lab, index, keep_alive, verdicts) for index in range(CALLERS)))
        doubled = sum(count > 1 for count in gunicorn.arrivals().values())
    failures = verdicts.total() - verdicts["200"]
    report.figures[name] = f"{verdicts.total():,} calls; {failures} failed; {doubled} sent twice"
    report.require(failures <= 1, f"{name}: the calls got {dict(verdicts)}")
    report.require(not doubled, f"{name}: calls were sent twice")


def run() -> dict[str, str]:
    report = Report()
    for keep_alive in (2, 1):
        asyncio.run(trial(report, keep_alive))
    return report.close()
