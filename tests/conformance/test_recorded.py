"""Messages that real services and clients sent, some of which break their own schema."""

import re
from pathlib import Path

import pytest

from . import corpus, envelope, exact_json, gateway
from .compare import Comparison
from .contract import Contract, Service
from .gateway import Answer
from .openapi import Document
from .xml import local, parse

pytestmark = corpus.needed

LOOSE = Path(__file__).with_name("loose.wsdl")
# An empty number, boolean or date counts as absent.
TOLERANT = Comparison(filled=[""])
FAULT_PARTS = {"faultcode", "faultstring", "faultactor", "code", "reason", "node", "role", "detail"}


@pytest.mark.parametrize("name", [name for name, entry in corpus.MANIFEST.items() if entry["messages"]])
def test_recorded_messages(name, verdicts):
    messages = [(corpus.ROOT / it["path"], it["kind"], it["operation"]) for it in corpus.MANIFEST[name]["messages"]]
    with verdicts(f"{name} recorded") as found:
        judge(corpus.service(name), messages, found)


def test_recorded_messages_without_a_wsdl(verdicts):
    replies = {"f5": "get_agent_listen_address", "multi_ref": "list"}
    paths = sorted(corpus.ROOT.glob("_messages-without-wsdl/*.xml"))
    messages = [(path, "response" if path.stem in replies else "fault", replies.get(path.stem)) for path in paths]
    with verdicts("loose recorded") as found:
        judge(Service("loose", LOOSE), messages, found)


def judge(service, messages, found):
    contract = Contract(service)
    operations = contract.operations(contract.default_ports())
    with gateway.serve(service, []) as served:
        document = Document(served.openapi())
        for path, kind, name in messages:
            name = name or next(iter(operations))
            recorded = parse(path.read_bytes())
            if operations[name].input.encoded:
                envelope.expand_references(recorded)
            with found.case(path.stem, kind):
                if kind == "request":
                    done = gateway.run("translate", "--request", service.entry, name, path, *service.options())
                    assert done.returncode == 0, done.stderr
                    envelope.compare(TOLERANT, recorded, operations[name].input, exact_json.loads(done.stdout))
                    continue
                answer = Answer(500 if kind == "fault" else 200, "text/xml", path.read_bytes())
                call = served.call(name, document.media(name)["example"], answer)
                if kind == "fault":
                    assert call.json.get("code") == "soap_fault", call.json
                    compare_fault(recorded.find("{*}Body")[0], call.json["fault"])
                else:
                    assert call.status == 200, call.json
                    envelope.compare(TOLERANT, recorded, operations[name].output, call.json)
            with found.case(path.stem, "openapi"):
                document.validate(document.media(name, call.status)["schema"], call.json)


def compare_fault(recorded, fault):
    codes = [it.text or "" for it in recorded.xpath("faultcode | *[local-name()='Code']//*[local-name()='Value']")]
    assert [fault["code"], *fault.get("subcodes", [])] == [code.strip().rpartition(":")[2] for code in codes]
    (message,) = recorded.xpath("faultstring | *[local-name()='Reason']/*")
    assert lines(fault["message"]) == lines(message.text or ""), fault["message"]
    # Children that SOAP does not define join the detail, in their order.
    others = [it for it in recorded.iterchildren("{*}*") if local(it.tag).lower() not in FAULT_PARTS]
    for detail in list(recorded):
        if local(detail.tag).lower() == "detail" and "name" in fault:
            TOLERANT.element(detail[0], fault["detail"])
        elif local(detail.tag).lower() == "detail":
            before = [it for it in others if recorded.index(it) < recorded.index(detail)]
            detail[:] = [*before, *detail, *others[len(before) :]]
            TOLERANT.element(detail, fault.get("detail", {}))


def lines(text):
    """Without those of a stack trace, or the marker that the gateway puts in their place."""
    trace = r"\s+(at |--- |\[stack trace removed]$)"
    return [line.strip() for line in text.splitlines() if line.strip() and not re.match(trace, line)]
