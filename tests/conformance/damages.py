"""The ways in which real servers stray from their contracts, each as a change to a valid reply.

A damage first makes the reply say in a regular way what its writer means, if it does not already, and then spoils it.
"""

import base64
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from random import Random
from typing import Any, TypeVar

from lxml import etree

from .compare import data_attributes
from .contract import Operation
from .envelope import MEDIA_TYPES
from .gateway import Answer
from .xml import (
    ENCODINGS,
    ENVELOPES,
    XSD,
    XSI_NIL,
    XSI_TYPE,
    Element,
    expanded,
    local,
    namespace,
    parse,
    resolve,
    serialize,
)

T = TypeVar("T")

WCF = "http://schemas.microsoft.com/2003/10/Serialization/"
XOP = "http://www.w3.org/2004/08/xop/include"
# The name of an element that a damage adds, and the id of a value that it refers to.
STRAY, TARGET = "strayWarning", "strayId1"
# Stands for a character that XML cannot hold.
MARK = "\ue0ff"
BYTES = b"\x00\xff\r\n--<&"
BASE64 = base64.b64encode(BYTES).decode()


class Outcome(Enum):
    VALUE = auto()
    VALUE_OR_ERROR = auto()
    ERROR = auto()


class NoPlace(Exception):
    """The reply has nothing that this damage applies to."""


@dataclass
class Draft:
    """A copy of a valid reply, for one damage to work on."""

    operation: Operation
    root: Element
    # The JSON of each element of the body that the schema declares.
    values: dict[Element, Any]
    is_generated: bool
    is_valid: Callable[[Element], bool]
    random: Random
    # What the writer means, where that is no longer the valid reply.
    meant: bytes | None = None
    # The character that `MARK` stands for.
    marked: str = MARK

    @property
    def body(self) -> Element:
        return self.root.find("{*}Body")

    def pick(self, options: Iterable[T]) -> T:
        if not (options := list(options)):
            raise NoPlace
        return self.random.choice(options)

    def element(self, fits: Callable[[Element, Any], Any]) -> Element:
        return self.pick(element for element, value in self.values.items() if fits(element, value))

    def text(self) -> Element:
        return self.element(lambda it, value: isinstance(value, str) and value == it.text)

    def wrapper(self) -> Element:
        if not (self.operation.output and self.operation.output.wrapper and len(self.body[0])):
            raise NoPlace
        return self.body[0]

    def mean(self) -> None:
        self.meant = serialize(self.root)

    def invalid_answer(self) -> Answer:
        """Where a wildcard takes in the change, the reply is a valid one that means something else."""
        if self.is_valid(self.root):
            raise NoPlace
        return self.answer()

    def answer(self, data: bytes | None = None, charset: str = "utf-8") -> Answer:
        return Answer(200, f"{MEDIA_TYPES[self.operation.version]}; charset={charset}", data or serialize(self.root))


Damage = Callable[[Draft], Answer]
DAMAGES: dict[Damage, Outcome] = {}


def gives(outcome: Outcome) -> Callable[[Damage], Damage]:
    def register(damage: Damage) -> Damage:
        DAMAGES[damage] = outcome
        return damage

    return register


def _fault(draft: Draft) -> Element:
    own = namespace(draft.root.tag)
    uri = draft.pick([*ENVELOPES.values(), "", "urn:errors"])
    tag = expanded(uri, "Fault" if uri in ENVELOPES.values() else draft.pick(["Fault", "fault", "ServiceFault"]))
    fault = etree.Element(tag, nsmap={"f": uri} if uri else None)
    if local(tag) == "Fault" and draft.random.random() < 0.3:
        uri = uri or draft.pick(["", own])
        etree.SubElement(etree.SubElement(fault, expanded(uri, "Code")), expanded(uri, "Value")).text = "5001"
        etree.SubElement(etree.SubElement(fault, expanded(uri, "Reason")), expanded(uri, "Text")).text = "No account"
        return fault
    names = draft.pick([("faultcode", "faultstring"), ("faultCode", "faultString"), ("FaultCode", "FaultString")])
    uri = draft.pick(["", uri])
    for name, text in draft.random.sample([*zip(names, ["5001", "No account"], strict=True)], 2):
        etree.SubElement(fault, expanded(uri, name)).text = text
    return fault


