"""A healthy caller whose latency is measured. It and its backend have a process apart from the load's."""

import asyncio
import gc
import itertools
import multiprocessing
import time
from collections import Counter, deque
from multiprocessing.connection import Connection
from typing import NamedTuple

from clients import Http1
from healthy import CALL_TIMEOUT, HEALTHY
from lab import LOOPBACK, token
from mock_backend import Mock
from orders import MAPPED, PASS, SOAP, Operation, Order

CALLS_PER_SECOND = 100
# The larger is charged to the budget.
SIZES = (200, 20_000)


class Experience(NamedTuple):
    verdicts: Counter[str]
    seconds: list[float]

    def percentile(self, share: float) -> float:
        return sorted(self.seconds)[int(share * (len(self.seconds) - 1))]


class Bystander:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self.backend: str = self._pipe.recv()

    def start(self, port: int) -> None:
        self._pipe.send(port)

    def stop(self) -> Experience:
        self._pipe.send(None)
        return self._pipe.recv()

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _main(pipe: Connection) -> None:
    async def serve() -> None:
        async with Mock() as mock:
            pipe.send(mock.url)
            while True:
                pipe.send(await _keep_calling(await asyncio.to_thread(pipe.recv), pipe))

    # A full collection would count as the gateway's latency.
    gc.freeze()
    asyncio.run(serve())


async def _keep_calling(port: int, pipe: Connection) -> Experience:
    """Calls start on time whatever became of earlier ones, so a stall counts once for each call that it holds up."""
    experience, own_token = Experience(Counter(), []), token(HEALTHY)
    idle: deque[Http1] = deque()

    async def call(operation: Operation, size: int) -> None:
        order, began = Order(HEALTHY, size), time.monotonic()
        try:
            async with asyncio.timeout(CALL_TIMEOUT):
                # Several connections take turns, so that each of the gateway's threads has some.
                caller = (
                    idle.popleft()
                    if len(idle) > 8
                    else Http1(*await asyncio.open_connection(LOOPBACK, port), own_token)
                )
                verdict = (await caller.call(operation, order, padding=size)).verdict(order)
            if verdict == "right":
                idle.append(caller)
            else:
                caller.close()
        except OSError as error:
            verdict = type(error).__name__
        experience.seconds.append(time.monotonic() - began)
        experience.verdicts[verdict if verdict == "right" else f"{verdict} for {size:,} bytes, {operation.name}"] += 1

    async with asyncio.TaskGroup() as calls:
        for operation, size in itertools.cycle(itertools.product((PASS, SOAP, MAPPED), SIZES)):
            calls.create_task(call(operation, size))
            await asyncio.sleep(1 / CALLS_PER_SECOND)
            if pipe.poll():
                break
    pipe.recv()
    for caller in idle:
        caller.close()
    return experience
