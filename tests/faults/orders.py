"""The operations that the campaign's gateways serve, and how a call tells the mock what to do."""

import itertools
import json
import random
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

_NUMBERS = itertools.count()
_WRITTEN = re.compile(rb"~(\w*)~(\d+)~(\d+)~")


@lru_cache(maxsize=32)
def text(size: int) -> bytes:
    """It compresses to about half, so a cut falls within the compressed data."""
    return random.Random(size).randbytes(size // 2).hex().encode()


@dataclass(frozen=True)
class Order:
    """Asks for a reply of `size` characters. It travels as text, so that it passes through any operation."""

    fault: str = ""
    size: int = 200
    number: int = field(default_factory=lambda: next(_NUMBERS))

    def __str__(self) -> str:
        return f"~{self.fault}~{self.size}~{self.number}~"

    @classmethod
    def find(cls, message: bytes) -> Self | None:
        found = _WRITTEN.search(message)
        return found and cls(found[1].decode(), int(found[2]), int(found[3]))

    def request(self, padding: int = 0) -> bytes:
        return json.dumps({"text": str(self) + "a" * padding}).encode()

    def result(self) -> str:
        """No other order has the same, so a reply that reaches the wrong caller shows."""
        return f"{self.number}:{text(self.size).decode()}"


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str

    def of_api(self, suffix: str) -> Self:
        _, api, rest = self.path.split("/", 2)
        return replace(self, path=f"/{api}{suffix}/{rest}")


GET = Operation("pass-through GET", "GET", "/http/get/")
PASS = Operation("pass-through POST", "POST", "/http/post")
MAPPED = Operation("mapped", "POST", "/http/mapped")
CACHED = Operation("cached", "GET", "/http/cached/")
JOB = Operation("job", "POST", "/http/job")
CACHED_JOB = Operation("cached job", "POST", "/http/cachedJob")
SOAP = Operation("SOAP", "POST", "/soap/echo")
CACHED_SOAP = Operation("cached SOAP", "POST", "/soap/cached")
SOAP_JOB = Operation("SOAP job", "POST", "/soap/job")


def apis(backend: str, limits: dict, job: dict, cache: str = "10m") -> dict[str, dict]:
    """The policies that serve those operations, by name."""
    common = {"auth": {"issuer": ["test", "local"], "audience": "campaign"}, "limits": limits}
    http = {
        "get": {"route": "GET /get/{order}"},
        "post": {},
        "mapped": {"response": {"body": {"mapped": True}}},
        "cached": {"route": "GET /cached/{order}", "cache": cache},
        "job": {"job": job},
        "cachedJob": {"job": job, "cache": cache},
    }
    soap = {"echo": {}, "cached": {"operation": "echo", "cache": cache}, "job": {"operation": "echo", "job": job}}
    return {
        "http": common | {"backend": {"url": backend}, "operations": http},
        "soap": common | {"backend": {"url": f"{backend}/soap"}, "soap": {"wsdl": "echo.wsdl"}, "operations": soap},
    }