def _insert(draft: Draft, parent: Element, child: Element) -> Answer:
    parent.insert(draft.random.randint(0, len(parent)), child)
    return draft.answer()


@gives(Outcome.ERROR)
def fault_for_the_reply(draft: Draft) -> Answer:
    draft.body[:] = [_fault(draft)]
    return draft.answer()


@gives(Outcome.ERROR)
def fault_beside_the_reply(draft: Draft) -> Answer:
    return _insert(draft, draft.body, _fault(draft))


@gives(Outcome.ERROR)
def fault_in_the_wrapper(draft: Draft) -> Answer:
    wrapper, fault = draft.pick(it for it in draft.body if len(it)), _fault(draft)
    if draft.pick([True, False]):
        return _insert(draft, wrapper, fault)
    wrapper[:] = fault[:] if len(fault[0]) == 0 and draft.pick([True, False]) else [fault]
    return draft.answer()


@gives(Outcome.ERROR)
def fault_deep_in_the_reply(draft: Draft) -> Answer:
    parent = draft.element(lambda it, _: len(it) and it.getparent() is not draft.body)
    return _insert(draft, parent, _fault(draft))


def _is_plain_object(element: Element, value: Any) -> bool:
    """Without attributes, among which `id` and `href` could be data."""
    return isinstance(value, dict | list) and len(element) > 0 and not data_attributes(element)


def _is_item(draft: Draft, element: Element) -> bool:
    """Whether it stands in an array, beside other items of its name."""
    outer = draft.values.get(element.getparent())
    items = outer.get(local(element.tag)) if isinstance(outer, dict) else outer
    is_among = isinstance(items, list) and draft.values[element] in items
    return is_among and len(items) == len(element.getparent().findall(element.tag)) > 1


def _refer(draft: Draft, target: Element, user: Element) -> None:
    """As PHP does in each version of SOAP, or as WCF's serializer does."""
    user.clear(keep_tail=True)
    if not draft.operation.output.encoded and draft.pick([True, False]):
        target.set(f"{{{WCF}}}Id", TARGET)
        user.attrib.update({f"{{{WCF}}}Ref": TARGET} | draft.pick([{}, {XSI_NIL: "true"}]))
    elif draft.operation.version == "1.2":
        target.set(f"{{{ENCODINGS[1]}}}id", TARGET)
        user.set(f"{{{ENCODINGS[1]}}}ref", draft.pick(["#", ""]) + TARGET)
    else:
        target.set("id", TARGET)
        user.set("href", f"#{TARGET}")


@gives(Outcome.VALUE)
def reference(draft: Draft) -> Answer:
    target = draft.element(lambda it, value: _is_plain_object(it, value) and _is_item(draft, it))
    other = draft.pick(it for it in target.getparent().findall(target.tag) if it is not target)
    user = parse(serialize(target))
    target.getparent().replace(other, user)
    draft.mean()
    _refer(draft, target, user)
    return draft.answer()


@gives(Outcome.VALUE_OR_ERROR)
def reference_to_a_value_after_the_reply(draft: Draft) -> Answer:
    user = draft.element(lambda it, value: _is_plain_object(it, value) and it.getparent() is not draft.body)
    target = parse(serialize(user))
    target.tag = STRAY
    draft.body.append(target)
    _refer(draft, target, user)
    return draft.answer()


@gives(Outcome.ERROR)
def reference_to_nothing(draft: Draft) -> Answer:
    _refer(draft, etree.Element("lost"), draft.element(_is_plain_object))
    return draft.invalid_answer()


def _move(draft: Draft, elements: list[Element]) -> Answer:
    old = namespace(draft.pick(elements).tag)
    new = draft.pick([f"{old}/v2", ""] if old else ["urn:v2"])
    for element in elements:
        if namespace(element.tag) == old:
            if not new and element.nsmap.get(None):
                # lxml writes no `xmlns=""`, so the element would fall into the default namespace.
                raise NoPlace
            element.tag = expanded(new, local(element.tag))
    return draft.invalid_answer()


