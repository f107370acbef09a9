"""The comparison that every judge relies on must notice each way of getting a message wrong."""

import pytest

from . import exact_json
from .compare import Comparison, Difference
from .xml import parse

XML = b"""<order xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:type="Rush" rank="2">
  <id>9007199254740993</id><code>007</code><paid>1</paid><note i:nil="true"/>
  <tags><tag>a</tag><tag>b</tag></tags><key>k</key><on>1.5</on><key>l</key><extra xmlns="urn:x">e</extra>
</order>"""
JSON = """{"$type": "Rush", "rank": 2, "id": 9007199254740993, "code": "007", "paid": true, "note": null,
  "tags": ["a", "b"], "$items": [{"key": "k", "on": 1.50}, {"key": "l"}],
  "$any": [{"name": "extra", "namespace": "urn:x", "value": "e"}]}"""


def test_the_same_values_pass():
    Comparison().element(parse(XML), exact_json.loads(JSON))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("9007199254740993", "9007199254740992"),
        ('"007"', '"7"'),
        ("true", "false"),
        ("null", '""'),
        ('"Rush"', '"Order"'),
        ('"rank": 2,', ""),
        ('"paid": true,', ""),
        ('"paid": true,', '"paid": true, "more": 1,'),
        ('["a", "b"]', '["b", "a"]'),
        ('["a", "b"]', '["a"]'),
        ('{"key": "k", "on": 1.50}, {"key": "l"}', '{"key": "l"}, {"key": "k", "on": 1.50}'),
        ('"urn:x"', '"urn:y"'),
    ],
)
def test_a_changed_value_is_noticed(right, wrong):
    with pytest.raises(Difference):
        Comparison().element(parse(XML), exact_json.loads(JSON.replace(right, wrong)))
