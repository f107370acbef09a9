"""A Stambia runtime with three deliveries, by REST and by SOAP."""

import json
from pathlib import Path
from xml.etree import ElementTree

import soap

from .legacy import quote
from .server import Reply, Request, StandIn

WSDL = Path(__file__).with_name("stambia.wsdl")
NAMESPACE = "urn:example:deliveries"


class Stambia(StandIn):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[str] = []

    def answer(self, request: Request) -> Reply:
        match request.method, request.segments:
            case _, ["rest", "StambiaDeliveryService", "2", "refresh" | "quote" | "reverse" as delivery, *parameters]:
                self.runs.append(delivery)
                reply = _run(delivery, parameters, request)
                return Reply(200) if request.headers["X-asynchronous"] == "true" else reply
            case "GET", ["wsi", "DeliverableService"] if "WSDL" in request.query:
                # The address lacks its path, as the real one may.
                return Reply(200, WSDL.read_text().replace("http://stambia.invalid", self.url).encode(), "text/xml")
            case "POST", ["wsi", "DeliverableService"]:
                return self.run_by_soap(request)
        return Reply(404)

    def run_by_soap(self, request: Request) -> Reply:
        wrapper = ElementTree.fromstring(request.body).find(f"{{{soap.ENVELOPE}}}Body/*")
        delivery = soap.local_name(wrapper).removesuffix("Input")
        self.runs.append(delivery)
        try:
            if request.headers["SOAPAction"] != f'"{delivery}"':
                raise soap.Fault("The SOAPAction is not the operation's name")
            waits = delivery == "quote" and wrapper.get("pAsynchronous") != "true"
            outputs = soap.write("total", quote(soap.children(wrapper))["total"]) if waits else ""
            start = f'<d:{delivery}Output xmlns:d="{NAMESPACE}" pSessionId="session-{len(self.runs)}">'
            status, body = 200, f"{start}{outputs}</d:{delivery}Output>"
        except soap.Fault as fault:
            status, body = 500, soap.write("soap:Fault", {"faultcode": "soap:Server", "faultstring": str(fault)})
        envelope = f'<soap:Envelope xmlns:soap="{soap.ENVELOPE}"><soap:Body>{body}</soap:Body></soap:Envelope>'
        return Reply(status, envelope.encode(), "text/xml")


def _run(delivery: str, parameters: list[str], request: Request) -> Reply:
    if delivery == "refresh":
        return Reply(200)
    if delivery == "reverse":
        return Reply(200, request.body[::-1], "application/octet-stream")
    given = {"currency": parameters[0] if parameters else None, "customer": request.headers["X-Customer"]}
    try:
        priced = quote(json.loads(request.body) | {name: value for name, value in given.items() if value})
    except soap.Fault as fault:
        return Reply(500, str(fault).encode())
    headers = {"X-Currency": priced.pop("currency")}
    return Reply(201, json.dumps(priced, default=float).encode(), "application/json", headers)
