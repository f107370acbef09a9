"""Callers that are slow, greedy or dishonest. Each gets its answer and is let go, while a healthy one is served."""

import asyncio
import contextlib
import time
from collections import Counter

import client_faults
import orders
from client_faults import IDLE_TIMEOUT, ClientFault, Turn
from clients import PROTOCOLS, Caller, Http2
from healthy import HEALTHY, Healthy
from lab import MIB, Lab, token, within
from mock_backend import Mock
from report import Report

CAP = 512 * MIB
LIMITS = {name: f"{IDLE_TIMEOUT}s" for name in ("header_timeout", "body_idle", "keep_alive")} | {
    "buffered": "128MiB",
    "buffered_per_caller": "64MiB",
}
# The slowest release is an HTTP/2 reader's: twice `body_idle`, `keep_alive`, and 4 seconds of graceful close.
RELEASE_WITHIN = 3 * IDLE_TIMEOUT + 4 + 10
OPERATIONS = (orders.PASS, orders.SOAP, orders.JOB)


def run() -> dict[str, str]:
    report = Report()
    for protocol in PROTOCOLS:
        asyncio.run(_try_all(protocol, report))
    return report.close()


async def _try_all(protocol: type[Caller], report: Report) -> None:
    async with Mock() as mock:
        # `timeout` is far off, so that it cannot stand in for the limits on callers.
        apis = orders.apis(mock.url, {"request_body": client_faults.REQUEST_BODY, "timeout": "5m"}, {"keep": "1m"})
        async with Lab(report, apis, LIMITS, protocol is Http2, CAP) as lab:
            baseline, visits = lab.descriptors(), []
            for case in client_faults.ALL:
                if protocol in case.answers:
                    name = f"{protocol.name}: {case.name}"
                    async with Healthy(lab, protocol, report, name) as healthy:
                        report.figures[name] = await _try(lab, protocol, case, report, name)
                    visits.append(healthy)
                    strays = [order for order in mock.calls if not order or order.fault not in (HEALTHY, case.may_send)]
                    report.require(not strays, f"{name}: {len(strays)} refused requests reached the backend whole")
                    mock.calls.clear()

            async def is_back_to_baseline() -> bool:
                # The store opens a few files when it is first used.
                return lab.descriptors() <= baseline + 8

            report.require(await within(10, is_back_to_baseline), f"{protocol.name}: descriptors were left open")
            report.figures[f"{protocol.name}: the healthy caller"] = (
                f"{sum(each.served for each in visits):,} of {sum(each.calls for each in visits):,} calls served; "
                f"slowest visit {max(each.slowest for each in visits):.2f} s"
            )
            report.figures[f"{protocol.name}: the gateway"] = (
                f"peak RSS {lab.peak_memory() // MIB}MiB; {baseline} descriptors before, {lab.descriptors()} after"
            )


async def _try(lab: Lab, protocol: type[Caller], case: ClientFault, report: Report, name: str) -> str:
    """No caller closes its socket, so any that is closed was closed by the gateway."""
    released, hostile = asyncio.Event(), token("hostile")
    with contextlib.ExitStack() as sockets:
        turns = []
        for operation in OPERATIONS * case.callers:
            caller = sockets.enter_context(contextlib.closing(await lab.connect(protocol, hostile)))
            turns.append((operation, asyncio.create_task(case.act(Turn(caller, operation, released)))))
        began = time.monotonic()

        async def holds_nothing() -> bool:
            return not await lab.metric("foregate_connections") and not await lab.metric("foregate_buffered_bytes")

        is_released = await within(RELEASE_WITHIN, holds_nothing)
        seconds = time.monotonic() - began
        report.require(is_released, f"{name}: callers were still held after {RELEASE_WITHIN} s")
        released.set()
        await asyncio.wait([task for _, task in turns], timeout=10)
        verdicts: Counter[str] = Counter()
        for operation, task in turns:
            verdict = "no answer" if task.cancel() else task.result().verdict()
            report.require(verdict in case.answers[protocol], f"{name}: a {operation.name} caller got {verdict}")
            verdicts[verdict] += 1
    answers = ", ".join(f"{count} × {verdict}" for verdict, count in verdicts.most_common())
    return f"{answers}; " + (f"let go in {seconds:.1f} s" if is_released else "not let go")
