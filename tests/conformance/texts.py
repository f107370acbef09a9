"""Seeded texts for simple values, chosen to show up escaping and rounding."""

import re
import string
from collections.abc import Iterator
from decimal import Decimal, localcontext
from functools import cache
from random import Random
from re import _parser

ALPHABET = string.ascii_letters + string.digits + "-_.:+/@,;=*()$!?&<>'\"#%[]{}|\\^~` "
AWKWARD = ["a & b <c>", "é\"ü'", "007", "true", "1e3", "日本語", "x😀y", "back\\slash", "null"]

TEMPORAL = {
    "dateTime": ["2024-03-01T10:00:00", "1999-12-31T23:59:59.1234567Z", "2031-07-04T00:00:00-05:30"],
    "date": ["2024-02-29", "1970-01-01Z", "2031-07-04+02:00"],
    "time": ["10:00:00", "23:59:59.120Z", "00:00:01-08:00"],
    "gYearMonth": ["2024-03", "1999-12Z"],
    "gYear": ["2024", "1999+01:00"],
    "gMonthDay": ["--02-29", "--07-04Z"],
    "gMonth": ["--03", "--12Z"],
    "gDay": ["---01", "---31Z", "---15"],
    "duration": ["P1Y2M3DT4H5M6.70S", "-PT90M", "P0D", "PT36H"],
}


def words(random: Random, shortest: int = 0, longest: int | None = None) -> str:
    text = random.choice(AWKWARD)
    if random.random() < 0.7:
        text += str(random.randrange(10**6))
    return text[:longest].strip().ljust(shortest, "x")


def octets(random: Random, shortest: int = 0, longest: int | None = None) -> bytes:
    return random.randbytes(max(shortest, min(11, 11 if longest is None else longest)))


def places_for(usual: int, *bounds: Decimal | None) -> int:
    """Enough digits after the point to lie between the bounds."""
    return max([usual, *(-bound.as_tuple().exponent for bound in bounds if bound is not None)])


def numbers(random: Random, low: Decimal | None, high: Decimal | None, places: int, digits: int) -> Iterator[Decimal]:
    """Numbers from `low` to `high`, the ends among them, with no more digits than given."""
    while True:
        scale = random.randint(0, min(places, digits))
        most = 10**digits - 1
        with localcontext(prec=400):
            first = -most if low is None else max(-most, int(low.scaleb(scale)))
            last = most if high is None else min(most, int(high.scaleb(scale)))
        units = random.choice([first, last, *[random.randint(first, max(first, last))] * 4])
        yield Decimal(f"{units}e-{scale}")


def matching(random: Random, pattern: str, shortest: int = 0) -> str:
    """A text for a pattern in Python's syntax, in ASCII wherever the pattern allows."""
    return _sequence(random, _parsed(pattern), random.choice([1, 1, 3, 8, 12, shortest]))


@cache
def _parsed(pattern: str) -> _parser.SubPattern:
    return _parser.parse(pattern)


def _sequence(random: Random, items: _parser.SubPattern, rounds: int) -> str:
    text = ""
    for kind, detail in items:
        match kind.name:
            case "LITERAL":
                text += chr(detail)
            case "ANY" | "NOT_LITERAL":
                text += random.choice("abcdefgh".replace(chr(detail or 0), ""))
            case "IN":
                text += random.choice(_members(tuple(detail)))
            case "SUBPATTERN":
                text += _sequence(random, detail[3], rounds)
            case "BRANCH":
                text += _sequence(random, random.choice(detail[1]), rounds)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = detail
                count = min(most, max(least, random.choice([rounds, random.randint(0, rounds)])))
                text += "".join(_sequence(random, body, max(1, rounds // 4)) for _ in range(count))
    return text


@cache
def _members(items: tuple) -> str:
    categories = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
    source, starts = "", ""
    for kind, detail in items:
        match kind.name:
            case "NEGATE":
                source += "^"
            case "CATEGORY":
                escape = categories[detail.name.rpartition("_")[2]]
                source += escape.upper() if "NOT" in detail.name else escape
            case _:
                first, last = (detail, detail) if kind.name == "LITERAL" else detail
                source += f"\\U{first:08x}-\\U{last:08x}"
                starts += chr(first)
    found = "".join(re.findall(f"[{source}]", ALPHABET))
    # Letters and digits suit a URI or a token too, which the pattern alone does not show.
    return re.sub(r"[^\w.+-]", "", found) or found or starts
