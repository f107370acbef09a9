"""Large messages of many shapes, a backend that gives and takes them, and the policies in front of it."""

import asyncio
import gzip
import json
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any
from xml.etree import ElementTree

from backend_faults import CHUNKED, GZIP, chunk
from mock_backend import Line, Mock, Request
from orders import text

PAGES = 12
BOUNDARY = "between"


def _array(item: bytes, size: int) -> bytes:
    return b"[%b]" % b",".join([item] * (size // (len(item) + 1)))


def _rows(first: int, count: int) -> bytes:
    """Rows that are 100 bytes each as XML."""
    return b'{"row":[%b]}' % b",".join(b'{"id":%d,"name":"%061d"}' % (n, n) for n in range(first, first + count))


def _file(size: int) -> bytes:
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    return head.encode() + text(size) + f"\r\n--{BOUNDARY}--\r\n".encode()


# Each makes about so many bytes. All but the last two are JSON.
SHAPES: dict[str, Callable[[int], bytes]] = {
    "rows": lambda size: _rows(0, size // 100),
    "text": lambda size: b'{"text":"%b"}' % text(size),
    "ampersands": lambda size: b'{"text":"%b"}' % (b"&" * size),
    "nested": lambda size: b'{"row":%b}' % _array(b"[[[[0]]]]", size),
    "empty": lambda size: b'{"row":%b}' % _array(b"{}", size),
    "tiny": lambda size: b'{"row":%b}' % _array(b'{"id":1}', size),
    "keys": lambda size: b"{%b}" % b",".join(b'"%05x":0' % n for n in range(size // 10)),
    "wide": lambda size: b'{"text":"%b","row":%b}' % (text(size // 2), _array(b"{}", size // 2)),
    "gifts": lambda size: b'{"gifts":%b,"row":%b}' % (_array(b"2", size // 2), _array(b'{"id":1}', size // 2)),
    "fields": lambda size: b"&".join(b"k%05x=00" % n for n in range(size // 10)),
    "file": _file,
}


def envelope(element: str, content: bytes) -> bytes:
    names = b'xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:b="urn:bulk"'
    return b"<s:Envelope %b><s:Body><%b>%b</%b></s:Body></s:Envelope>" % (
        names,
        element.encode(),
        content,
        element.encode(),
    )


def as_xml(message: bytes) -> bytes:
    """Converts JSON to XML by replacing text, since a parser would take seconds."""
    for old, new in [
        *[(b'{"text":"', b"<text>"), (b'{"row":[', b""), (b'{"id":1}', b"<row><id>1</id></row>")],
        *[(b'{"id":', b"<row><id>"), (b',"name":"', b"</id><name>"), (b'"},', b"</name></row>")],
        *[(b'"}]}', b"</name></row>"), (b'"}', b"</text>"), (b"{}", b"<row/>"), (b"]}", b""), (b",", b"")],
    ]:
        message = message.replace(old, new)
    return message


@cache
def message(shape: str, size: int, element: str = "", is_packed: bool = False) -> bytes:
    """In an envelope, if it is given an element."""
    if is_packed:
        return gzip.compress(message(shape, size, element, False), 1)
    if element:
        content = as_xml(message(shape, size, "", False))
        if element == "s:Fault":
            words, detail = (text(size), b"") if shape == "text" else (b"No", content)
            content = b"<faultcode>Server</faultcode><faultstring>%b</faultstring><detail>%b</detail>" % (words, detail)
        return envelope(element, content)
    return SHAPES[shape](size)


@cache
def _page(size: int, number: int) -> bytes:
    count = size // 100 // PAGES
    return _rows((number - 1) * count, count if number <= PAGES else 0)


def parse(body: bytes) -> Any:
    """JSON, or an envelope as the JSON that it stands for."""
    if not body.startswith(b"<"):
        value = json.loads(body)
        # A translated reply has an empty array for an element that it lacks.
        return {"text": value["text"]} if "text" in value and value.get("row") == [] else value
    value = {}
    for child in ElementTree.fromstring(body).find("{*}Body")[0]:
        if child.tag == "row":
            row = {field.tag: int(field.text) if field.tag == "id" else field.text for field in child}
            value.setdefault("row", []).append(row)
        else:
            value[child.tag] = child.text
    return value


class BulkBackend(Mock):
    """An order names the reply's shape and how it is sent. A call with none is kept, and answered with a receipt."""

    def __init__(self) -> None:
        super().__init__()
        self.received: dict[str, bytearray] = {}
        # Calls are answered only while it is set.
        self.is_answering = asyncio.Event()
        self.is_answering.set()

    async def answer(self, request: Request, line: Line, is_reused: bool) -> None:
        await self.is_answering.wait()
        if not (order := request.order):
            receipt = str(zlib.crc32(request.body))
            self.received.setdefault(receipt, request.body)
            # So that whatever the gateway holds through a call adds up.
            await asyncio.sleep(0.05)
            return await line.send(line.sized(_note(receipt, request.is_soap)))
        if request.target.startswith(("/start", "/status")):
            return await line.send(line.sized(_note(str(order), False)))
        shape, _, how = order.fault.partition("_")
        if how == "paged":
            return await line.send(line.sized(_page(order.size, int(request.target.rpartition("=")[2]))))
        element = ("s:Fault" if how == "error" else "b:plainResponse") if request.is_soap else ""
        body = message(shape, order.size, element, how == "gzip")
        if how == "chunked":
            await line.send(line.head(CHUNKED))
            for start in range(0, len(body), 100_000):
                await line.send(chunk(body[start : start + 100_000]))
            return await line.send(chunk(b""))
        status = (500 if request.is_soap else 409) if how == "error" else 200
        await line.send(line.head(f"Content-Length: {len(body)}", *[GZIP] * (how == "gzip"), status=status))
        await line.send(body)


def _note(words: str, is_soap: bool) -> bytes:
    note = b'{"text":"%b"}' % words.encode()
    return envelope("b:plainResponse", as_xml(note)) if is_soap else note


def apis(backend: str) -> dict[str, dict]:
    """Every limit is the default, but for the quadratic mapping's `timeout` and one poll's `patience`."""
    row = {"type": "object", "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}
    schema = {"type": "object", "properties": {"text": {"type": "string"}, "row": {"type": "array", "items": row}}}
    mark, job = {"body": {"note": "'mapped'"}}, {"wait": "0s"}
    poll = {"id": "response.body.text", "every": "100ms"}
    light = poll | {"status": "GET /status/{id}", "done": "true", "output": "GET /output/{id}"}
    heavy = poll | {"status": "GET /output/{id}", "done": "size(response.body.row) > 0", "patience": "3s"}
    file = {"properties": {"file": {"type": "string", "format": "binary"}}}

    def makes(expression: str) -> dict:
        return {"request": {"merge": False, "body": {"made": expression}}}

    both = {
        "plain": {},
        "mapIn": {"request": mark},
        "mapOut": {"response": mark},
        "copyIn": {"request": {"body": {"row": {"*": {"name": "request.body.text"}}}}},
        "copyOut": {"response": {"body": {"row": {"*": {"name": "response.body.text"}}}}},
        "cached": {"cache": "10m"},
        "job": {"job": job},
        "mapInJob": {"job": job, "request": mark},
        "mapOutJob": {"job": job, "response": mark},
        "cachedJob": {"job": job, "cache": "10m"},
    }
    http = both | {
        "checked": {"input": {"body": schema}},
        "unique": {"input": {"body": {"properties": {"row": {"uniqueItems": True}}}}},
        "strip": {"response": {"body": {"row": {"name": None}}}},
        "search": {
            "request": {"body": {"row": {"*": {"isGift": "item.id in request.body.gifts"}}}},
            "limits": {"timeout": "2s"},
        },
        "repeat": makes("request.body.row.map(row, request.body.text)"),
        "join": makes("request.body.row.map(row, request.body.text).join('')"),
        "split": makes("request.body.text.split('')"),
        "reparse": makes("parseJson(toJson(parseJson(request.text)))"),
        "form": makes("request.form"),
        "upload": makes("request.files.file.base64") | {"input": {"form": file}},
        "paged": {
            "route": "GET /paged/{order}",
            "request": {"query": {"page": "page"}},
            "paginate": {"by": "page", "items": "/row"},
        },
        "polled": {"to": "POST /start", "job": job | {"poll": light}, "response": mark},
        "watched": {"to": "POST /start", "job": job | {"poll": heavy}},
    }
    common = {"auth": {"issuer": "test", "audience": "campaign"}}
    rest = common | {"backend": {"url": backend}}
    soap = common | {"backend": {"url": f"{backend}/soap"}, "soap": {"wsdl": "bulk.wsdl"}}
    typed = {"plain": {"input": {"body": schema}, "output": {"body": schema}}}
    return {
        "json": rest | {"operations": http},
        "xml": soap | {"operations": {name: each | {"operation": "plain"} for name, each in both.items()}},
        "json-face": rest | {"publish": {"soap": {"namespace": "urn:bulk"}}, "operations": typed},
        "xml-face": soap | {"publish": {"soap": {}}},
    }
