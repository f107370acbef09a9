"""Mixed load at a fixed rate, with reloads. Memory, descriptors, tasks and disk must level off."""

import asyncio
import contextlib
import os
import signal
import statistics
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import NamedTuple

import orders
from account import Account
from binary import BINARY
from clients import Http1
from lab import MIB, Lab, token, within
from mock_backend import Line, Mock
from report import Report
from subscribers import Provider
from traffic import Traffic

SECONDS = int(os.environ.get("FOREGATE_SOAK_SECONDS", 20 * 60))
CALLS_PER_SECOND = 50
RELOAD_EVERY = 5
CAP = 512 * MIB
# The cache is small and jobs are soon forgotten, so that both are full early in the run.
LIMITS = {"cached": "2MiB"}
JOB = {"keep": "10s"}


class Level(NamedTuple):
    """The floor of the run's last third may pass that of its middle third by `share` of it, and `margin`."""

    name: str
    share: float
    margin: int
    show: Callable[[float], str]


def in_mib(size: float) -> str:
    return f"{size / MIB:.1f}MiB"


LEVELS = (
    Level("RSS", 0.05, 2 * MIB, in_mib),
    Level("Descriptors", 0, 8, "{:.0f}".format),
    Level("Tasks", 0, 8, "{:.0f}".format),
    Level("Data folder", 0.1, MIB, in_mib),
)


def run() -> dict[str, str]:
    report = Report()
    with Provider() as provider:
        asyncio.run(_soak(provider, report))
    return report.close()


def _policies(backend: str, provider: Provider, edition: int) -> dict[str, dict]:
    """Each edition changes limits, a backend, a rate, a mapping and the WSDL's API, and has an API of its own."""
    apis = orders.apis(backend, {"timeout": f"{10 + edition % 3}s"}, JOB, cache="1m")
    apis["http"]["backend"]["concurrency"] = 100 + edition % 2
    plain = {"auth": apis["http"]["auth"], "backend": {"url": backend}}
    return apis | {
        "events": plain | provider.policy(),
        "fleeting": plain | provider.policy() | {"limits": {"request_body": MIB + edition}},
        "limited": plain | {"limits": {"rate": f"{1 + edition % 2}/s"}},
        f"edition-{edition}": plain | {"response": {"headers": {"X-Edition": f"'{edition}'"}}},
    }


async def _soak(provider: Provider, report: Report) -> None:
    async with Mock({"reset": Line.reset}) as mock:
        policies = partial(_policies, mock.url, provider)
        lab = Lab(report, policies(0), LIMITS, True, CAP)
        account = Account(BINARY, lab.folder, audience="campaign")
        async with lab:
            traffic, samples = Traffic(lab, account, report), []
            with contextlib.closing(traffic):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(_sample(lab, samples))
                    reloads = tasks.create_task(_keep_reloading(lab, policies, report))
                    async for _ in _ticks(1 / CALLS_PER_SECOND):
                        tasks.create_task(traffic.one())
            calls = sum(traffic.counts.values())
            report.require(traffic.cache_hits, "the cache was never hit")
            report.require(traffic.closed_by_reloads, "no reload closed a WebSocket")
            report.figures["Load"] = (
                f"{SECONDS:,} s; {calls:,} calls on {traffic.connections:,} connections; {reloads.result()} reloads"
            )
            report.figures["Mix"] = ", ".join(f"{count:,} {name}" for name, count in traffic.counts.most_common())
            for level, series in zip(LEVELS, zip(*samples, strict=True), strict=True):
                _judge(level, series, report)
            report.figures["The gateway"] = (
                f"peak RSS {in_mib(lab.peak_memory())}; {lab.cpu_seconds() / SECONDS:.0%} of a core"
            )


async def _ticks(period: float) -> AsyncIterator[int]:
    began = time.monotonic()
    for tick in range(1, int(SECONDS / period) + 1):
        await asyncio.sleep(began + tick * period - time.monotonic())
        yield tick


async def _sample(lab: Lab, samples: list[tuple[float, ...]]) -> None:
    async for _ in _ticks(1):
        samples.append((lab.memory(), lab.descriptors(), await lab.metric("foregate_tasks"), lab.disk()))


async def _keep_reloading(lab: Lab, policies: Callable[[int], dict[str, dict]], report: Report) -> int:
    edition = 0
    async for edition in _ticks(RELOAD_EVERY):
        (lab.folder / f"edition-{edition - 1}.yaml").unlink()
        lab.save(policies(edition))
        lab.process.send_signal(signal.SIGHUP)
        report.require(await within(20, partial(_serves, lab, edition)), "a reload did not take effect")
    return edition


async def _serves(lab: Lab, edition: int) -> bool:
    with contextlib.closing(await lab.connect(Http1, token("operator"))) as caller:
        return (await caller.request("GET", f"/edition-{edition}")).headers.get("x-edition") == str(edition)


def _judge(level: Level, series: tuple[float, ...], report: Report) -> None:
    # A floor is the lowest decile. A leak raises it, and work in flight does not.
    third = len(series) // 3
    first, middle, last = (statistics.quantiles(series[start:][:third], n=10)[0] for start in (0, third, 2 * third))
    figure = f"{level.show(first)}, {level.show(middle)}, {level.show(last)}; at most {level.show(max(series))}"
    report.figures[f"{level.name}: floor of each third"] = figure
    report.require(last <= middle * (1 + level.share) + level.margin, f"{level.name} went on growing: {figure}")
