"""The corpus of public WSDLs and messages, which is not part of the project."""

import json
import os
from pathlib import Path
from typing import Any

import pytest

from .contract import Service

ROOT = Path(path).resolve() if (path := os.environ.get("FOREGATE_CORPUS")) else None
MANIFEST = {it["name"]: it for it in json.loads((ROOT / "manifest.json").read_text())} if ROOT else {}

needed = pytest.mark.skipif(not ROOT, reason="FOREGATE_CORPUS is not set")


def service(name: str) -> Service:
    entry: dict[str, Any] = MANIFEST[name]
    locations = {url: ROOT / path for url, path in entry["url_map"].items()}
    catalog = tuple(sorted((ROOT / "_well-known").glob("*.xsd")))
    return Service(name, ROOT / entry["entry"], locations, catalog)
