"""XML made from a WSDL's schemas as xmlschema reads them, with no sight of the gateway."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from random import Random
from typing import Any

from lxml import etree
from xmlschema.validators import XsdAnyElement, XsdAttribute, XsdElement, XsdGroup, XsdType

from . import texts, values
from .contract import Part
from .growth import Growth, Impossible
from .schemas import ATTRIBUTE, ELEMENT, FOREIGN, PARTS, Schemas
from .xml import XML, XSD, XSI, XSI_NIL, XSI_TYPE, Element, expanded, local, namespace


@dataclass
class Truth:
    """What the maker of a message knows about it."""

    # The JSON value of an element's text, or of one of its attributes.
    values: dict[tuple[Element, str | None], Any] = field(default_factory=dict)
    # Elements that the schema has no declaration for, or that stand among text.
    untyped: set[Element] = field(default_factory=set)


class Instances:
    def __init__(self, schemas: Schemas) -> None:
        self._schemas, self._maps = schemas, schemas.model.maps
        uris = [uri for uri in [XSD, XSI, *schemas.namespaces] if uri not in ("", XML, PARTS)]
        self.prefixes = {f"p{index}": uri for index, uri in enumerate(uris)}
        self._prefix = {uri: f"{prefix}:" for prefix, uri in self.prefixes.items()} | {"": ""}
        self._seen: set[object] = set()
        self._texts: dict[XsdType, list[str]] = defaultdict(list)
        self._derived: dict[XsdType, list[XsdType]] = defaultdict(list)
        for candidate in self._maps.types.values():
            if candidate.is_complex() and not candidate.abstract:
                base = candidate
                while (base := base.base_type) is not None and base.is_complex():
                    self._derived[base].append(candidate)

    def begin(self, seed: str, full: bool) -> Truth:
        self._random = Random(seed)
        self._growth = Growth(self._random, self._seen, full)
        self._truth = Truth()
        return self._truth

    def add(self, parent: Element, part: Part) -> Element:
        name = self._schemas.declaration(part)
        assert name in self._maps.elements, f"no schema declares {name}"
        declaration = self._maps.elements[name]
        return self._element(parent, declaration, part.tag, may_be_nil=False)

    def _attempt(self, parent: Element, make: Callable[[], Any]) -> Any:
        length = len(parent)
        try:
            return make()
        except Impossible:
            del parent[length:]
            raise

    def _element(self, parent: Element, declared: XsdElement, tag: str, may_be_nil: bool = True) -> Element:
        blocked = f"{declared.block} {getattr(declared.type, 'block', '')}".split()
        types = [declared.type] * (not getattr(declared.type, "abstract", False))
        if declared.type.name != f"{{{XSD}}}anyType":
            derived = self._derived[declared.type]
            types += [it for it in derived if not _derives_by(it, declared.type, blocked)]
        nils = [False]
        if declared.nillable and may_be_nil and declared.fixed is None:
            nils = [True] if self._growth.wants_nil() else [False, True]

        def make(actual: XsdType, nil: bool) -> Element:
            element = etree.SubElement(parent, tag)
            if actual is not declared.type:
                element.set(XSI_TYPE, self._prefix[namespace(actual.name)] + local(actual.name))
            self._fill(element, actual, self._fixed(declared), nil)
            return element

        options = [(actual, nil) for actual in self._growth.order(types) for nil in nils]
        return self._growth.first(options, lambda it: self._attempt(parent, lambda: make(*it)))

    def _fixed(self, declared: XsdElement | XsdAttribute) -> str | None:
        if declared.fixed is None or declared.type.name != f"{{{XSD}}}QName":
            return declared.fixed
        prefix, _, name = declared.fixed.rpartition(":")
        return self._prefix[declared.namespaces[prefix]] + name

    def _fill(self, element: Element, actual: XsdType, fixed: str | None, nil: bool) -> None:
        if nil:
            element.set(XSI_NIL, self._random.choice(["true", "1"]))
        if actual.name == f"{{{XSD}}}anyType":
            if not nil:
                self._anything(element)
        elif actual.is_simple():
            if not nil:
                element.text = self._text(element, None, actual, fixed)
        else:
            with self._growth.inside(id(actual)):
                self._attributes(element, actual)
                if not nil and actual.has_simple_content():
                    element.text = self._text(element, None, actual.content, fixed)
                elif not nil:
                    self._particle(element, actual.content)
                    if actual.mixed and self._growth.has_room() and self._random.random() < 0.6:
                        self._mix(element)

    def _mix(self, element: Element) -> None:
        element.text = texts.words(self._random)
        for child in element:
            child.tail = self._random.choice([None, " and "])
        self._truth.untyped.update(element)

    def _anything(self, element: Element) -> None:
        kind, element.text, value = self._random.choice(
            [
                ("string", "007", "007"),
                ("long", "9007199254740993", Decimal(9007199254740993)),
                ("boolean", "1", True),
                ("date", "2024-03-01", "2024-03-01"),
                (None, None, None),
            ]
        )
        if kind:
            element.set(XSI_TYPE, self._prefix[XSD] + kind)
            self._truth.values[element, None] = value
        else:
            self._foreign(element, FOREIGN)

    def _text(self, element: Element, attribute: str | None, simple: XsdType, fixed: str | None) -> str:
        text = self._valid_text(simple) if fixed is None else fixed
        self._truth.values[element, attribute] = values.meaning(simple, text, self.prefixes)
        return text

    def _valid_text(self, simple: XsdType) -> str:
        """Finding a text is slow, so a type's texts are used again once it has enough."""
        known = self._texts[simple]
        if len(known) < (200 if simple.target_namespace == XSD else 8) or simple.is_key():
            known.append(values.valid_text(self._random, simple, self.prefixes))
            return known[-1]
        return self._random.choice(known)

    def _attributes(self, element: Element, actual: XsdType) -> None:
        for name, attribute in actual.attributes.items():
            if name is None:
                for uri in self._allowed(attribute)[: self._growth.count(0, 1)]:
                    element.set(expanded(uri, ATTRIBUTE), texts.words(self._random))
            elif attribute.use == "required" or (attribute.use == "optional" and self._growth.has_room()):
                element.set(name, self._text(element, name, attribute.type, self._fixed(attribute)))

    def _allowed(self, wildcard: XsdAnyElement) -> list[str]:
        uris = [FOREIGN, *self._schemas.namespaces]
        return [uri for uri in uris if uri != XML and wildcard.is_namespace_allowed(uri)]

    def _foreign(self, parent: Element, uri: str) -> None:
        element = etree.SubElement(parent, expanded(uri, ELEMENT), kind=texts.words(self._random))
        etree.SubElement(element, "line").text = texts.words(self._random)
        self._truth.untyped.add(element)

    def _particle(self, parent: Element, particle: XsdGroup | XsdElement | XsdAnyElement) -> None:
        count = self._growth.count(particle.min_occurs, particle.max_occurs)
        self._growth.repeat(
            particle.min_occurs, count, lambda: self._attempt(parent, lambda: self._term(parent, particle))
        )

    def _term(self, parent: Element, term: XsdGroup | XsdElement | XsdAnyElement) -> None:
        if isinstance(term, XsdAnyElement):
            self._growth.first(self._allowed(term), lambda uri: self._foreign(parent, uri))
        elif isinstance(term, XsdElement):
            members = self._growth.order(self._substitutes(term), lambda it: id(it.type))
            self._growth.first(members, lambda it: self._element(parent, it, it.name))
        elif term.model == "choice" and len(term):
            self._growth.first(
                self._growth.order(list(term)),
                lambda it: self._attempt(parent, lambda: self._particle(parent, it)),
            )
        else:
            for particle in self._growth.order(list(term)) if term.model == "all" else term:
                self._particle(parent, particle)

    def _substitutes(self, head: XsdElement) -> list[XsdElement]:
        members = [head] * (not head.abstract)
        if (head.ref is not None or head.parent is None) and "substitution" not in head.block:
            for member in sorted(self._maps.substitution_groups.get(head.name, ()), key=repr):
                members += self._substitutes(member)
        return members


def _derives_by(derived: XsdType, base: XsdType, methods: list[str]) -> bool:
    return derived is not base and (derived.derivation in methods or _derives_by(derived.base_type, base, methods))
