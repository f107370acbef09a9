from collections import Counter

import pytest

from .verdicts import Verdicts

TOTALS: dict[str, Counter[str]] = {}


@pytest.fixture
def verdicts(request):
    """`with verdicts(subject) as found` fails the test on any failure that is not listed, and any listed pass."""
    totals = TOTALS.setdefault(request.node.originalname.removeprefix("test_"), Counter())
    return lambda subject: Verdicts(subject, totals)


def pytest_terminal_summary(terminalreporter):
    if TOTALS:
        terminalreporter.section("judges")
    for test, totals in TOTALS.items():
        terminalreporter.line(f"{test}: " + ", ".join(f"{count} {what}" for what, count in sorted(totals.items())))
