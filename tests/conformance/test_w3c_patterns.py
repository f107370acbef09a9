"""W3C's XML Schema patterns for data binding, each as a service that echoes it."""

import pytest

from . import corpus, trial, wrap
from .contract import Contract

pytestmark = corpus.needed

PATTERNS = sorted(corpus.ROOT.glob("_w3c-databinding/*/*/*.xsd")) if corpus.ROOT else []

# Two patterns refer to an element that none of their files declares.
MISSING = """<xs:schema targetNamespace="http://www.w3.org/2002/ws/databinding/examples/6/09/">
    <xs:element name="importNamespace" type="xs:string"/><xs:element name="importSchema" type="xs:string"/>
</xs:schema>"""


@pytest.mark.parametrize("path", PATTERNS, ids=lambda path: path.stem)
def test_w3c_pattern(path, verdicts, tmp_path):
    service = wrap.service_for(path, tmp_path, MISSING if path.stem.startswith("Import") else "")
    with verdicts(f"w3c {path.stem}") as found:
        trial.judge(Contract(service), found, tmp_path, rounds=2, echoes=True)
