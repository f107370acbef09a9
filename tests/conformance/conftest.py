from collections import Counter, defaultdict

import pytest

from .verdicts import Verdicts


@pytest.fixture
def verdicts(record_property):
    """`with verdicts(subject) as found` fails the test on any failure that is not listed, and any listed pass."""
    return lambda subject: Verdicts(subject, lambda counts: record_property("judged", dict(counts)))


def pytest_terminal_summary(terminalreporter):
    totals = defaultdict(Counter)
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if counts := dict(report.user_properties).get("judged"):
            totals[report.nodeid.partition("::test_")[2].partition("[")[0]].update(counts)
    for test, counts in totals.items():
        terminalreporter.line(f"{test}: " + ", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