@gives(Outcome.VALUE_OR_ERROR)
def another_namespace(draft: Draft) -> Answer:
    return _move(draft, [*draft.body, *draft.values])


@gives(Outcome.VALUE_OR_ERROR)
def another_namespace_inside_the_wrapper(draft: Draft) -> Answer:
    return _move(draft, [it for it in draft.values if it.getparent() is not draft.body])


@gives(Outcome.VALUE_OR_ERROR)
def another_namespace_for_the_envelope(draft: Draft) -> Answer:
    uri = namespace(draft.root.tag)
    other = draft.pick([uri[:-1], *(it for it in ENVELOPES.values() if it != uri)])
    return draft.answer(serialize(draft.root).replace(f'"{uri}"'.encode(), f'"{other}"'.encode()))


def _is_number(element: Element, value: Any) -> bool:
    """Whether the value is a number or a boolean."""
    return isinstance(value, int | Decimal) and not data_attributes(element)


@gives(Outcome.VALUE)
def emptied_item(draft: Draft) -> Answer:
    item = draft.element(lambda it, value: _is_number(it, value) and _is_item(draft, it) and not it.get(XSI_TYPE))
    item.text = None
    item.set(XSI_NIL, "true")
    draft.mean()
    del item.attrib[XSI_NIL]
    item.text = draft.pick([None, "", "\n  "])
    return draft.answer()


@gives(Outcome.ERROR)
def text_that_is_no_number(draft: Draft) -> Answer:
    draft.element(_is_number).text = draft.pick(["1,5", "12 EUR", "0x1F", "N/A", "1 2", f"1{MARK}2", "Truely"])
    return draft.answer(serialize(draft.root).replace(MARK.encode(), b"&#x0;"))


@gives(Outcome.VALUE)
def capital_boolean(draft: Draft) -> Answer:
    element = draft.element(lambda _, value: isinstance(value, bool))
    element.text = draft.pick([str, str.upper])(str(draft.values[element]))
    return draft.answer()


def _stray() -> Element:
    stray = etree.Element(STRAY)
    stray.text = "7"
    return stray


@gives(Outcome.VALUE)
def extra_part(draft: Draft) -> Answer:
    return _insert(draft, draft.wrapper(), _stray())


@gives(Outcome.VALUE_OR_ERROR)
def extra_part_beside_a_renamed_one(draft: Draft) -> Answer:
    draft.wrapper()[0].tag = "outcome"
    return _insert(draft, draft.wrapper(), _stray())


@gives(Outcome.VALUE_OR_ERROR)
def extra_element_beside_the_reply(draft: Draft) -> Answer:
    draft.pick(draft.body)
    return _insert(draft, draft.body, _stray())


@gives(Outcome.VALUE)
def reordered_parts(draft: Draft) -> Answer:
    wrapper = draft.wrapper()
    if [local(it.tag) for it in wrapper] != [part.name for part in draft.operation.output.body]:
        raise NoPlace
    wrapper.insert(0, draft.pick(wrapper[1:]))
    return draft.answer()


@gives(Outcome.VALUE_OR_ERROR)
def undeclared_type_prefix(draft: Draft) -> Answer:
    element = draft.element(lambda it, _: it.get(XSI_TYPE))
    element.set(XSI_TYPE, draft.pick(["undeclared:", ""]) + local(resolve(element, element.get(XSI_TYPE))))
    return draft.answer()


@gives(Outcome.VALUE)
def undeclared_prefix_in_a_header(draft: Draft) -> Answer:
    if (header := draft.root.find("{*}Header")) is None:
        draft.root.insert(0, header := etree.Element(expanded(namespace(draft.root.tag), "Header")))
    etree.SubElement(header, STRAY).text = MARK
    block = draft.pick([b"<u:id>1</u:id>", b'<id u:kind="a"/>'])
    return draft.answer(serialize(draft.root).replace(MARK.encode(), block))


