"""The soak's WebSockets, and the provider behind them."""

import asyncio
import contextlib
import json
import random
from collections.abc import AsyncIterator
from http.server import BaseHTTPRequestHandler

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from background import BackgroundServer
from clients import Http1
from lab import LOOPBACK, Lab
from orders import Order
from runtimes.esp import PROJECT, Esp
from runtimes.server import PASSWORD, USERNAME
from websocket import WebSocket

TOPIC = f"{PROJECT}/orders"


class Provider(BackgroundServer):
    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.esp = Esp()

    def policy(self) -> dict:
        login = {"basic": {"username": USERNAME, "password": PASSWORD}}
        return {
            "backend": {"url": f"ws://{LOOPBACK}:{self.server_port}", "login": login},
            "stream": {"allow": [{"topics": [TOPIC], "actions": ["subscribe", "publish"]}]},
        }


class _Handler(BaseHTTPRequestHandler):
    server: Provider
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.server.esp.serve(WebSocket(self))

    def log_message(self, *_: object) -> None:
        pass


async def publish_and_receive(lab: Lab, token: str) -> None:
    """Has one message refused, and gets its own row back. Half of the sockets end with no closing handshake."""
    async with _subscribe(lab, "/events", token) as socket:
        await socket.send(json.dumps({"messageType": "SUBSCRIBE", "topic": f"{PROJECT}/prices"}))
        await _receive(socket, '"forbidden"')
        event = {"opCode": "UPSERT", "value": [{"id": 1, "symbol": (symbol := str(Order()))}]}
        await socket.send(json.dumps({"messageType": "PUBLISH", "topic": TOPIC, "event": event}))
        await _receive(socket, symbol)
        if random.getrandbits(1):
            socket.transport.abort()


async def stay_for(seconds: float, lab: Lab, token: str) -> bool:
    """Follows an API that each reload changes. Returns whether one closed the socket in that time."""
    try:
        async with _subscribe(lab, "/fleeting", token) as socket:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(_receive(socket, "what is never said"), seconds)
    except ConnectionClosed as closed:
        if not closed.rcvd or closed.rcvd.code != CloseCode.SERVICE_RESTART:
            raise
        return True
    return False


@contextlib.asynccontextmanager
async def _subscribe(lab: Lab, path: str, token: str) -> AsyncIterator[ClientConnection]:
    url, headers = f"wss://{LOOPBACK}:{lab.port}{path}", {"Authorization": f"Bearer {token}"}
    async with connect(url, additional_headers=headers, ssl=lab.tls(Http1), proxy=None) as socket:
        await socket.send(json.dumps({"messageType": "SUBSCRIBE", "topic": TOPIC}))
        await _receive(socket, '"subscribed"')
        yield socket


async def _receive(socket: ClientConnection, text: str) -> None:
    while text not in await socket.recv():
        pass
