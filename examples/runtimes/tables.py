"""A backend of the kind that InfoLink reads: tables behind a session, which ends after a few calls."""

import json
import secrets
from typing import Any

from .server import PASSWORD, USERNAME, Reply, Request, StandIn

CALLS_IN_A_SESSION = 3


class Tables(StandIn):
    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[str, dict[str, Any]] = {str(key): {"key": str(key), "name": f"row {key}"} for key in range(450)}
        # How many calls each session has left.
        self.sessions: dict[str, int] = {}

    def answer(self, request: Request) -> Reply:
        given, session = json.loads(request.body or "{}"), request.query.get("session", "")
        match request.method, request.segments:
            case "POST", ["v1", "session"] if given == {"user": USERNAME, "password": PASSWORD}:
                self.sessions[session := secrets.token_hex()] = CALLS_IN_A_SESSION
                return Reply.json(200, {"sessionId": session, "ttl": 600})
            case _ if not self.sessions.get(session):
                return Reply(404, b"Session expired")
            case "PUT" | "DELETE", ["v1", "session"]:
                self.sessions[session] = CALLS_IN_A_SESSION if request.method == "PUT" else 0
                return Reply(204)
            case _, ["v1", verb, table]:
                self.sessions[session] -= 1
                known = table == "crm.people"
                return Reply.json(200, self.do(verb, request.query, given) if known else {"error": f"No table {table}"})
        return Reply(404)

    def do(self, verb: str, query: dict[str, str], given: dict[str, Any]) -> dict[str, Any]:
        if "key" in given and given["key"] not in self.rows:
            return {"error": f"No row {given['key']}"}
        match verb:
            case "describe":
                return {"columns": [{"name": "key", "type": "text"}, {"name": "name", "type": "text"}]}
            case "select":
                rows = list(self.rows.values())[int(query["skip"]) :]
                return {"rows": rows[: int(query["top"])], "count": len(self.rows)}
            case "delete":
                return {"row": self.rows.pop(given["key"])}
            case _:
                key = given.get("key", secrets.token_hex(4))
                self.rows[key] = given["row"] | {"key": key}
                return {"row": self.rows[key]}
