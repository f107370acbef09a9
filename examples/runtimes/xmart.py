"""WHO xMart's external API, and the Azure AD endpoint that gives its tokens.

A batch moves on by one step each time that it is asked about.
"""

import email
import json
import secrets
from dataclasses import dataclass
from email.policy import HTTP
from urllib.parse import parse_qsl

from .server import PASSWORD, USERNAME, Reply, Request, StandIn

RESOURCE = "api://xmart-external"
MART = "DEMO"
FIRST_BATCH = 10223
STEPS = [
    "NONE",
    "INITIATING",
    "STAGE_QUEUING",
    "STAGING",
    "PREVIEWING",
    "APPROVING",
    "COMMIT_QUEUING",
    "COMMITTING",
    "FINALIZING",
    "COMPLETED",
]
NOT_VARIABLES = {"martCode", "originCode", "comment", "inputValuesJson", "tableCode", "sourceTableName"}


@dataclass
class Batch:
    origin: str
    # `RESULT` among them chooses how the batch ends.
    variables: dict[str, str]
    table: str | None
    file: bytes | None
    step: int = 0


class XMart(StandIn):
    def __init__(self) -> None:
        super().__init__()
        self.batches: dict[int, Batch] = {}
        # What each token is for.
        self.resources: dict[str, str] = {}

    def answer(self, request: Request) -> Reply:
        match request.method, request.segments:
            case "POST", [_, "oauth2", "token"]:
                return self.issue_token(dict(parse_qsl(request.body.decode())))
            case _ if self.resources.get(request.token) != RESOURCE:
                return Reply(401)
            case "GET" | "POST", ["xmart4", "external", "origin", "start"]:
                return self.start(request)
            case "GET", ["xmart4", "external", "batch", number, "status"] if int(number) in self.batches:
                return self.status(int(number))
        return Reply(404)

    def issue_token(self, form: dict[str, str]) -> Reply:
        given = [form.get(name) for name in ["grant_type", "client_id", "client_secret"]]
        if given != ["client_credentials", USERNAME, PASSWORD]:
            return Reply.json(401, {"error": "invalid_client"})
        token = secrets.token_hex()
        self.resources[token] = form.get("resource", "")
        return Reply.json(200, {"token_type": "Bearer", "expires_in": "3599", "access_token": token})

    def start(self, request: Request) -> Reply:
        query, file = request.query, _uploaded_file(request)
        if not query.get("martCode") or not query.get("originCode"):
            return _refusal("martCode and originCode are required")
        if query["martCode"] != MART:
            return _refusal(f"Mart '{query['martCode']}' was not found")
        if query["originCode"] == "SYS_DATA_LOAD" and not (file and query.get("tableCode")):
            return _refusal("A data load needs a file and a tableCode")
        variables = {name: value for name, value in query.items() if name not in NOT_VARIABLES}
        variables |= json.loads(query.get("inputValuesJson", "{}"))
        number = FIRST_BATCH + len(self.batches)
        self.batches[number] = Batch(query["originCode"], variables, query.get("tableCode"), file)
        return Reply.json(200, {"BatchID": number, "Success": True, "ErrorMessage": ""})

    def status(self, number: int) -> Reply:
        batch = self.batches[number]
        step, batch.step = STEPS[batch.step], min(batch.step + 1, len(STEPS) - 1)
        result = batch.variables.get("RESULT", "SUCCESS") if step == "COMPLETED" else None
        status = {
            "BatchID": number,
            "ProcessStepCode": step,
            "ProcessResultCode": result,
            "MartCode": MART,
            "OriginCode": batch.origin,
            "PipelineCode": batch.origin,
            "OriginTitle": batch.origin.title(),
            "ProcessStepTitle": step.title(),
            "ProcessResultTitle": result and result.title(),
        }
        return Reply.json(200, status)


def _refusal(message: str) -> Reply:
    """With HTTP 200, as xMart gives it."""
    return Reply.json(200, {"BatchID": 0, "Success": False, "ErrorMessage": message})


def _uploaded_file(request: Request) -> bytes | None:
    form = email.message_from_bytes(
        f"Content-Type: {request.content_type}\r\n\r\n".encode() + request.body, policy=HTTP
    )
    files = (part for part in form.iter_parts() if part.get_param("name", header="content-disposition") == "file")
    return next((part.get_payload(decode=True) for part in files), None)
