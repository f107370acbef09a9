"""The judges' own reading of a WSDL, which shares nothing with the gateway's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .xml import Element, expanded, local, namespace, parse, resolve

VERSIONS = {
    "http://schemas.xmlsoap.org/wsdl/soap/": "1.1",
    "http://schemas.xmlsoap.org/wsdl/soap12/": "1.2",
}


@dataclass(frozen=True)
class Service:
    name: str
    entry: Path
    locations: dict[str, Path] = field(default_factory=dict)
    # Schemas of standard namespaces, which only the judges are given.
    catalog: tuple[Path, ...] = ()

    def options(self) -> list[str]:
        return [f"--location={url}={path}" for url, path in self.locations.items()]


@dataclass(frozen=True)
class Part:
    name: str
    element: str | None
    type: str | None

    @property
    def tag(self) -> str:
        return self.element or self.name


@dataclass
class Message:
    wrapper: str | None
    encoded: bool
    body: list[Part]
    headers: list[Part]


@dataclass
class Operation:
    name: str
    version: str
    action: str
    input: Message
    output: Message | None
    faults: dict[str, Part]


@dataclass
class Port:
    name: str
    version: str
    binding: Element
    port_type: Element


class Contract:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.documents: dict[Path, Element] = {}
        # Each import or include, with its file if it is on this disk.
        self.links: dict[Element, Path | None] = {}
        self._read(service.entry.resolve())
        self.root = self.documents[service.entry.resolve()]
        self._definitions = {
            (local(item.tag), expanded(root.get("targetNamespace"), item.get("name", ""))): item
            for root in self.documents.values()
            if local(root.tag) == "definitions"
            for item in root
        }

    def _read(self, path: Path) -> None:
        root = self.documents[path] = parse(path.read_bytes())
        for link in root.iter("{*}import", "{*}include", "{*}redefine"):
            location = link.get("schemaLocation") or link.get("location") or ""
            target = self.service.locations.get(location, path.parent / location).resolve()
            self.links[link] = target if target.is_file() else None
            if target.is_file() and target not in self.documents:
                self._read(target)

    def _all(self, kind: str) -> list[Element]:
        return [item for (found, _), item in self._definitions.items() if found == kind]

    def _find(self, kind: str, user: Element, attribute: str) -> Element | None:
        name = resolve(user, user.get(attribute))
        if (kind, name) in self._definitions:
            return self._definitions[kind, name]
        return next((item for item in self._all(kind) if item.get("name") == local(name)), None)

    def ports(self) -> Iterator[Port]:
        offered = [
            (port.get("name"), self._find("binding", port, "binding"))
            for service in self._all("service")
            for port in service.iterfind("{*}port")
        ]
        used = {binding for _, binding in offered}
        offered += [(it.get("name"), it) for it in self._all("binding") if it not in used]
        for name, binding in offered:
            if version := VERSIONS.get(namespace(binding.find("{*}binding").tag)):
                yield Port(name, version, binding, self._find("portType", binding, "type"))

    def default_ports(self) -> list[Port]:
        """One for each port type, SOAP 1.1 if there is a choice."""
        chosen: dict[Element, Port] = {}
        for port in self.ports():
            if port.version < chosen.setdefault(port.port_type, port).version:
                chosen[port.port_type] = port
        return list(chosen.values())

    def operations(self, ports: list[Port]) -> dict[str, Operation]:
        """By the name that the gateway documents for each."""
        operations = {}
        for port in ports:
            declared = {it.get("name"): it for it in port.port_type.iterfind("{*}operation")}
            for name, bound in {it.get("name"): it for it in port.binding.iterfind("{*}operation")}.items():
                key = f"{name}_{port.name}" if name in operations else name
                operations[key] = self._operation(port, declared[name], bound)
        return operations

    def _operation(self, port: Port, declared: Element, bound: Element) -> Operation:
        name = bound.get("name")
        soap = dict(port.binding.find("{*}binding").attrib)
        for extension in bound.iterfind("{*}operation"):
            soap.update(extension.attrib)

        def message(direction: str, wrapper: str) -> Message | None:
            use = declared.find(f"{{*}}{direction}")
            if use is None:
                return None
            is_rpc = soap.get("style") == "rpc"
            return self._message(use, bound.find(use.tag), wrapper if is_rpc else None)

        faults = {fault.get("name"): part for fault in declared.iterfind("{*}fault") for part in self._parts(fault)[:1]}
        messages = message("input", name), message("output", f"{name}Response")
        return Operation(name, port.version, soap.get("soapAction", ""), *messages, faults)

    def _message(self, use: Element, bound: Element, wrapper: str | None) -> Message:
        body = bound.find(".//{*}body")
        headers = [
            part
            for header in bound.iterfind(".//{*}header")
            if self._find("message", header, "message") is not None
            for part in self._parts(header)
            if part.name == header.get("part")
        ]
        headers = list(dict.fromkeys(headers))
        parts = [part for part in self._parts(use) if part not in headers]
        if (listed := body.get("parts")) is not None:
            parts = [part for part in self._parts(use) if part.name in listed.split()]
        uri = body.get("namespace", use.getroottree().getroot().get("targetNamespace"))
        encoded = body.get("use") == "encoded"
        return Message(wrapper and expanded(uri, wrapper), encoded, parts, headers)

    def _parts(self, user: Element) -> list[Part]:
        def reference(part: Element, attribute: str) -> str | None:
            return part.get(attribute) and resolve(part, part.get(attribute))

        return [
            Part(part.get("name"), reference(part, "element"), reference(part, "type"))
            for part in self._find("message", user, "message").iterfind("{*}part")
        ]
