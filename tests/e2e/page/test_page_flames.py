"""The flame graph of report.html."""

import re

import pytest
from browser import data_of, opened
from page_rig import PHONE, page_of, size_of, texts
from playwright.sync_api import expect
from stored_runs import FAULTS, stored_run

pytestmark = pytest.mark.slow


@pytest.fixture
def lines(command, python):
    """Eight lines of 4 MiB each."""
    return stored_run(command, python, FAULTS, "many_lines")


def test_the_caption_adds_up_to_the_peak(browser, lines):
    with opened(browser, page_of(lines)) as page:
        caption = page.locator("#flames .caption").inner_text()
        drawn, whole, rest = re.findall(r"[\d.]+ [KM]iB", caption)
        assert "has no stack" in caption and whole == page.locator("#peak .total").inner_text()
        assert size_of(drawn) + size_of(rest) == pytest.approx(size_of(whole), rel=0.01)
        expect(page.locator("#flames .d3-flame-graph-label").first).to_contain_text(drawn)


@pytest.mark.parametrize(("term", "found"), [("link.c =", "4.0 MiB"), ("4.0 MiB", "32.0 MiB")])
def test_frames_are_searched_by_their_text_and_size(browser, lines, term, found):
    with opened(browser, page_of(lines)) as page:
        page.get_by_role("searchbox", name="Search frames").fill(term)
        expect(page.locator("#flames .status")).to_contain_text(f"Matches hold {found}")


def test_narrow_frames_keep_their_line_numbers(browser, lines):
    numbers = {frame["line"] for frame in data_of(page_of(lines))["frames"] if "(4 * MIB)" in frame.get("source", "")}
    assert len(numbers) == 8
    with opened(browser, page_of(lines), viewport=PHONE) as page:
        labels = page.locator("#flames .d3-flame-graph-label")
        for number in numbers:
            label = labels.filter(has_text=re.compile(f":{number}$"))
            expect(label).to_be_visible()
            assert label.evaluate("label => label.scrollWidth <= label.clientWidth")


def test_the_keyboard_reaches_moves_and_zooms(browser, lines):
    with opened(browser, page_of(lines)) as page:
        status, current = page.locator("#flames .status"), page.locator("#flames [aria-current]")
        page.get_by_role("searchbox", name="Search frames").focus()
        page.keyboard.press("Tab")
        expect(status).to_contain_text("(100%)")
        full = current.get_attribute("width")
        for key in ("ArrowDown", "ArrowDown", "ArrowDown"):
            page.keyboard.press(key)
        expect(status).to_contain_text(re.compile(r"^4\.0 MiB .* link\.\w = "))
        first = texts(status)
        page.keyboard.press("ArrowRight")
        assert texts(status) != first and "link." in status.inner_text()
        page.keyboard.press("Enter")
        expect(current).to_have_attribute("width", full)
        page.keyboard.press("Escape")
        expect(page.locator("#flames g.frame", has_text="(4 * MIB)")).to_have_count(8)
        expect(status).to_contain_text("(100%)")
