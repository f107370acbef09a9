"""Decides how far a generated message grows, since most schemas describe endless ones."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from random import Random
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_OBJECTS = 250
MAX_DEPTH = 24
# A type that the service's messages have shown in full is filled again only this near the top.
SHALLOW = 2


class Impossible(AssertionError):
    """This branch has no finite, valid value."""


class Growth:
    """The smallest message has only what is required. A full one has every optional part of each
    type that no earlier message of the service has shown, and prefers such types in a choice."""

    def __init__(self, random: Random, seen: set[object], full: bool) -> None:
        self._random, self._seen, self._full = random, seen, full
        self._open: list[tuple[object, bool]] = []
        self._objects = 0

    @contextmanager
    def inside(self, kind: object) -> Iterator[None]:
        repeats = sum(outer == kind for outer, _ in self._open)
        self._objects += 1
        if repeats > 2 or len(self._open) > MAX_DEPTH or self._objects > 20 * MAX_OBJECTS:
            raise Impossible("the type requires itself")
        is_new = kind not in self._seen and self._objects < MAX_OBJECTS
        is_filled = self._full and (len(self._open) < SHALLOW or (is_new and len(self._open) < 12))
        if is_filled:
            self._seen.add(kind)
        self._open.append((kind, is_filled))
        try:
            yield
        finally:
            self._open.pop()

    def has_room(self) -> bool:
        return self._open[-1][1] if self._open else self._full

    def wants_nil(self) -> bool:
        return self._random.random() < (0.1 if self.has_room() else 0.5)

    def count(self, least: int, most: int | None) -> int:
        wanted = self._random.choice([1, 2, 3]) if self.has_room() else 0
        return max(least, wanted if most is None else min(wanted, most))

    def order(self, options: list[T], kind: Callable[[T], object] = id) -> list[T]:
        shuffled = self._random.sample(options, len(options))
        return sorted(shuffled, key=lambda option: kind(option) in self._seen)

    def first(self, options: Iterable[T], make: Callable[[T], R]) -> R:
        failure = Impossible("there is nothing to choose from")
        for option in islice(options, 8):
            try:
                return make(option)
            except Impossible as impossible:
                failure = impossible
        raise failure

    def repeat(self, least: int, count: int, make: Callable[[], R]) -> list[R]:
        made = []
        try:
            made.extend(make() for _ in range(count))
        except Impossible:
            if len(made) < least:
                raise
        return made
