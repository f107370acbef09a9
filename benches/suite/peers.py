"""Foregate and its peers, in front of one backend and with the same work to do."""

import json
from dataclasses import replace

from . import messages
from .lab import FIXTURES, LOAD_CORE, MEASURED_CORE, ROOT, Lab, Server, run_last
from .tokens import Issuer

PLAIN = json.dumps({"text": "x" * 988}).encode()
REPLIES = {"small": messages.orders(3), "large": messages.orders(400)}
# The input of GetOrders.
CUSTOMER = {"customer": 42}


class Peers:
    """Each method starts a server."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.issuer = lab, Issuer(lab.folder)
        (lab.folder / "plain.json").write_bytes(PLAIN)
        for name, message in REPLIES.items():
            (lab.folder / f"{name}.xml").write_bytes(message.soap)
        self.backend = start_nginx(lab, "backend", LOAD_CORE)
        # Small calls would wait in a backend that is busy sending 10 MB.
        self.huge_backend = start_nginx(lab, "backend", LOAD_CORE)
        run_last(self.huge_backend.process.pid)

    def foregate(self, access_log: bool = False) -> Server:
        ports = {"backend": self.backend.port, "huge_backend": self.huge_backend.port}
        for policy in (FIXTURES / "proxy/policies").iterdir():
            self.lab.configure(f"proxy/policies/{policy.name}", **ports, access_log=json.dumps(access_log))
        return self.lab.foregate("proxy/policies")

    def nginx(self) -> Server:
        return start_nginx(self.lab, "nginx", MEASURED_CORE, backend=self.backend.port)

    def haproxy(self) -> tuple[Server, Server]:
        """Its open port, and the one that checks tokens."""
        port, guarded_port = self.lab.free_port(), self.lab.free_port()
        config = self.lab.configure(
            "proxy/haproxy.cfg", port=port, guarded_port=guarded_port, backend=self.backend.port
        )
        guarded = self.lab.start("HAProxy", guarded_port, "haproxy", "-db", "-f", config)
        return replace(guarded, port=port), guarded

    def node_soap(self) -> Server:
        port, script = self.lab.free_port(), FIXTURES / "proxy/node-soap.cjs"
        arguments = [ROOT / "target/node/node_modules", FIXTURES / "literal.wsdl", str(self.backend.port), str(port)]
        return self.lab.start("node-soap", port, "node", script, *arguments)


def start_nginx(lab: Lab, name: str, core: int, **values: object) -> Server:
    port = lab.free_port()
    lab.configure("proxy/common.conf")
    config = lab.configure(f"proxy/{name}.conf", port=port, **values)
    one_process = f"daemon off; master_process off; pid {lab.folder}/{name}.pid;"
    return lab.start(name, port, "nginx", "-e", "stderr", "-c", config, "-g", one_process, core=core)
