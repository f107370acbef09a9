"""The heavy calls of the `budget` part, each with what must come of it, and the mixes that they are sent in."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any
from urllib.parse import parse_qsl

# The first of each is near the default limit. The others fit the budget, so that many at once fill it.
REQUESTS = (10_000_000, 2_000_000, 200_000)
REPLIES = (48_000_000, 9_600_000, 900_000)
# For JSON whose XML is more than twice as large.
GROWING = (4_000_000, 200_000)
# What a mapping multiplies. 14KB is less than a request may hold uncharged.
SEEDS = (220_000, 14_000, 8_000, 2_000)
INVALID, FAULT = "400 invalid_request", "502 soap_fault answered"


@dataclass(frozen=True)
class Load:
    """A call that sends a large message or, with `is_reply`, orders one."""

    path: str
    shape: str
    # What the other side must get, from the message: a value, or its JSON.
    becomes: Callable[[bytes], Any] = bytes
    sizes: tuple[int, ...] = REQUESTS
    is_reply: bool = False
    # `gzip` or `chunked`, and for a reply `paged` or `error` too.
    how: str = ""
    answer: str = "200"
    has_key: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, [self.how, self.shape, "from" if self.is_reply else "to", self.path]))


def reply(path: str, shape: str, becomes: Callable[[bytes], Any] = bytes, **rest: Any) -> Load:
    return Load(path, shape, becomes, **{"sizes": REPLIES, "is_reply": True} | rest)


def marked(message: bytes) -> bytes:
    return message[:-1] + b',"note":"mapped"}'


def each_row(change: Callable[[dict, dict], dict]) -> Callable[[bytes], dict]:
    def becomes(message: bytes) -> dict:
        whole = json.loads(message)
        return whole | {"row": [change(row, whole) for row in whole["row"]]}

    return becomes


def made(make: Callable[[Any], Any], read: Callable[[bytes], Any] = json.loads) -> Callable[[bytes], dict]:
    return lambda message: {"made": make(read(message))}


copied = each_row(lambda _, whole: {"name": whole["text"]})
stripped = each_row(lambda row, _: {"id": row["id"]})


class Manner(Enum):
    PROMPT = auto()
    # Reads the reply's head, and the rest only when the round is over.
    READS_LATE = auto()
    # Keeps the body's last byte back until then.
    SENDS_LATE = auto()
    HANGS_UP = auto()


@dataclass(frozen=True)
class Mix:
    loads: list[Load]
    manners: tuple[Manner, ...] = (Manner.PROMPT,)
    connections: int = 24
    # A round lasts a fixed time, unless it has a number of calls. Then the backend answers none until all are sent.
    calls: int | None = None


SOAP_FACADES = ("/json-face/soap", "/xml-face/soap")
TREES = ("nested", "empty", "tiny", "keys")
FAILS_SCHEMA = {"nested": INVALID}
FAILS_WSDL = FAILS_SCHEMA | {"keys": INVALID}

MIXES = {
    "amplify": Mix(
        [
            *(Load(f"/{api}/copyIn", "wide", copied, SEEDS) for api in ("json", "xml")),
            reply("/json/copyOut", "wide", copied, sizes=SEEDS),
            Load("/json/repeat", "wide", made(lambda body: [body["text"]] * len(body["row"])), SEEDS),
            Load("/json/join", "wide", made(lambda body: body["text"] * len(body["row"])), SEEDS),
        ]
    ),
    "quadratic": Mix(
        [Load("/json/search", "gifts", each_row(lambda row, _: row | {"isGift": False}), (2_000_000, 14_000, 2_000))]
    ),
    "functions": Mix(
        [
            Load("/json/split", "text", made(lambda body: list(body["text"]))),
            Load("/json/reparse", "tiny", made(lambda body: body)),
        ]
    ),
    "trees-soap": Mix(
        [
            *(Load("/xml/plain", shape, answer=FAILS_WSDL.get(shape, "200")) for shape in TREES),
            Load("/xml/plain", "ampersands"),
        ]
    ),
    "trees-schema": Mix(
        [
            *(Load("/json/checked", shape, answer=FAILS_SCHEMA.get(shape, "200")) for shape in TREES),
            Load("/json/unique", "rows"),
        ]
    ),
    "trees-mapped": Mix([*(Load("/json/mapIn", shape, marked) for shape in TREES), Load("/xml/mapIn", "rows", marked)]),
    "envelopes": Mix(
        [
            *(Load(facade, "rows") for facade in SOAP_FACADES),
            *(Load(facade, "tiny", sizes=GROWING) for facade in SOAP_FACADES),
        ]
    ),
    "forms": Mix(
        [
            Load("/json/form", "fields", made(dict, lambda message: parse_qsl(message.decode()))),
            Load("/json/upload", "file", made(bytes.decode, lambda form: base64.b64encode(form.split(b"\r\n")[3]))),
        ]
    ),
    "gzip": Mix(
        [
            Load("/xml/plain", "empty", how="gzip"),
            Load("/json/mapIn", "ampersands", marked, how="gzip"),
            reply("/xml/plain", "rows", how="gzip"),
            reply("/json/mapOut", "ampersands", marked, how="gzip"),
        ]
    ),
    "translated": Mix([reply("/xml/plain", "rows"), reply("/xml/plain", "text", how="chunked")]),
    "mapped": Mix(
        [
            reply("/json/strip", "rows", stripped),
            reply("/json/mapOut", "text", marked, how="chunked"),
            reply("/json/mapOut", "nested", marked),
            reply("/xml/mapOut", "rows", marked),
        ]
    ),
    "paged": Mix([reply("/json/paged/", "rows", lambda message: json.loads(message)["row"], how="paged")]),
    "cached": Mix([reply("/json/cached", "rows"), reply("/xml/cached", "text"), Load("/json/cached", "rows")]),
    "published": Mix([reply(facade, "rows") for facade in SOAP_FACADES]),
    "errors": Mix(
        [
            *(reply("/xml/plain", shape, how="error", answer=FAULT) for shape in ("rows", "text")),
            reply("/json/strip", "rows", stripped, how="error", answer="409"),
        ]
    ),
    "keyed": Mix([reply("/xml/plain", "rows", has_key=True), Load("/xml/plain", "rows", has_key=True)], connections=60),
    "jobs": Mix(
        [
            reply("/json/job", "rows"),
            reply("/xml/job", "text"),
            reply("/json/mapOutJob", "rows", marked),
            reply("/json/cachedJob", "text"),
            Load("/json/mapInJob", "rows", marked),
        ],
        calls=45,
    ),
    "polled": Mix([reply("/json/polled", "rows", marked), reply("/json/watched", "rows")], calls=24),
    "waiting": Mix(
        [
            Load("/json/job", "text", sizes=(250_000, 15_000, 2_000)),
            Load("/xml/job", "rows", sizes=(60_000, 15_000, 2_000)),
            reply("/xml/mapOutJob", "rows", marked, sizes=(240_000, 15_000, 2_000)),
        ],
        calls=2_500,
    ),
    "many": Mix(
        [
            Load("/xml/plain", "empty", sizes=(15_000,)),
            Load("/json/mapIn", "nested", marked, sizes=(15_000,)),
            reply("/json/mapOut", "text", marked, sizes=(900_000,)),
        ],
        connections=1_000,
    ),
    "slow-readers": Mix(
        [reply("/json/cached", "text"), reply("/xml/plain", "text"), reply("/json/plain", "text", sizes=REPLIES[1:])],
        (Manner.READS_LATE,),
        connections=60,
    ),
    "slow-senders": Mix(
        [Load("/xml/plain", "text"), Load("/json/mapIn", "text", marked, (900_000,), how="chunked")],
        (Manner.SENDS_LATE,),
        connections=200,
    ),
}
MIXES["hang-ups"] = Mix(
    [load for name in ("quadratic", "translated", "cached", "paged") for load in MIXES[name].loads], (Manner.HANGS_UP,)
)
# Each load has been tried alone in its own mix.
EVERYTHING = "everything"
MIXES[EVERYTHING] = Mix(
    list(dict.fromkeys(load for mix in MIXES.values() for load in mix.loads)),
    (Manner.PROMPT, Manner.PROMPT, *Manner),
    connections=60,
)
