"""A gateway of the campaign's own: on loopback, under a memory cap, and watched from outside."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self

from joserfc import jwt
from joserfc.jwk import OctKey

from binary import BINARY
from clients import Caller, Http1
from report import Report

MIB = 1 << 20
LOOPBACK = "127.0.0.1"
SECRET = "a secret for the campaign's tokens alone"


def token(subject: str, seconds: int = 3600) -> str:
    claims = {"iss": "campaign", "aud": "campaign", "sub": subject, "exp": int(time.time()) + seconds}
    return jwt.encode({"alg": "HS256"}, claims, OctKey.import_key(SECRET))


async def within(seconds: float, holds: Callable[[], Awaitable[bool]]) -> bool:
    deadline = time.monotonic() + seconds
    while not await holds():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.07)
    return True


class Lab:
    """When its block ends, the gateway must have kept to its cap, said nothing of a panic, and stop cleanly."""

    def __init__(self, report: Report, apis: dict[str, dict], limits: dict, has_tls: bool, cap: int) -> None:
        self._report, self._cap = report, cap
        self.folder = Path(tempfile.mkdtemp(prefix="foregate-faults-"))
        self._errors = self.folder / "errors.txt"
        settings = {
            "listen": f"{LOOPBACK}:0",
            "admin": f"{LOOPBACK}:0",
            "threads": 2,
            "issuers": {"test": {"issuer": "campaign", "secret": SECRET}},
            "accounts": "accounts/users.yaml",
            "limits": limits,
        }
        if has_tls:
            settings["tls"] = {"cert": "cert.pem", "key": "key.pem"}
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
            command += f" -out cert.pem -subj /CN=gateway -addext subjectAltName=IP:{LOOPBACK}"
            subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
        self._has_tls, self._contexts = has_tls, {}
        for wsdl in Path(__file__).parent.glob("*.wsdl"):
            shutil.copy(wsdl, self.folder)
        self.save({"gateway": settings} | apis)

    def save(self, policies: dict[str, dict]) -> None:
        for name, policy in policies.items():
            (self.folder / f"{name}.yaml").write_text(json.dumps(policy))

    async def __aenter__(self) -> Self:
        # RLIMIT_DATA counts every private writable mapping, so past it an allocation fails and the gateway aborts.
        capped = ["sh", "-c", f'ulimit -d {self._cap // 1024} && exec "$@"', "sh", BINARY, "serve", self.folder]
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(capped, stdout=subprocess.DEVNULL, stderr=errors)

        async def has_spoken() -> bool:
            return "Listening on" in self._errors.read_text() or self.process.poll() is not None

        await within(60, has_spoken)
        self._banner = self._errors.read_text()
        ports = dict(re.findall(r"^(Listening|Admin) on \S+:(\d+)", self._banner, re.MULTILINE))
        if len(ports) < 2:
            self.process.kill()
            shutil.rmtree(self.folder)
            raise RuntimeError(f"the gateway did not start:\n{self._banner}")
        self.port, self._admin_port = int(ports["Listening"]), int(ports["Admin"])
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        require = self._report.require
        require(self.process.poll() is None, f"the gateway ended early, with {self.process.returncode}")
        if self.process.returncode is None:
            require(self.peak_memory() <= self._cap, f"the gateway's peak RSS was {self.peak_memory() // MIB}MiB")
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self.process.wait, 40)
            require(self.process.returncode == 0, f"SIGTERM gave the exit status {self.process.returncode}")
            self.process.kill()
        said = self._errors.read_text().removeprefix(self._banner)
        require(not said, f"the gateway wrote to standard error: {said[:2000]}")
        if error:
            error.add_note(f"The gateway ended with {self.process.returncode}, and said: {said[:2000]!r}")
        shutil.rmtree(self.folder)

    def tls(self, protocol: type[Caller]) -> ssl.SSLContext | None:
        if self._has_tls and protocol not in self._contexts:
            self._contexts[protocol] = ssl.create_default_context(cafile=self.folder / "cert.pem")
            self._contexts[protocol].set_alpn_protocols([protocol.alpn])
        return self._contexts.get(protocol)

    async def connect(self, protocol: type[Caller], token: str) -> Caller:
        return protocol(*await asyncio.open_connection(LOOPBACK, self.port, ssl=self.tls(protocol)), token)

    async def metric(self, series: str) -> float:
        with contextlib.closing(Http1(*await asyncio.open_connection(LOOPBACK, self._admin_port), "")) as admin:
            metrics = (await admin.request("GET", "/metrics")).body.decode()
        return float(re.search(rf"^{re.escape(series)} (\S+)", metrics, re.MULTILINE)[1])

    def memory(self) -> int:
        return self._status("VmRSS")

    def peak_memory(self) -> int:
        return self._status("VmHWM")

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def disk(self) -> int:
        size = 0
        for path in (self.folder / "data").rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def _status(self, name: str) -> int:
        return int(re.search(rf"{name}:\s+(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024
