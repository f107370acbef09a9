"""A WSDL's own schemas, laid out as local files that libxml2 and xmlschema can compile."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import xmlschema
from lxml import etree

from . import repairs
from .contract import Contract, Part
from .xml import PARSER, XML, XSD, Element, local, namespace, parse, serialize

# A strict wildcard takes only what some schema declares, so every namespace is given these.
FOREIGN, ELEMENT, ATTRIBUTE = "urn:example", "note", "remark"
# Holds an element for each part that names only a type.
PARTS = "urn:judges:parts"


def xsd(name: str) -> str:
    return f"{{{XSD}}}{name}"


class Schemas:
    """A validator reads one file for a namespace, so each gets a hub that includes the rest."""

    def __init__(self, contract: Contract, parts: list[Part], folder: Path) -> None:
        self._contract, self._folder = contract, folder
        self._members: dict[str, list[Element]] = defaultdict(list)
        self._files: dict[Element, str] = {}
        self._gather()
        types = sorted({part.type for part in parts if part.type})
        self._stand_ins = {name: f"part{index}" for index, name in enumerate(types)}
        self.namespaces = sorted({*self._members, "", FOREIGN, PARTS})
        self.fixed = {
            declaration.get("fixed") for schema in self._files for declaration in schema.iterfind(".//*[@fixed]")
        }
        staged = {name: self._staged(schema) for schema, name in self._files.items()}
        repairs.cut_undefined(list(staged.values()))
        for name, schema in staged.items():
            (folder / name).write_bytes(serialize(schema))
        for uri in self.namespaces:
            self._write_hub(uri)

    def _gather(self) -> None:
        contract = self._contract
        included = {target for link, target in contract.links.items() if local(link.tag) != "import"}
        for path, root in contract.documents.items():
            for schema in [root] if root.tag == xsd("schema") else root.findall("*/{*}schema"):
                self._files[schema] = f"schema{len(self._files)}.xsd"
                if schema is not root or path not in included:
                    self._members[schema.get("targetNamespace", "")].append(schema)
                for uri in schema.xpath("//*[local-name()='any' or local-name()='anyAttribute']/@namespace"):
                    for word in uri.split():
                        if not word.startswith("##") and word != XSD:
                            self._members.setdefault(word, [])
        wanted = {link.get("namespace") for link in contract.links} | {XML}
        for path in contract.service.catalog:
            schema = parse(path.read_bytes())
            uri = schema.get("targetNamespace")
            if uri in wanted and not self._members.get(uri):
                self._files[schema] = f"schema{len(self._files)}.xsd"
                self._members[uri].append(schema)

    def _hub(self, uri: str) -> str:
        return f"hub{self.namespaces.index(uri)}.xsd"

    def _import(self, schema: Element, uris: set[str]) -> None:
        for uri in sorted(uris & {*self.namespaces} - {schema.get("targetNamespace", "")}):
            link = etree.Element(xsd("import"), schemaLocation=self._hub(uri))
            if uri:
                link.set("namespace", uri)
            schema.insert(0, link)

    def _staged(self, original: Element) -> Element:
        # Serialising keeps the prefixes that the WSDL around an inline schema declares.
        schema = parse(serialize(original))
        imported = {XML, *(uri for it in schema.iter() for uri in it.nsmap.values())}
        for source, link in zip(original, list(schema), strict=True):
            if link.tag == xsd("import"):
                imported.add(link.get("namespace", ""))
                schema.remove(link)
            elif link.tag in (xsd("include"), xsd("redefine")):
                target = self._contract.documents[self._contract.links[source]]
                link.set("schemaLocation", self._files[target])
        self._import(schema, imported)
        repairs.unwrap_bare_content(schema)
        repairs.cut_ambiguous_members(schema)
        return schema

    def _write_hub(self, uri: str) -> None:
        prefixes = {uri: f"n{index}" for index, uri in enumerate([XSD, *self.namespaces]) if uri}
        prefixes.pop(XML, None)
        hub = etree.Element(xsd("schema"), nsmap={p: uri for uri, p in prefixes.items()})
        if uri:
            hub.set("targetNamespace", uri)
        for member in self._members[uri]:
            etree.SubElement(hub, xsd("include"), schemaLocation=self._files[member])
        if uri != XML:
            etree.SubElement(hub, xsd("element"), name=ELEMENT)
            etree.SubElement(hub, xsd("attribute"), name=ATTRIBUTE)
        if uri == PARTS:
            self._import(hub, {*self.namespaces})
            for name, stand_in in self._stand_ins.items():
                reference = ":".join(filter(None, [prefixes.get(namespace(name)), local(name)]))
                etree.SubElement(hub, xsd("element"), name=stand_in, type=reference)
        (self._folder / self._hub(uri)).write_bytes(serialize(hub))

    def declaration(self, part: Part) -> str:
        return part.element or f"{{{PARTS}}}{self._stand_ins[part.type]}"

    @cached_property
    def _libxml2(self) -> etree.XMLSchema | str:
        try:
            return etree.XMLSchema(etree.parse(self._folder / self._hub(PARTS), PARSER))
        except etree.XMLSchemaParseError as error:
            return f"libxml2 cannot compile the schemas: {error}"

    @cached_property
    def model(self) -> xmlschema.XMLSchema:
        source = str(self._folder / self._hub(PARTS))
        return xmlschema.XMLSchema(source, validation="skip", allow="local", use_fallback=False)

    def validate(self, part: Part, element: Element) -> None:
        assert element.tag == part.tag, f"expected {part.tag}, found {element.tag}"
        schema = self._libxml2
        assert not isinstance(schema, str), schema
        element = parse(serialize(element))
        element.tag = self.declaration(part)
        assert schema.validate(element), f"libxml2: {schema.error_log[0].message}"
