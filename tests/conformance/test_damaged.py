"""A damaged reply gives the value that its writer meant or an error, and never another value.

The right value is the JSON of a regular reply that means the same, once the judges have compared it with that reply.
"""

import os
from collections import Counter
from functools import partial
from random import Random

import pytest

from . import corpus, envelope, exact_json, trial, wrap
from .compare import Comparison
from .contract import Contract, Service
from .damages import (
    BASE64,
    DAMAGES,
    MARK,
    STRAY,
    TARGET,
    Draft,
    NoPlace,
    Outcome,
    attachment_in_an_any_type,
    emptied_item,
)
from .gateway import Answer
from .test_constructs import CONTRACTS
from .verdicts import LISTED
from .xml import parse, serialize

SEED = os.environ.get("FOREGATE_SEED", "1")
# Reading the schemas of larger services would take minutes.
MAX_CONTRACT_BYTES = 150_000
OPEN = ("$any", "$attributes")


def test_damaged_replies_of_own_contracts(record_property, tmp_path):
    tally = Tally()
    for path in CONTRACTS:
        (folder := tmp_path / path.stem).mkdir()
        service = wrap.service_for(path, folder) if path.suffix == ".xsd" else Service(path.stem, path)
        judge(Contract(service), tally, folder, rounds=3 if path.suffix == ".xsd" else 8)
    tally.check(record_property, DAMAGES)


@corpus.needed
def test_damaged_replies_of_public_services(record_property, tmp_path):
    tally = Tally()
    for name, entry in corpus.MANIFEST.items():
        contract = Contract(corpus.service(name))
        is_small = sum(path.stat().st_size for path in contract.documents) < MAX_CONTRACT_BYTES
        recorded = [(it["operation"], corpus.ROOT / it["path"]) for it in entry["messages"] if it["kind"] == "response"]
        if entry["operations"] and (is_small or recorded):
            (folder := tmp_path / name).mkdir()
            judge(contract, tally, folder, rounds=int(is_small), sample=3, recorded=recorded)
    # So few public operations have a place for these that a sample may hold none.
    tally.check(record_property, DAMAGES.keys() - {emptied_item, attachment_in_an_any_type})


def judge(contract, tally, folder, rounds, sample=None, recorded=()):
    subject = contract.service.name
    operations = contract.operations(contract.default_ports())
    names = [name for name in operations if f"{subject}/{name}/reply" not in LISTED]
    Random(f"{SEED} {subject}").shuffle(names)
    with trial.opened(contract, operations, None, folder) as opened:
        for name, path in recorded:
            name = name or next(iter(operations))
            Reply(opened, name, operations[name], parse(path.read_bytes())).damage(f"{subject}/{path.name}", tally)
        for name in names[:sample]:
            operation = operations[name]
            for seed in [f"{subject}/{name} {SEED}.{index}" for index in range(rounds)]:
                if operation.output:
                    made = opened.valid_reply(name, operation, seed)
                else:
                    made = envelope.new(operation.version, {})[:1]
                Reply(opened, name, operation, *made).damage(seed, tally)


class Places(Comparison):
    """A comparison that notes the JSON of each declared element, and how it read each text.
    A later one that is given these `readings` accepts them too, so that it needs no types."""

    def __init__(self, truth, readings=()):
        super().__init__(truth, filled=[] if truth else [""])
        self.values, self.readings, self._known = {}, set(), readings

    def _text(self, element, attribute, value):
        reading = element.tag, element.get(attribute) if attribute else element.text or "", repr(value)
        if reading not in self._known:
            super()._text(element, attribute, value)
        self.readings.add(reading)

    def element(self, element, value):
        super().element(element, value)
        self.values[element] = value

    def object(self, element, value):
        super().object(element, value)
        self.values[element] = value


