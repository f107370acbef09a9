"""The SOAP service that policies/wsdl/orders.wsdl describes. Its orders live in memory."""

import time
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

from soap import Fault, Message, Operation, repeated

NAMESPACE = "urn:example:orders"
# The first integer that a 64-bit float, and so JavaScript, cannot hold.
FIRST_ID = 9007199254740993
CLOSING_SECONDS = 3


class Orders:
    def __init__(self) -> None:
        self.ids = count(FIRST_ID)
        self.orders: dict[int, Message] = {}
        self.operations: dict[str, Operation] = {
            "getOrder": self.get_order,
            "listOrders": self.list_orders,
            "placeOrder": self.place_order,
            "cancelOrder": self.cancel_order,
            "closeBooks": self.close_books,
        }
        tea = {"sku": "TEA-001", "quantity": "3", "price": "4.50"}
        pot = {"sku": "POT-007", "quantity": "1", "price": "29.90"}
        invoice = {"invoice": {"due": "2026-03-31", "paid": "0"}}
        first = self.place_order({"customer": "Café Zoë", "line": [tea], "payment": invoice})
        first.update(placed="2026-03-01T10:00:00Z")
        second = self.place_order({"customer": "Leaf & Cup", "line": [tea, pot], "payment": {"voucher": "007"}})
        second.update(placed="2026-03-02T16:30:00+01:00", status="shipped")

    def get_order(self, request: Message) -> Message:
        number = int(request["id"])
        if number not in self.orders:
            raise Fault(f"There is no order {number}", OrderNotFound={"id": number})
        return self.orders[number]

    def list_orders(self, request: Message) -> Message:
        wanted = request.get("status")
        return {"order": [order for order in list(self.orders.values()) if wanted in (None, order["status"])]}

    def place_order(self, request: Message) -> Message:
        lines = repeated(request["line"])
        order = {
            "id": next(self.ids),
            "status": "open",
            "placed": datetime.now(UTC).isoformat(timespec="seconds"),
            "customer": request["customer"],
            "line": lines,
            "payment": request["payment"],
            "total": f"{sum(Decimal(line['price']) * int(line['quantity']) for line in lines):.2f}",
        }
        self.orders[order["id"]] = order
        return order

    def cancel_order(self, request: Message) -> Message:
        order = self.get_order(request)
        if order["status"] != "open":
            raise Fault(f"The order is already {order['status']}", OrderClosed={"status": order["status"]})
        order["status"] = "cancelled"
        return order

    def close_books(self, _: Message) -> Message:
        time.sleep(CLOSING_SECONDS)
        totals = [Decimal(order["total"]) for order in list(self.orders.values()) if order["status"] != "cancelled"]
        return {"orders": len(totals), "takings": f"{sum(totals):.2f}"}
