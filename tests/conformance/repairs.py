"""What is done to a broken schema so that a judge will read the rest of it."""

from .xml import XSD, Element, local, namespace, resolve


def cut_undefined(schemas: list[Element]) -> None:
    """An element of an undefined type is left untyped, as the gateway leaves it. An undefined
    attribute, and a type with an undefined base, are removed."""
    while True:
        defined = {(local(it.tag).endswith("Type"), it.get("name")) for schema in schemas for it in schema}
        dangling = [
            (node, attribute)
            for schema in schemas
            for attribute in ("type", "base", "ref")
            for node in schema.iterfind(f".//{{{XSD}}}*[@{attribute}]")
            if (attribute != "ref", node.get(attribute).strip().rpartition(":")[2]) not in defined
            and namespace(resolve(node, node.get(attribute))) != XSD
        ]
        if not dangling:
            return
        for node, attribute in dangling:
            if attribute == "type":
                del node.attrib[attribute]
                continue
            if attribute == "base":
                node = next(it for it in node.iterancestors() if local(it.tag).endswith("Type"))
            node.getparent().remove(node)


def unwrap_bare_content(document: Element) -> None:
    """`complexContent` that derives from nothing stands for what is in it."""
    for content in document.findall(f".//{{{XSD}}}complexContent"):
        if content.find("{*}extension") is None and content.find("{*}restriction") is None:
            content.getparent().extend(list(content))
            content.getparent().remove(content)


def cut_undefined_headers(document: Element, messages: set[str]) -> None:
    for header in document.findall("{*}binding//{*}header"):
        if header.get("message").rpartition(":")[2] not in messages:
            header.getparent().remove(header)


def cut_ambiguous_members(schema: Element) -> None:
    """`member*, head*` allows just what `head*` does, but libxml2 refuses it as ambiguous."""
    heads = {it.get("name"): it.get("substitutionGroup") for it in schema.iterfind("{*}element")}
    any_number = "{*}element[@ref][@minOccurs='0'][@maxOccurs='unbounded']"
    for sequence in schema.findall(".//{*}sequence"):
        references = sequence.findall(any_number)
        if len(references) == len(sequence):
            for member in references[:-1]:
                if heads.get(member.get("ref").rpartition(":")[2]) == references[-1].get("ref"):
                    sequence.remove(member)