def _attach(draft: Draft, element: Element, content: bytes, name: str = "part") -> Answer:
    element.text = None
    etree.SubElement(element, f"{{{XOP}}}Include", href=f"cid:{name}")
    media = MEDIA_TYPES[draft.operation.version]
    root = f'Content-ID: <root>\r\nContent-Type: application/xop+xml; charset=utf-8; type="{media}"\r\n\r\n'
    parts = [root.encode() + serialize(draft.root), b"Content-ID: <part>\r\n\r\n" + content]
    data = b"".join(b"--MIME-edge\r\n%s\r\n" % part for part in parts) + b"--MIME-edge--\r\n"
    return Answer(200, 'multipart/related; type="application/xop+xml"; boundary=MIME-edge; start="<root>"', data)


def _is_base64(element: Element, value: Any) -> bool:
    return isinstance(value, str) and value == element.text and re.fullmatch(r"([A-Za-z0-9+/]{4})+", value)


@gives(Outcome.VALUE_OR_ERROR)
def attachment(draft: Draft) -> Answer:
    element = draft.element(_is_base64)
    return _attach(draft, element, base64.b64decode(element.text))


@gives(Outcome.ERROR)
def attachment_that_is_missing(draft: Draft) -> Answer:
    return _attach(draft, draft.element(_is_base64), BYTES, "lost")


@gives(Outcome.VALUE)
def attachment_in_an_any_type(draft: Draft) -> Answer:
    # A generated reply names a built-in type only in an `anyType`.
    element = draft.element(lambda it, _: draft.is_generated and namespace(resolve(it, it.get(XSI_TYPE, ""))) == XSD)
    element.set(XSI_TYPE, element.get(XSI_TYPE).partition(":")[0] + ":base64Binary")
    element.text = BASE64
    draft.mean()
    if draft.pick([True, False]):
        del element.attrib[XSI_TYPE]
    return _attach(draft, element, BYTES)


@gives(Outcome.VALUE)
def forbidden_reference(draft: Draft) -> Answer:
    element, code = draft.text(), draft.pick([0x0, 0x1, 0x8, 0xB, 0xC, 0x1F, 0xFFFE, 0xFFFF])
    at = draft.pick([0, len(element.text)])
    element.text, draft.marked = element.text[:at] + MARK + element.text[at:], chr(code)
    draft.mean()
    return draft.answer(draft.meant.replace(MARK.encode(), draft.pick([b"&#x%X;", b"&#%d;"]) % code))


@gives(Outcome.VALUE)
def trailing_nul(draft: Draft) -> Answer:
    return draft.answer(serialize(draft.root) + draft.pick([b"\0", b"\r\n\0", b"\0" * 100]))


@gives(Outcome.ERROR)
def cut_short(draft: Draft) -> Answer:
    data = serialize(draft.root)
    end = re.search(rb"</[\w:-]*Body>|<[\w:-]*Body/>", data).start()
    return draft.answer(data[: draft.random.randint(1, end)] + draft.pick([b"", b"\0"]))


def _labelled(draft: Draft, actual: str, declared: str, header: str) -> Answer:
    if not all(name.isascii() for it in draft.root.iter() for name in [it.tag, *it.attrib]):
        # Only text can stand as references where a character set lacks it.
        raise NoPlace
    draft.text().text += "é"
    draft.mean()
    text = f'<?xml version="1.0" encoding="{declared}"?>{draft.meant.decode()}'
    return draft.answer(text.encode(actual, "xmlcharrefreplace"), header)


@gives(Outcome.VALUE)
def wrong_charset_that_is_outranked(draft: Draft) -> Answer:
    cases = [
        ("utf-8", "iso-8859-1", "utf-8"),
        ("utf-8", "utf-16", "utf-8"),
        ("cp1252", "utf-8", "windows-1252"),
        ("utf-8-sig", "utf-8", "iso-8859-1"),
        ("utf-16", "utf-8", "utf-8"),
    ]
    return _labelled(draft, *draft.pick(cases))


@gives(Outcome.VALUE_OR_ERROR)
def wrong_charset_in_the_header(draft: Draft) -> Answer:
    """Any bytes are valid in a single-byte set, so no reader can tell that such a label is wrong."""
    cases = [("cp1252", "windows-1252", "utf-8"), ("utf-16-le", "utf-16", "utf-8"), ("utf-8", "utf-8", "utf-16")]
    return _labelled(draft, *draft.pick(cases))