class Reply:
    """A valid reply, with its JSON."""

    def __init__(self, opened, name, operation, root, truth=None):
        self._gateway, self._name, self._operation = opened.gateway, name, operation
        self._request = opened.document.media(name)["example"]
        self._root, self._is_generated = root, truth is not None
        self._is_valid = partial(opened.is_valid, operation.output)
        if operation.input.encoded:
            envelope.expand_references(root)
        places = Places(truth)
        self._valid, self._readings = self._read(root, places), places.readings
        assert self._valid.status in (200, 204), f"{name}: {self._valid.json}"
        self._values = {it: places.values[it] for it in root.find("{*}Body").iterdescendants() if it in places.values}

    def _call(self, answer):
        call = self._gateway.call(self._name, self._request, answer)
        assert call.headers, f"{self._name} was not sent: {call.json}"
        return call

    def _read(self, root, comparison):
        call = self._call(Answer(200, envelope.MEDIA_TYPES[self._operation.version], serialize(root)))
        if call.status == 200:
            envelope.compare(comparison, root, self._operation.output, call.json)
        return call

    def _draft(self, seed):
        root = parse(serialize(self._root))
        pairs = zip(self._root.iter(), root.iter(), strict=True)
        values = {copy: self._values[it] for it, copy in pairs if it in self._values}
        return Draft(self._operation, root, values, self._is_generated, self._is_valid, Random(seed))

    def damage(self, subject, tally):
        tally.replies += 1
        for damage, expected in DAMAGES.items():
            draft = self._draft(f"{SEED} {subject} {damage.__name__}")
            try:
                answer = damage(draft)
            except NoPlace:
                continue
            right = self._read(parse(draft.meant), Places(None, self._readings)) if draft.meant else self._valid
            if right.status >= 300:
                # A date cannot take in a stray character. It is refused, or stays the date that it was.
                right, expected = self._valid, Outcome.VALUE_OR_ERROR
            call = self._call(answer)
            if call.status >= 300:
                is_error = call.status == 502 or call.json["code"] == "soap_fault"
                verdict = "error" if is_error and expected is not Outcome.VALUE else "REFUSED"
            else:
                is_right = essence(call.json) == essence(right.json, draft.marked)
                verdict = "right" if is_right and expected is not Outcome.ERROR else "WRONG"
            tally.counts[damage, verdict] += 1
            if verdict.isupper():
                wanted = "an error" if expected is Outcome.ERROR else exact_json.dumps(right.json)
                got = f"{call.status} {exact_json.dumps(call.json)}"
                report = f"{damage.__name__} in {subject}\n  {answer}\n  gave {got}\n  expected {wanted}"
                tally.failures.setdefault((damage, verdict), []).append(report)


def essence(value, marked=MARK):
    """A value for exact comparison, less the element or id that a damage added, which the JSON may keep."""
    match value:
        case {"$type": "xsd:base64Binary", "value": text} if text == BASE64:
            return text
        case dict():
            members = dict(value)
            members["$any"] = [node for node in value.get("$any", []) if node.get("name") != STRAY]
            members["$attributes"] = {k: v for k, v in value.get("$attributes", {}).items() if v != TARGET}
            return {key: essence(item, marked) for key, item in members.items() if key not in OPEN or item}
        case list():
            return [essence(item, marked) for item in value]
        case str():
            return value.replace(MARK, marked)
    return type(value), str(value)


class Tally:
    def __init__(self):
        self.replies, self.counts, self.failures = 0, Counter(), {}

    def check(self, record_property, required):
        totals = Counter(replies=self.replies, damages=self.counts.total())
        for (_, verdict), count in self.counts.items():
            totals[verdict] += count
        record_property("judged", dict(totals))
        reports = [f"{len(it)} {verdict}, such as {min(it, key=len)}" for (_, verdict), it in self.failures.items()]
        if reports:
            pytest.fail("\n".join([f"FOREGATE_SEED={SEED}", *reports]), pytrace=False)
        unused = {*required} - {damage for damage, _ in self.counts}
        assert not unused, f"never applied: {sorted(damage.__name__ for damage in unused)}"
