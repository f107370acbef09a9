"""Public WSDLs behind a token, called with curl. zeep's reading of each schema says what the JSON must be."""

import json
import subprocess
from decimal import Decimal

import pytest
import zeep
from lxml import etree

SOAP = "{http://schemas.xmlsoap.org/soap/envelope/}"
XSD = "{http://www.w3.org/2001/XMLSchema}"
NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"


class Service:
    """A WSDL as REST, in front of a local backend that validates each request and gives the reply that it is handed."""

    def __init__(self, wsdl):
        self.types = zeep.Client(str(wsdl)).wsdl.types
        schema = etree.fromstring(etree.tostring(etree.parse(wsdl).find(f".//{XSD}schema")))
        self.schema = etree.XMLSchema(schema)
        self.bases = {extension.get("base").split(":")[-1] for extension in schema.iter(f"{XSD}extension")}
        self.requests = []

    def __call__(self, environ, start_response):
        self.requests.append(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        start_response(self.status, [("Content-Type", "text/xml; charset=utf-8")])
        return [self.reply]

    def curl(self, path, *options):
        printed = subprocess.check_output(["curl", "-sS", "-w", "\n%{http_code}", *options, self.url + path], text=True)
        body, _, status = printed.rpartition("\n")
        return int(status), json.loads(body, parse_float=Decimal)

    def call(self, operation, reply, status="200 OK"):
        """Sends the document's own example, and checks what reaches the backend."""
        self.reply, self.status = reply, status
        described = self.curl("/openapi.json")[1]["paths"][f"/api/{operation}"]["post"]
        example = described["requestBody"]["content"]["application/json"]["example"]
        post = ["-H", "Content-Type: application/json", "-d", json.dumps(example, default=float)]
        assert self.curl(f"/api/{operation}", *post)[0] == 401
        answer = self.curl(f"/api/{operation}", "-H", f"Authorization: Bearer {self.token}", *post)
        [request] = self.requests
        self.requests.clear()
        self.schema.assertValid(payload(request))
        assert typed(self.as_json(request)) == typed(example)
        return answer

    def as_json(self, envelope):
        element = payload(envelope)
        return self.members(element, self.types.get_element(element.tag).type)

    def members(self, element, complex_type):
        found = {"$type": complex_type.name} if complex_type.name in self.bases else {}
        for name, declared in complex_type.elements:
            values = [self.value(child, declared.type) for child in element.findall(str(declared.qname))]
            if declared.accepts_multiple or values:
                found[name] = values if declared.accepts_multiple else values[0]
        return found

    def value(self, element, xsd_type):
        if element.get(NIL) == "true":
            return None
        if isinstance(xsd_type, zeep.xsd.ComplexType):
            found = self.members(element, xsd_type)
            is_array = len(xsd_type.elements) == 1 and xsd_type.elements[0][1].accepts_multiple
            return found.popitem()[1] if is_array else found
        text = element.text or ""
        parsed = xsd_type.pythonvalue(text)
        return (
            parsed if isinstance(parsed, bool) else Decimal(text) if isinstance(parsed, int | float | Decimal) else text
        )


def payload(envelope):
    return etree.fromstring(envelope).find(f"{SOAP}Body/*")


def typed(data):
    """Python takes True for 1, and JSON does not."""
    if isinstance(data, dict):
        return {key: typed(member) for key, member in data.items()}
    return [typed(item) for item in data] if isinstance(data, list) else (isinstance(data, bool), data)


@pytest.fixture
def secure(guarded, host, tmp_path):
    def start(wsdl):
        service = Service(wsdl)
        auth = {"issuer": "local", "audience": "shop"}
        (tmp_path / "api.yaml").write_text(
            json.dumps({"auth": auth, "backend": {"url": host(service)}, "soap": {"wsdl": str(wsdl)}})
        )
        service.url, service.token = guarded()
        return service

    return start


def test_every_recorded_taxcloud_reply_comes_out_right(corpus, secure):
    taxcloud = secure(corpus / "taxcloud/taxcloud.wsdl")
    recordings = sorted(corpus.glob("taxcloud/messages/*.response.xml"))
    assert recordings
    for recording in recordings:
        reply = recording.read_bytes()
        status, body = taxcloud.call(recording.name.split(".")[0], reply)
        assert (status, typed(body)) == (200, typed(taxcloud.as_json(reply))), recording.name


def test_the_recorded_taxcloud_fault_loses_its_stack_trace_only(corpus, secure):
    [recording] = corpus.glob("taxcloud/messages/*.fault.xml")
    reply = recording.read_bytes()
    status, problem = secure(corpus / "taxcloud/taxcloud.wsdl").call("Lookup", reply, "500 Internal Server Error")
    first_line = payload(reply).findtext("faultstring").splitlines()[0]
    assert (status, problem["fault"]) == (400, {"code": "Client", "message": f"{first_line}\n   [stack trace removed]"})


def test_vies_gives_typed_json(corpus, secure):
    vies = secure(corpus / "eu-vies-checkvat/vies.xml")
    [element] = (element for element in vies.types.elements if element.name == "checkVatResponse")
    # For each type, a text that a careless translation would change.
    samples = {"string": ("007", "007"), "date": ("2024-03-01+01:00", "2024-03-01+01:00"), "boolean": ("1", True)}
    envelope = etree.Element(f"{SOAP}Envelope")
    content, expected = etree.SubElement(etree.SubElement(envelope, f"{SOAP}Body"), element.qname), {}
    for name, declared in element.type.elements:
        etree.SubElement(content, declared.qname).text, expected[name] = samples[declared.type.name]
    vies.schema.assertValid(content)
    status, body = vies.call("checkVat", etree.tostring(envelope))
    assert (status, typed(body)) == (200, typed(expected))
