"""Backends that hang, reset, trickle, truncate and send garbage, as seen through every kind of operation."""

import asyncio
import contextlib
import itertools
import socket
from collections import defaultdict

import backend_faults
import orders
from clients import PROTOCOLS, Caller
from lab import LOOPBACK, MIB, Lab, token
from mock_backend import Mock
from orders import Operation, Order
from report import Report

CAP = 512 * MIB
OPERATIONS = (
    *(orders.GET, orders.PASS, orders.MAPPED, orders.CACHED, orders.JOB, orders.CACHED_JOB),
    *(orders.SOAP, orders.CACHED_SOAP, orders.SOAP_JOB),
)
WAYS = list(itertools.product(PROTOCOLS, OPERATIONS))
SIZE = 300_000
ANSWER_WITHIN = 2 * backend_faults.TIMEOUT + 5
PASSED_ON = ("right", "broken JSON", "broken gzip")


def run() -> dict[str, str]:
    report = Report()
    asyncio.run(_try_all(report))
    return report.close()


async def _try_all(report: Report) -> None:
    timeout = {"timeout": f"{backend_faults.TIMEOUT}s"}
    limits = timeout | {"response_body": backend_faults.RESPONSE_BODY}
    # A port that is bound and not listening refuses connections, and no one else can take it.
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        down = orders.apis(f"http://{LOOPBACK}:{closed.getsockname()[1]}", limits, timeout)
        async with Mock({str(number): each.act for number, each in enumerate(backend_faults.ALL)}) as mock:
            apis = {f"{name}-down": api for name, api in down.items()}
            # Each case has APIs of its own, since the gateway hardly reuses connections that it has seen closed.
            for number in range(len(backend_faults.ALL)):
                apis |= {f"{name}-{number}": api for name, api in orders.apis(mock.url, limits, timeout).items()}
            async with Lab(report, apis, {}, True, CAP) as lab:
                trial = Trial(lab, mock, report)
                await trial.refuse_connections()
                for number, case in enumerate(backend_faults.ALL):
                    await trial.suffer(str(number), case)
                faulty, reused = len(backend_faults.ALL) * len(WAYS), mock.faults_on_reused_connections
                report.require(reused > faulty / 2, f"only {reused} faults were on reused connections")
                report.figures["Faulty calls"] = (
                    f"{faulty}, of which {reused} on reused connections; {trial.sent_again} sent again"
                )
                report.figures["The gateway"] = f"peak RSS {lab.peak_memory() // MIB}MiB"


class Trial:
    def __init__(self, lab: Lab, mock: Mock, report: Report) -> None:
        self._lab, self._mock, self._report = lab, mock, report
        self._token = token("caller")
        self.sent_again = 0

    async def refuse_connections(self) -> None:
        name, expected = "Refuses connections", "502 backend_unreachable not_sent"
        verdicts = [await self._call(protocol, operation.of_api("-down"), Order()) for protocol, operation in WAYS]
        self._judge(name, verdicts, [expected] * len(WAYS))

    async def suffer(self, fault: str, case: backend_faults.BackendFault) -> None:
        ways = [(protocol, operation.of_api(f"-{fault}")) for protocol, operation in WAYS]
        # This leaves connections open for the faulty calls, since proxies tend to resend on those.
        for verdict in await asyncio.gather(*(self._call(*way, Order(size=SIZE)) for way in ways)):
            self._report.require(verdict == "right", f"{case.name}: before it began, a caller got {verdict}")

        calls = [(*way, Order(fault, SIZE)) for way in ways]
        verdicts = await asyncio.gather(*(self._call(*call) for call in calls))
        self._judge(case.name, verdicts, [case.verdict_on(operation) for _, operation in WAYS])
        for _, operation, order in calls:
            count = self._mock.calls[order]
            self.sent_again += count > 1
            self._report.require(count == 1, f"{case.name}: a {operation.name} call was sent {count} times")

        # The backend is healthy again. No cache may have kept the failure, and no connection any leftover bytes.
        repeats = [
            (protocol, operation, Order() if verdict in PASSED_ON else order)
            for (protocol, operation, order), verdict in zip(calls, verdicts, strict=True)
        ]
        for verdict in await asyncio.gather(*(self._call(*call) for call in repeats)):
            self._report.require(verdict == "right", f"{case.name}: once it was well, a caller got {verdict}")

    async def _call(self, protocol: type[Caller], operation: Operation, order: Order) -> str:
        with contextlib.closing(await self._lab.connect(protocol, self._token)) as caller:
            try:
                verdict = (await asyncio.wait_for(caller.call(operation, order), ANSWER_WITHIN)).verdict(order)
            except TimeoutError:
                return "no answer"
        # On HTTP/2 a reset may overtake the head.
        return "cut off" if verdict == "INTERNAL_ERROR" else verdict

    def _judge(self, name: str, verdicts: list[str], expected: list[str]) -> None:
        seen_on = defaultdict(list)
        for (protocol, operation), verdict, right in zip(WAYS, verdicts, expected, strict=True):
            breach = f"{name}: a {operation.name} caller on {protocol.name} got {verdict}, not {right}"
            self._report.require(verdict == right, breach)
            seen_on[verdict].append(operation)
        tally = sorted(seen_on.items(), key=lambda entry: -len(entry[1]))
        self._report.figures[name] = ", ".join(f"{len(seen)} × {verdict}" for verdict, seen in tally)
