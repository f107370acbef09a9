"""What a part has measured, and which guarantees the gateway broke."""

from collections import Counter


class Breached(Exception):
    def __init__(self, figures: dict[str, str], breaches: list[str]) -> None:
        super().__init__("\n".join(breaches))
        self.figures, self.breaches = figures, breaches


class Report:
    """A part goes on after a breach, so that one run shows them all."""

    def __init__(self) -> None:
        self.figures: dict[str, str] = {}
        self._breaches: Counter[str] = Counter()

    def require(self, holds: object, breach: str) -> None:
        if not holds:
            self._breaches[breach] += 1

    def close(self) -> dict[str, str]:
        if self._breaches:
            raise Breached(self.figures, [f"{breach} ({count}×)" for breach, count in self._breaches.items()])
        return self.figures
