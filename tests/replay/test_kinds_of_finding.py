"""Whatever lists the kinds of finding agrees with the command, which has them from analysis/terms.h."""

import re

import pytest
from harness import CHECKOUT, SCHEMA


@pytest.fixture
def kinds(whoholds):
    (whoholds.cwd / "rules").write_text("no_such_kind:*")
    refusal = whoholds("run", "--suppressions", "rules", "--", "true").stderr
    return re.search(r"one of the kinds (.*), \*", refusal)[1].split(", ")


def test_the_schema_has_every_kind(kinds):
    assert SCHEMA.schema["$defs"]["finding"]["properties"]["kind"]["enum"] == kinds


def test_the_page_explains_every_kind(kinds):
    glossary = (CHECKOUT / "report/web/src/glossary.ts").read_text()
    meanings = re.search(r"^const FINDINGS.*?^};", glossary, re.M | re.S)[0]
    assert re.findall(r"^  (\w+):", meanings, re.M) == kinds


def test_the_docs_have_a_section_on_every_kind(kinds):
    headings = re.findall(r"^## (\w+)$", (CHECKOUT / "docs/findings.md").read_text(), re.M)
    assert headings == kinds
