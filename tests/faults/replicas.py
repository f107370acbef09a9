"""Three replicas take jobs while they are killed and frozen, and while PostgreSQL and Redis restart.

The backend's own ledger then shows whether a job was lost, or a call ran twice. No operation is idempotent.
FOREGATE_JOBS and FOREGATE_SEED change the trial's size and the order of its faults.
"""

import asyncio
import contextlib
import json
import os
import random
import secrets
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from replicas_ledger import Ledger, exchange, payload
from replicas_rig import LOOPBACK, MEMORY_CAP, Postgres, Redis, Replica

JOBS = int(os.environ.get("FOREGATE_JOBS", "10000"))
SEED = int(os.environ.get("FOREGATE_SEED", "1"))
KINDS = ("plain", "keyed", "polled")
CALLERS = 16
LEASE = 3
CONCURRENCY = 16
# Every fault comes at least once, and once more for each so many jobs.
JOBS_PER_ROUND = 2000
LONGEST_TRIAL = 1800


def policies(postgres: Postgres, redis: Redis, backend_port: int) -> dict[str, dict]:
    poll = {"id": "response.text", "status": "GET /status/{id}", "every": "500ms", "done": "response.text == 'done'"}
    jobs = {"plain": {}, "keyed": {}, "polled": {"poll": poll | {"output": "GET /output/{id}"}}}
    return {
        "gateway": {
            "access_log": False,
            "store": {"url": postgres.url, "secret": secrets.token_hex(32), "lease": f"{LEASE}s"},
            "redis": {"url": f"redis://{LOOPBACK}:{redis.port}", "lease": f"{LEASE}s"},
        },
        "api": {
            "auth": "none",
            "backend": {"url": f"http://{LOOPBACK}:{backend_port}", "concurrency": CONCURRENCY},
            "limits": {"rate": "5000/s"},
            "operations": {kind: {"route": f"POST /{kind}/{{name}}", "job": job} for kind, job in jobs.items()},
        },
    }


