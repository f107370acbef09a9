"""Makes a service of a bare schema."""

import os
from pathlib import Path
from xml.sax.saxutils import quoteattr

from .contract import Service
from .xml import parse


def service_for(schema: Path, folder: Path, more: str = "") -> Service:
    """An operation echoes each global element named `echo…`, or every one if there is none such.
    `more` is a further inline schema."""
    root = parse(schema.read_bytes())
    names = [element.get("name") for element in root.iterfind("{*}element")]
    names = [name for name in names if name.startswith("echo")] or names
    uri = root.get("targetNamespace")
    declaration, link, prefix = (f'xmlns:s="{uri}"', f'namespace="{uri}"', "s:") if uri else ("", "", "")

    def each(template: str) -> str:
        return "".join(template.format(name=name, prefix=prefix) for name in names)

    message = '<w:message name="{name}"><w:part name="parameters" element="{prefix}{name}"/></w:message>'
    declared = '<w:operation name="{name}"><w:input message="t:{name}"/><w:output message="t:{name}"/></w:operation>'
    bound = """<w:operation name="{name}"><soap:operation soapAction="urn:{name}"/>
        <w:input><soap:body use="literal"/></w:input><w:output><soap:body use="literal"/></w:output></w:operation>"""
    wsdl = folder / f"{schema.stem}.wsdl"
    wsdl.write_text(
        f"""<w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:xs="http://www.w3.org/2001/XMLSchema"
            xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:t="urn:echo" targetNamespace="urn:echo"
            {declaration}>
          <w:types><xs:schema targetNamespace="urn:echo">
            <xs:import {link} schemaLocation={quoteattr(os.path.relpath(schema, folder))}/>
          </xs:schema>{more}</w:types>
          {each(message)}
          <w:portType name="Echo">{each(declared)}</w:portType>
          <w:binding name="Echo" type="t:Echo">
            <soap:binding transport="http://schemas.xmlsoap.org/soap/http"/>{each(bound)}
          </w:binding>
        </w:definitions>"""
    )
    return Service(schema.stem, wsdl)
