"""Fixtures for every Python test."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from binary import Gateway


@pytest.fixture
def serve():
    """`serve(*args, env=None)` starts a `Gateway` that stops when the test ends."""
    with ExitStack() as running:
        yield lambda *args, env=None: running.enter_context(Gateway(*args, env=env))


@pytest.fixture(scope="session")
def corpus():
    """The folder of public WSDLs, which the repository does not hold."""
    if not os.environ.get("FOREGATE_CORPUS"):
        pytest.skip("FOREGATE_CORPUS is not set")
    return Path(os.environ["FOREGATE_CORPUS"]).resolve()