class Trial:
    def __init__(self, ledger: Ledger, postgres: Postgres, redis: Redis, replicas: list[Replica]) -> None:
        self.ledger, self.postgres, self.redis, self.replicas = ledger, postgres, redis, replicas
        self.accepted: dict[str, str] = {}
        # Calls that were told that nothing was kept, and those that were told nothing.
        self.refused: set[str] = set()
        self.in_doubt: set[str] = set()
        self.faults: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.breaches: Counter[str] = Counter()
        self._sent = self._allowed = 0
        self._random = random.Random(SEED)

    async def call(self) -> None:
        """A call with a key is sent until it is answered. One without is never sent again."""
        while len(self.accepted) < JOBS:
            if len(self.accepted) >= self._allowed:
                await asyncio.sleep(0.05)
                continue
            self._sent += 1
            kind = KINDS[self._sent % len(KINDS)]
            name = f"{kind}-{self._sent}"
            headers = "Prefer: respond-async\r\n" + (f"Idempotency-Key: {name}\r\n" if kind == "keyed" else "")
            while name not in self.accepted:
                port = random.choice(self.replicas).port
                reply = await exchange(port, f"POST /api/{kind}/{name}", 2, headers, payload(name))
                if reply and reply.status == 202:
                    self.accepted[name] = json.loads(reply.body)["id"]
                elif reply and kind == "keyed" and reply.status != 503:
                    # Its job has ended, and this is its output.
                    self.accepted[name] = ""
                else:
                    await asyncio.sleep(0.05)
                    if kind != "keyed":
                        is_refused = reply and json.loads(reply.body).get("outcome") != "unknown"
                        (self.refused if is_refused else self.in_doubt).add(name)
                        break

    async def cause_faults(self) -> None:
        kinds = [self.kill, self.freeze, self.pause, self.crash_postgres, self.restart_postgres, self.restart_redis]
        rounds = [self._random.sample(kinds, len(kinds)) for _ in range(max(1, JOBS // JOBS_PER_ROUND))]
        faults = [fault for one in rounds for fault in one]
        step = JOBS / (len(faults) + 1)
        for number, fault in enumerate(faults, 1):
            # Callers are held to a step ahead, so that every fault falls under load on any machine.
            self._allowed = (number + 0.9) * step
            while len(self.accepted) < number * step:
                await asyncio.sleep(0.01)
            await fault(self._random.choice(self.replicas))
            self.faults[fault.__doc__] += 1
        self._allowed = JOBS

    async def kill(self, replica: Replica) -> None:
        """replicas killed"""
        await replica.stop(signal.SIGKILL)
        await replica.start()

    async def freeze(self, replica: Replica, seconds: float = 2.5 * LEASE) -> None:
        """frozen past their lease"""
        replica.signal(signal.SIGSTOP)
        await asyncio.sleep(seconds)
        replica.signal(signal.SIGCONT)

    async def pause(self, replica: Replica) -> None:
        """frozen for about their lease"""
        await self.freeze(replica, self._random.uniform(0.7, 1.3) * LEASE)

    async def crash_postgres(self, _: Replica) -> None:
        """PostgreSQL crashes"""
        await self.postgres.stop(signal.SIGQUIT)
        await self.postgres.start()

    async def restart_postgres(self, _: Replica) -> None:
        """PostgreSQL stops longer than the lease"""
        await self.postgres.stop(signal.SIGINT)
        await asyncio.sleep(1.5 * LEASE)
        await self.postgres.start()

    async def restart_redis(self, _: Replica) -> None:
        """Redis restarts"""
        await self.redis.stop(signal.SIGKILL)
        await asyncio.sleep(1)
        await self.redis.start()

    async def check(self, jobs: Iterator[tuple[str, str]]) -> None:
        for name, job in jobs:
            port = random.choice(self.replicas).port
            if job:
                reply = await exchange(port, f"GET /jobs/{job}/output", 60)
            else:
                reply = await exchange(
                    port, f"POST /api/keyed/{name}", 60, f"Idempotency-Key: {name}\r\n", payload(name)
                )
            if reply and reply.status == 200:
                is_right = reply.body == payload(name) and self.ledger.calls[name] > 0
                self.statuses["succeeded" if is_right else "wrong"] += 1
            elif reply and reply.status == 502 and json.loads(reply.body)["outcome"] == "unknown":
                self.statuses["unknown"] += 1
            else:
                self.statuses["lost"] += 1
                self.breaches[f"an accepted job gave {reply and (reply.status, reply.body[:120])}"] += 1

    async def figures(self) -> dict[str, str]:
        started = time.monotonic()
        await asyncio.gather(self.cause_faults(), *(self.call() for _ in range(CALLERS)))
        while await self.postgres.count("SELECT count(*) FROM jobs WHERE finished IS NULL"):
            await asyncio.sleep(1)
        seconds, jobs = time.monotonic() - started, iter(self.accepted.items())
        await asyncio.gather(*(self.check(jobs) for _ in range(CALLERS)))

        calls, logs = self.ledger.calls, "".join(replica.log.read_text() for replica in self.replicas)
        must_be_zero = {
            "Lost": self.statuses["lost"],
            "With a wrong input or output": self.statuses["wrong"] + len(self.ledger.garbled),
            "Calls that ran twice": sum(count > 1 for count in calls.values()),
            "Calls that ran after a plain refusal": len(self.refused & calls.keys()),
        }
        self.breaches += Counter(must_be_zero)
        self.breaches["panics"] = logs.count("panicked")
        self.breaches["deadlocks"] = self.postgres.log.read_text().count("deadlock detected")
        self.breaches["callers' counts that are wrong"] = await self.postgres.count(
            "SELECT count(*) FROM callers WHERE unfinished <> 0"
        )
        # Only a call in flight at a replica that is lost may end so.
        lost_replicas = self.faults[self.kill.__doc__] + logs.count('"lease_lost"')
        self.breaches["needlessly unknown"] = max(0, self.statuses["unknown"] - 2 * CONCURRENCY * lost_replicas)
        for replica in self.replicas:
            metrics = (await exchange(replica.admin_port, "GET /metrics", 30)).body
            self.breaches["a replica did not recover"] += b"store_up 1" not in metrics or b"redis_up 1" not in metrics
            self.breaches["a replica did not stop cleanly"] += await replica.stop(signal.SIGTERM) != 0
            self.breaches["a replica's peak RSS passed the cap"] += replica.peak_memory > MEMORY_CAP
        taken_over = await self.postgres.count("SELECT count(*) FROM jobs WHERE fence > 1")
        self.breaches["no job was taken over"] += not taken_over
        return {
            "Faults": ", ".join(f"{count} {fault}" for fault, count in sorted(self.faults.items())),
            "Jobs accepted": f"{len(self.accepted):,} in {seconds:.0f}s",
            "Taken over": f"{taken_over:,}",
            "Succeeded": f"{self.statuses['succeeded']:,}",
            "In flight at a lost replica, and so `unknown`": f"{self.statuses['unknown']:,}",
            **{name: str(count) for name, count in must_be_zero.items()},
            "Calls with no key: refused, and unanswered": f"{len(self.refused):,} and {len(self.in_doubt):,}",
            "A replica's peak RSS": f"{max(replica.peak_memory for replica in self.replicas) >> 20}MiB",
        }


async def conduct(home: Path) -> dict[str, str]:
    ledger = Ledger()
    backend = await asyncio.start_server(ledger.serve, LOOPBACK, 0)
    with contextlib.closing(backend), contextlib.ExitStack() as processes:
        postgres = processes.enter_context(contextlib.closing(Postgres(home / "postgres")))
        redis = processes.enter_context(contextlib.closing(Redis(home / "redis")))
        files = policies(postgres, redis, backend.sockets[0].getsockname()[1])
        replicas = [processes.enter_context(contextlib.closing(Replica(home / name, files))) for name in "abc"]
        await asyncio.gather(postgres.start(), redis.start())
        await asyncio.gather(*(replica.start() for replica in replicas))
        trial = Trial(ledger, postgres, redis, replicas)
        async with asyncio.timeout(LONGEST_TRIAL):
            figures = await trial.figures()
    assert not +trial.breaches, f"{dict(+trial.breaches)}\n{json.dumps(figures, indent=1)}"
    return figures


def run() -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="foregate-replicas-") as home:
        # PostgreSQL's user must reach its folder.
        os.chmod(home, 0o711)
        return asyncio.run(conduct(Path(home)))
