"""The processes of the replicas' trial: PostgreSQL, Redis and gateways, each on a free port of loopback."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from binary import BINARY

LOOPBACK = "127.0.0.1"
MEMORY_CAP = 512 << 20
# PostgreSQL refuses to run as root.
SERVER_USER = 65534 if os.getuid() == 0 else None


def postgres_program(name: str) -> str:
    """Finds one of PostgreSQL's programs. Debian keeps them off the path, by version."""
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))


class Process:
    """It keeps its port and its log through restarts, and the system ends it if the trial dies."""

    ready: str
    last_signal = signal.SIGKILL
    user: int | None = None

    def __init__(self, folder: Path) -> None:
        self.folder, self.log = folder, folder / "log"
        folder.mkdir()
        self.log.touch()
        self._process: subprocess.Popen | None = None
        # Bound and never listening, so that no one else is given the port while the process is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind((LOOPBACK, 0))
        self.port = self._reserved.getsockname()[1]

    def command(self) -> list:
        raise NotImplementedError

    async def start(self) -> None:
        starts = self.log.read_text().count(self.ready)
        guard = ["setpriv", "--pdeathsig", self.last_signal.name]
        if self.user is not None:
            guard += ["--reuid", self.user, "--regid", self.user, "--clear-groups"]
        with self.log.open("a") as log:
            command = [str(word) for word in guard + self.command()]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        async with asyncio.timeout(120):
            while self.log.read_text().count(self.ready) == starts:
                assert self._process.poll() is None, (
                    f"{self.folder.name} did not start:\n{self.log.read_text()[-2000:]}"
                )
                await asyncio.sleep(0.05)

    def signal(self, number: int) -> None:
        assert self._process.poll() is None, f"{self.folder.name} ended by itself:\n{self.log.read_text()[-2000:]}"
        self._process.send_signal(number)

    async def stop(self, number: int) -> int:
        self.signal(number)
        return await asyncio.to_thread(self._process.wait, 60)

    def close(self) -> None:
        if self._process:
            self._process.send_signal(self.last_signal)
            self._process.wait()
        self._reserved.close()


class Postgres(Process):
    ready = "ready to accept connections"
    # An immediate shutdown, after which it recovers as from a crash.
    last_signal = signal.SIGQUIT
    user = SERVER_USER

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if self.user is not None:
            shutil.chown(folder, self.user, self.user)
        initdb = [postgres_program("initdb"), *["--no-sync", "--auth", "trust", "-U", "postgres", "-E", "UTF8", "data"]]
        subprocess.run(initdb, cwd=folder, user=self.user, env={"LC_ALL": "C"}, check=True, capture_output=True)
        self.url = f"postgres://postgres@{LOOPBACK}:{self.port}/postgres"

    def command(self) -> list:
        return [postgres_program("postgres"), "-D", "data", "-h", LOOPBACK, "-p", self.port, "-k", ""]

    async def count(self, sql: str) -> int:
        psql = [postgres_program("psql"), "-XqAt", "-d", self.url, "-c", f"SET search_path = foregate; {sql}"]
        return int((await asyncio.to_thread(subprocess.run, psql, check=True, capture_output=True)).stdout)


class Redis(Process):
    ready = "Ready to accept connections"

    def command(self) -> list:
        return ["redis-server", "--bind", LOOPBACK, "--port", self.port, "--save", ""]


class Replica(Process):
    ready = "Listening on"

    def __init__(self, folder: Path, policies: dict[str, dict]) -> None:
        super().__init__(folder)
        self.peak_memory = 0
        for name, policy in policies.items():
            (folder / f"{name}.yaml").write_text(json.dumps(policy))

    def command(self) -> list:
        ports = ["--listen", f"{LOOPBACK}:{self.port}", "--admin", f"{LOOPBACK}:0"]
        return ["prlimit", f"--data={MEMORY_CAP}", BINARY.resolve(), "serve", ".", "--threads", "2", *ports]

    async def stop(self, number: int) -> int:
        # One that has ended by itself has no such line, and stopping it says so.
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        if peak := re.search(r"VmHWM:\s+(\d+) kB", status):
            self.peak_memory = max(self.peak_memory, int(peak[1]) * 1024)
        return await super().stop(number)

    @property
    def admin_port(self) -> int:
        return int(re.findall(r"^Admin on \S+:(\d+)", self.log.read_text(), re.MULTILINE)[-1])
