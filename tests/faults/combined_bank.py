"""A backend with sessions, which writes down all that it does, and the policies in front of it."""

import asyncio
import base64
import json
import random
import secrets
from collections import Counter

from mock_backend import ENVELOPE, Line, Mock, Request
from orders import Order

CONCURRENCY = 4
BASIC = "Basic " + base64.b64encode(b"gateway:a fixed password").decode()
INTERNAL = "for the bank alone"


def statement(owner: str, tenant: str, order: Order) -> str:
    """No other caller, tenant or order has the same."""
    return f"{owner}/{tenant}/{order.result()}"


class Bank(Mock):
    def __init__(self) -> None:
        super().__init__()
        self.sessions: set[str] = set()
        self.logins = 0
        # The work that was done, by the caller that the gateway named.
        self.ledger: Counter[tuple[str, Order]] = Counter()
        self.forbidden: Counter[Order] = Counter()

    async def answer(self, request: Request, line: Line, is_reused: bool) -> None:
        session, order = request.headers.get("x-session"), request.order
        if request.target.endswith("/login"):
            self.sessions.add(session := secrets.token_hex(16))
            self.logins += 1
            return await line.send(line.sized(b'{"session": "%b"}' % session.encode()))
        if request.target.endswith("/logout"):
            self.sessions.discard(session)
            return await line.send(line.sized(b"{}"))
        is_known = request.headers.get("authorization") == BASIC if request.is_soap else session in self.sessions
        if not is_known or order.fault == "forbidden":
            self.forbidden[order] += is_known
            return await line.send(line.sized(b"", status=401))

        owner = request.headers["x-owner"]
        self.ledger[owner, order] += 1
        await asyncio.sleep(random.uniform(0, 0.02))
        text = statement(owner, request.headers.get("x-tenant", ""), order)
        if request.is_soap:
            return await line.send(line.sized(text.encode().join(ENVELOPE)))
        private = ["Cache-Control: private, no-store"] * (order.fault == "private")
        await line.send(line.sized(json.dumps({"text": text, "internal": INTERNAL}).encode(), *private))


def policies(backend: str, edition: int) -> dict[str, dict]:
    """Each edition changes a limit and a mapping, and every fourth the session's password."""
    session = {
        "open": {"to": "POST /login", "body": {"user": "gateway", "password": f"password number {edition // 4}"}},
        "token": "response.body.session",
        "send": {"header": "X-Session"},
        "close": "POST /logout",
    }
    common = {
        "auth": {"issuer": "test", "audience": "campaign"},
        "limits": {"timeout": f"{20 + edition % 2}s"},
        "request": {"headers": {"X-Owner": "caller.sub"}},
        "cache": "60s",
    }
    basic, job = {"username": "gateway", "password": "a fixed password"}, {"wait": "0s"}
    operations = {
        "pay": {"job": job},
        "payNow": {},
        "balance": {"route": "GET /accounts/{order}"},
        "profile": {
            "route": "GET /profiles/{order}",
            "cache": {"ttl": "60s", "shared": True},
            "response": {"headers": {"Cache-Control": None}},
        },
    }
    return {
        "bank": common
        | {
            "backend": {"url": backend, "login": {"session": session}, "concurrency": CONCURRENCY},
            "response": {"body": {"internal": None}, "headers": {"X-Edition": f"'{edition}'"}},
            "operations": operations,
        },
        "soap": common
        | {
            "backend": {"url": f"{backend}/soap", "login": {"basic": basic}, "concurrency": CONCURRENCY},
            "soap": {"wsdl": "echo.wsdl"},
            "operations": {"pay": {"operation": "echo", "job": job}},
        },
    }
