"""Just enough SOAP 1.1 for a sample backend. A message is a dict, in which a list is a repeating element."""

from collections.abc import Callable, Mapping
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

ENVELOPE = "http://schemas.xmlsoap.org/soap/envelope/"

Message = dict[str, Any]
Operation = Callable[[Message], Message]


class Fault(Exception):
    """The caller's mistake. Each keyword is an element of the fault's detail."""

    def __init__(self, message: str, **detail: Message) -> None:
        super().__init__(message)
        self.detail = detail


def answer(envelope: bytes, namespace: str, operations: Mapping[str, Operation]) -> tuple[int, str]:
    """The HTTP status and the envelope that answer a request."""
    try:
        name, request = read(envelope)
        if name not in operations:
            raise Fault(f"There is no operation {name}")
        status, body = 200, write(f"{name}Response", operations[name](request), namespace)
    except Fault as fault:
        detail = "".join(write(name, content, namespace) for name, content in fault.detail.items())
        reason = write("faultcode", "soap:Client") + write("faultstring", str(fault))
        status, body = 500, f"<soap:Fault>{reason}<detail>{detail}</detail></soap:Fault>"
    return status, f'<soap:Envelope xmlns:soap="{ENVELOPE}"><soap:Body>{body}</soap:Body></soap:Envelope>'


def repeated(value: Any) -> list[Any]:
    """Without the schema, an element that came once does not look like a list."""
    return value if isinstance(value, list) else [value]


def read(envelope: bytes) -> tuple[str, Message]:
    try:
        request = ElementTree.fromstring(envelope).find(f"{{{ENVELOPE}}}Body/*")
    except ElementTree.ParseError as error:
        raise Fault(f"The request is not XML: {error}") from error
    if request is None:
        raise Fault("The request has no SOAP 1.1 body")
    return local_name(request), children(request)


def children(element: ElementTree.Element) -> Message:
    message: Message = {}
    for child in element:
        name, value = local_name(child), children(child) or child.text or ""
        message[name] = [*repeated(message[name]), value] if name in message else value
    return message


def local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def write(name: str, value: Any, namespace: str = "") -> str:
    if isinstance(value, list):
        return "".join(write(name, item, namespace) for item in value)
    content = "".join(write(*member) for member in value.items()) if isinstance(value, dict) else escape(str(value))
    declaration = f' xmlns="{namespace}"' if namespace else ""
    return f"<{name}{declaration}>{content}</{name}>"
