"""The account in report.html: its bar, its rows, its sorts over time, and its changes in a diff."""

import re

import pytest
from browser import data_of, opened, with_data
from harness import MIB
from page_rig import PHONE, page_of, size_of, texts
from playwright.sync_api import expect
from stored_runs import FAULTS, stored_run

pytestmark = pytest.mark.slow


@pytest.fixture
def clean(command, python):
    return stored_run(command, python, FAULTS, "clean")


@pytest.fixture
def many_rows(clean, tmp_path):
    """A page with made-up rows of 20 MiB down to 1, of which the first has every field."""
    data = data_of(page_of(clean))
    data["peak_site"] = data["account"][0]["sites"][0]
    plain = data["account"][0] | {"holders": [], "sites": [], "parts": [], "holders_seconds": None}
    data["account"] = [plain | {"title": f"row {size}", "bytes": size * MIB} for size in range(20, 0, -1)]
    data["account"][0] |= {
        "what": "objects",
        "title": "<img src=x>" + "long" * 40,
        "estimated": True,
        "count": 200_000,
        "holders": ["global SESSIONS -> dict" + " -> .next" * 20],
        "holders_seconds": 0.5,
        "parts": [{"name": "<b>Session", "bytes": 12 * MIB}, {"name": "str", "bytes": 5 * MIB}],
    }
    data["peak"]["total"], data["peak_seconds"] = 210 * MIB, 2
    return with_data(page_of(clean), data, tmp_path / "report.html")


@pytest.mark.quick
def test_opens_on_a_bar_and_rows_that_add_up_to_the_peak(browser, faults):
    total = pytest.approx(faults.report["peak"]["total"], rel=0.01)
    with opened(browser, page_of(faults)) as page:
        for part in (".total", ".bar", ".row"):
            expect(page.locator(f"#peak {part}").first).to_be_in_viewport()
        assert size_of(page.locator("#peak .total").inner_text()) == total
        sorts = [size_of(text) for text in texts(page.locator("#peak .keys li"))]
        assert sum(sorts) == total
        assert sum(size_of(text) for text in texts(page.locator("#peak b.amount:visible"))) == total
        widest = page.locator("#peak .bar > div").first.bounding_box()["width"]
        share = widest / page.locator("#peak .bar").bounding_box()["width"]
        assert share == pytest.approx(sorts[0] / sum(sorts), abs=0.03)


def test_a_row_unfolds_into_its_holder_and_stack(browser, clean):
    with opened(browser, page_of(clean)) as page:
        row = page.locator("#peak .row").first
        expect(row.locator("summary")).to_contain_text(re.compile(r"24\.0 MiB.*local kept"))
        expect(row.locator(".facts")).to_be_hidden()
        row.locator("summary").press("Enter")
        expect(row.locator(".facts .path")).to_have_text("clean() local kept → bytearray")
        row.get_by_role("button", name="Stack").click()
        expect(page.get_by_role("dialog").locator(".blamed")).to_contain_text("kept = bytearray")
        expect(page.locator("#holders")).to_have_count(0)


def test_a_row_says_what_is_estimated_and_when_its_holders_were_seen(browser, many_rows):
    with opened(browser, many_rows, viewport=PHONE) as page:
        row = page.locator("#peak .row").first
        expect(row.locator("summary")).to_contain_text(re.compile(r"≈ 20\.0 MiB.*holders seen at 0\.50 s"))
        row.locator("summary").click()
        expect(row).to_contain_text("As seen at 0.50 s, and not at the peak (2.00 s)")
        expect(row).to_contain_text("200,000 objects")
        assert texts(row.locator(".parts li")) == ["12.0 MiB<b>Session", "5.0 MiBstr", "3.0 MiBthe rest"]
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_line_of_the_peak_leads_to_its_stack(browser, many_rows):
    with opened(browser, many_rows) as page:
        page.locator("#peak .controls").get_by_role("button", name="page_faults.py").click()
        expect(page.get_by_role("dialog").locator(".blamed")).to_contain_text("kept = bytearray")


def test_rows_name_their_processes(browser, command, python):
    run = stored_run(command, python, FAULTS, "workers", workers=3)
    with opened(browser, page_of(run)) as page:
        expect(page.locator("#peak .row .tag").first).to_contain_text("worker")
        expect(page.locator("#peak .kinds")).to_contain_text("counts once")


def test_small_rows_are_summed_until_they_are_asked_for(browser, many_rows):
    with opened(browser, many_rows) as page:
        rows, rest = page.locator("#peak .row:visible"), page.locator("#peak .rest")
        expect(rows).to_have_count(8)
        expect(rest).to_have_text("78.0 MiBand 12 more rows")
        search = page.get_by_role("searchbox", name="Search rows")
        for term, found in (("12.0 mib", "32.0 MiB in 2 matching rows"), ("SESSIONS -> dict", "20.0 MiB in 1 ")):
            search.fill(term)
            expect(rest).to_contain_text(found)
        search.fill("")
        rest.get_by_role("button").click()
        expect(rows).to_have_count(20)


def test_the_timeline_opens_on_the_sorts_of_the_bar(browser, faults):
    with opened(browser, page_of(faults)) as page:
        legend = page.locator("#timeline .u-legend .area")
        resting = {text.replace(" ", "") for text in texts(legend)}
        assert {text.replace(" ", "") for text in texts(page.locator("#peak .keys li"))} <= resting
        page.get_by_role("button", name="By kind of memory").click()
        expect(legend.last).to_contain_text("Private")
    report = faults.report
    at_peak = min(report["timeline"], key=lambda sample: abs(sample["seconds"] - report["peak_seconds"]))
    for sort, size in at_peak["account"].items():
        assert size == sum(row["bytes"] for row in report["account"] if row["what"] == sort)


def test_a_diff_lists_the_rows_that_changed(browser, whoholds, clean, command, python):
    after = stored_run(command, python, FAULTS, "namesakes")
    assert whoholds("diff", clean.folder, after.folder, "-o", "diff.html").returncode == 0
    with opened(browser, whoholds.cwd / "diff.html") as page:
        rows = page.locator("#account tbody tr")
        assert texts(rows.first.locator("td"))[1:] == ["\N{EN DASH}", "64.0 MiB", "+64.0 MiB"]
        assert texts(page.locator("#finding-1 .held .role")) == ["copy", "original"]
        assert texts(rows.filter(has_text="local kept").locator(".badge.good")) == ["\N{MINUS SIGN}24.0 MiB"]
