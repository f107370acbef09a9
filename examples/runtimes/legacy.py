"""The SOAP service behind the faces: see policies/recipes/wsdl/legacy.wsdl."""

import base64
from decimal import Decimal

import soap

from .server import Reply, Request, StandIn

NAMESPACE = "urn:example:legacy"
PRICES = {"tea": Decimal("4.10")}


def run_load(load: soap.Message) -> soap.Message:
    variables = {variable["name"]: variable["value"] for variable in soap.repeated(load.get("variable", []))}
    return {"result": variables.get("RESULT", "SUCCESS")}


def quote(order: soap.Message) -> soap.Message:
    if order["product"] not in PRICES:
        raise soap.Fault(f"There is no product {order['product']}")
    priced = {"total": PRICES[order["product"]] * int(order["quantity"]), "currency": order.get("currency", "EUR")}
    return priced | {name: order[name] for name in ["customer"] if name in order}


def reverse(file: soap.Message) -> soap.Message:
    return {"content": base64.b64encode(base64.b64decode(file["content"])[::-1]).decode()}


class Legacy(StandIn):
    """The configurations `slow` and `endless` take until `release` is called, and `error` is a fault."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[str, soap.Message]] = []
        self.released: set[str] = {"echo"}

    def answer(self, request: Request) -> Reply:
        self.calls.append(soap.read(request.body))
        operations = {"runLoad": run_load, "process": self.process, "refresh": dict, "quote": quote, "reverse": reverse}
        status, envelope = soap.answer(request.body, NAMESPACE, operations)
        return Reply(status, envelope.encode(), "text/xml; charset=utf-8")

    def process(self, job: soap.Message) -> soap.Message:
        if job["config"] == "error":
            raise soap.Fault("The job failed")
        self.lock.wait_for(lambda: job["config"] in self.released)
        return {"contentType": job["contentType"], "message": job["message"]}

    def release(self, config: str) -> None:
        with self.lock:
            self.released.add(config)
            self.lock.notify_all()
