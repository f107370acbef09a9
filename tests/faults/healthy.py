"""A caller that does nothing wrong, and must be served whatever the others do."""

import asyncio
import contextlib
import time
from typing import Self

from clients import Caller
from lab import Lab, token
from orders import JOB, PASS, SOAP, Order
from report import Report

CALL_TIMEOUT = 5
HEALTHY = "healthy"


class Healthy:
    """Until its block ends, it connects anew several times a second and makes a call of each kind."""

    def __init__(self, lab: Lab, protocol: type[Caller], report: Report, during: str) -> None:
        self._lab, self._protocol, self._report, self._during = lab, protocol, report, during
        self._is_done = False
        self.calls, self.served, self.slowest = 0, 0, 0.0

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._keep_calling())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_done = True
        await self._task

    async def _keep_calling(self) -> None:
        own_token = token(HEALTHY)
        while not self._is_done:
            try:
                async with asyncio.timeout(CALL_TIMEOUT):
                    await self._visit(own_token)
            except OSError as error:
                self._note(repr(error))
            await asyncio.sleep(0.2)

    async def _visit(self, own_token: str) -> None:
        began = time.monotonic()
        with contextlib.closing(await self._lab.connect(self._protocol, own_token)) as caller:
            for operation in (PASS, SOAP, JOB):
                # Large enough to be charged to the budget for buffered bodies.
                order = Order(HEALTHY, 20_000)
                if not self._note((await caller.call(operation, order, padding=20_000)).verdict(order)):
                    break
        self.slowest = max(self.slowest, time.monotonic() - began)

    def _note(self, verdict: str) -> bool:
        is_right = verdict == "right"
        self.calls, self.served = self.calls + 1, self.served + is_right
        self._report.require(is_right, f"{self._during}: the healthy caller got {verdict}")
        return is_right
