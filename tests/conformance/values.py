"""For a simple type as xmlschema reads it: a text, and the JSON value that the text means."""

import base64
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from random import Random
from typing import Any

from xmlschema.validators import XsdAtomicBuiltin, XsdList, XsdSimpleType, XsdUnion

from . import texts
from .growth import Impossible
from .xml import XSD, expanded, local

NUMBERS = {"decimal": (12, 22), "float": (3, 6), "double": (6, 15)}
TOKENS = {"language": "en|de-CH|x-klingon"} | dict.fromkeys(
    ["Name", "NCName", "ID", "IDREF", "ENTITY", "NMTOKEN"], r"[a-z]{9}[.-][0-9]"
)


@lru_cache(maxsize=1024)
def derivation_chain(simple: XsdSimpleType) -> list[XsdSimpleType]:
    """The type, and those that it restricts."""
    if simple.is_complex():
        return derivation_chain(simple.content)
    base = None if isinstance(simple, XsdList) else simple.base_type
    return [simple, *(derivation_chain(base) if base is not None and base.has_simple_content() else [])]


@lru_cache(maxsize=1024)
def primitive(simple: XsdSimpleType) -> str:
    """A union has the kind that its members share, or else is a string."""
    root = derivation_chain(simple)[-1]
    if isinstance(root, XsdUnion):
        kinds = {primitive(member) for member in root.member_types}
        if kinds <= {*NUMBERS} or (len(kinds) == 1 and kinds != {"list"}):
            return min(kinds)
        return "string"
    return "list" if isinstance(root, XsdList) else local(root.name or "string")


def meaning(simple: XsdSimpleType, text: str, prefixes: dict[str, str]) -> Any:
    match primitive(simple):
        case "list":
            return [meaning(derivation_chain(simple)[-1].item_type, it, prefixes) for it in text.split()]
        case "boolean":
            return text.strip() in ("true", "1")
        case kind if kind in NUMBERS:
            return text.strip() if text.strip() in ("INF", "-INF", "NaN") else Decimal(text)
        case "hexBinary":
            return base64.b64encode(bytes.fromhex(text)).decode()
        case "base64Binary":
            return "".join(text.split())
        case "QName":
            prefix, _, name = text.strip().rpartition(":")
            return expanded(prefixes.get(prefix), name)
    return text if isinstance(derivation_chain(simple)[-1], XsdUnion) else simple.normalize(text)


def valid_text(random: Random, simple: XsdSimpleType, prefixes: dict[str, str]) -> str:
    for text in islice(_candidates(random, simple, prefixes), 300):
        if _has_names(simple) or simple.is_valid(text):
            return text
    raise Impossible(f"no text for {simple.tostring()[-300:]}")


def _has_names(simple: XsdSimpleType) -> bool:
    root = derivation_chain(simple)[-1]
    return primitive(root.item_type if isinstance(root, XsdList) else root) == "QName"


def _candidates(random: Random, simple: XsdSimpleType, prefixes: dict[str, str]) -> Iterator[str]:
    types, kind = derivation_chain(simple), primitive(simple)
    facets = {local(name or ""): it for step in types[::-1] for name, it in step.facets.items()}
    builtins = [local(it.name) for it in types if isinstance(it, XsdAtomicBuiltin)]
    patterns = [
        pattern.pattern
        for step in types
        if step.patterns and step.target_namespace != XSD and step.elem.find("{*}pattern") is not None
        for pattern in step.patterns.patterns
    ]

    def facet(*names: str, default: Any = None) -> Any:
        return next((facets[name].value for name in names if name in facets), default)

    lengths = facet("length", "minLength", default=0), facet("length", "maxLength")
    bounds = [it.elem.get("value") for name, it in facets.items() if name.endswith("clusive")]
    while True:
        if "enumeration" in facets:
            yield _enumerated(random.choice(facets["enumeration"]), kind, types[0], prefixes)
        elif patterns and (kind == "string" or random.random() < 0.5):
            yield texts.matching(random, random.choice(patterns), lengths[0])
        elif isinstance(types[-1], XsdUnion):
            yield valid_text(random, random.choice(types[-1].member_types), prefixes)
        elif kind == "list":
            count = random.randint(lengths[0], lengths[1] or lengths[0] + 3)
            items = [valid_text(random, types[-1].item_type, prefixes) for _ in range(count)]
            yield " ".join(item.strip() for item in items)
        elif kind in NUMBERS:
            places, digits = (0, 25) if "integer" in builtins else NUMBERS[kind]
            ends = {name: Decimal(str(it.value)) for name, it in facets.items() if name.endswith("clusive")}
            low = max((it for name, it in ends.items() if name.startswith("min")), default=None)
            high = min((it for name, it in ends.items() if name.startswith("max")), default=None)
            places = facet("fractionDigits", default=texts.places_for(places, low, high))
            digits = min(digits, facet("totalDigits", default=digits))
            number = next(texts.numbers(random, low, high, places, digits))
            yield _spelled(random, number, kind, is_bounded=bool(bounds), builtin=builtins[0])
        elif kind in texts.TEMPORAL:
            yield random.choice(texts.TEMPORAL[kind] + bounds + _beside(bounds))
        elif kind == "boolean":
            yield random.choice(["true", "false", "1", "0"])
        elif kind == "hexBinary":
            yield texts.octets(random, *lengths).hex()
        elif kind == "base64Binary":
            yield base64.encodebytes(texts.octets(random, *lengths)).decode()
        elif kind == "QName":
            yield f"{random.choice(list(prefixes))}:name{random.randrange(100)}"
        elif builtins and builtins[0] in TOKENS:
            yield texts.matching(random, TOKENS[builtins[0]])[: lengths[1]]
        else:
            text = texts.words(random, *lengths)
            yield random.choice([text] * 8 + [f" {text}\r\n\tand  on ", ""])


def _enumerated(facet: Any, kind: str, simple: XsdSimpleType, prefixes: dict[str, str]) -> str:
    if kind != "QName":
        return facet.get("value")
    prefix, _, name = facet.get("value").rpartition(":")
    uri = simple.schema.namespaces[prefix]
    return next(f"{ours}:{name}" for ours, found in prefixes.items() if found == uri)


def _spelled(random: Random, number: Decimal, kind: str, is_bounded: bool, builtin: str) -> str:
    plain = f"{number:f}"
    spellings = [plain] * 3
    if number > 0:
        spellings.append(f"00{plain}" if builtin.startswith("unsigned") else f"+00{plain}")
    if kind != "decimal":
        spellings += [f"{number:E}", ".5"] + ([] if is_bounded else ["INF", "-INF", "NaN"])
    return random.choice(spellings)


def _beside(bounds: list[str]) -> list[str]:
    """Texts that differ from a bound in one digit, some of which lie inside it."""
    return [
        f"{bound[:index]}{int(digit) + step}{bound[index + 1 :]}"
        for bound in bounds
        for index, digit in enumerate(bound)
        if digit.isdigit()
        for step in (-1, 1)
        if 0 <= int(digit) + step <= 9
    ]
