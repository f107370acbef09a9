"""Collects what the judges say, and holds it against the list of cases that they cannot take."""

import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

LISTED = {
    case: group["error"]
    for group in tomllib.loads(Path(__file__).with_name("unjudged.toml").read_text())["unjudged"]
    for case in group["cases"]
}


class Verdicts:
    """A case is `subject/operation/judge`, and fails if any of its messages does."""

    def __init__(self, subject: str, record: Callable[[Counter[str]], None]) -> None:
        self._subject, self._record = subject, record
        self._cases: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        counts = Counter()
        for case, failures in self._cases.items():
            outcome = "" if not failures else " unjudged" if case in LISTED else " FAILED"
            counts[case.rpartition("/")[2] + outcome] += 1
        self._record(counts)
        if not error:
            assert self._cases, "nothing was judged"
            assert not self.problems(), "\n".join(self.problems()[:30])

    @contextmanager
    def case(self, name: str, judge: str) -> Iterator[None]:
        failures = self._cases.setdefault(f"{self._subject}/{name}/{judge}", [])
        try:
            yield
        except AssertionError as failure:
            failures.append(str(failure))

    def problems(self) -> list[str]:
        unexpected = [
            f"{case}: {failure}"
            for case, failures in self._cases.items()
            for failure in dict.fromkeys(failures)
            if case not in LISTED or LISTED[case] not in failure
        ]
        stale = [
            f"{case}: is listed in unjudged.toml, but does not fail"
            for case in LISTED
            if case.startswith(f"{self._subject}/") and not self._cases.get(case)
        ]
        return unexpected + stale
