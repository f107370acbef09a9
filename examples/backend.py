"""Everything behind the demo's gateway, on one port: the SOAP service, a plain HTTP one, and an ESP provider."""

import json
import shutil
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orders
import soap
from background import BackgroundServer
from runtimes.esp import Esp
from websocket import WebSocket

POLICIES = Path(__file__).resolve().parent.parent / "policies"
# The one that the policies name.
PORT = 8081
STOCK = [{"sku": "TEA-001", "in_stock": 120}, {"sku": "POT-007", "in_stock": 4}]


class Backend(BackgroundServer):
    """Serves in the background for the length of a `with` block. Port 0 picks a free one."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.orders = orders.Orders()
        self.esp = Esp()

    def policies(self, scratch: Path) -> Path:
        """A copy of the demo's policy folder that serves this backend."""
        copy = shutil.copytree(POLICIES, scratch / "policies")
        for file in copy.glob("*.yaml"):
            file.write_text(file.read_text().replace(f"127.0.0.1:{PORT}", f"127.0.0.1:{self.server_port}"))
        return copy


class Handler(BaseHTTPRequestHandler):
    server: Backend
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/OrderService":
            self.reply(*soap.answer(request, orders.NAMESPACE, self.server.orders.operations), "text/xml")
        else:
            self.reply_not_found()

    def do_GET(self) -> None:
        pages = {"/warehouse/items": STOCK}
        pages |= {f"/warehouse/items/{item['sku']}": item for item in STOCK}
        if self.path == "/" and "Sec-WebSocket-Key" in self.headers:
            self.server.esp.serve(WebSocket(self))
        elif page := pages.get(urlsplit(self.path).path):
            self.reply(200, json.dumps(page))
        else:
            self.reply_not_found()

    do_HEAD = do_GET

    def reply_not_found(self) -> None:
        self.reply(404, json.dumps({"error": "not found"}))

    def reply(self, status: int, text: str, media_type: str = "application/json") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            # The gateway hangs up on a job that is cancelled.
            with suppress(ConnectionError):
                self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """The gateway logs each call already."""


if __name__ == "__main__":
    server = Backend(int(sys.argv[1]) if sys.argv[1:] else PORT)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
