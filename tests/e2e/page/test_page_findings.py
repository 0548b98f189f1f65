"""The findings of report.html, with their drawings and stacks."""

import re

import pytest
from browser import data_of, opened, with_data
from harness import MIB, TESTS, compile_program, gaps, marked_lines, read_report
from page_rig import PHONE, page_of, texts
from playwright.sync_api import expect
from stored_runs import FAULTS, RETAINED_GRAPH, line_of, stored_run

pytestmark = pytest.mark.slow
OWN_OWNER = TESTS / "programs/native/own_owner.cpp"


def card_at(page, run, marker):
    """The card of the finding whose first line has this marker."""
    lines = [finding["sites"][0]["line"] for finding in run.report["findings"]]
    return page.locator(f"#finding-{lines.index(line_of(marker)) + 1}")


@pytest.mark.quick
def test_the_top_of_the_page_leads_to_the_best_fix(browser, faults):
    with opened(browser, page_of(faults)) as page:
        assert texts(page.locator(".finding h3")) == ["32.0 MiB Second copy", "16.0 MiB Cycle", "16.0 MiB Cycle"]
        link = page.get_by_role("link", name="3 findings")
        expect(link).to_be_in_viewport()
        link.click()
        first = page.locator("#finding-1")
        for part in (".source", ".fix", ".evidence"):
            expect(first.locator(part).first).to_be_in_viewport(ratio=1)
        assert faults.report["findings"][0]["advice"] in first.locator(".fix").inner_text()


@pytest.mark.quick
def test_a_cycle_leads_to_its_stack_by_click_and_by_keyboard(browser, faults):
    with opened(browser, page_of(faults)) as page:
        graph = card_at(page, faults, "the batch").locator(".graph")
        assert {"Batch", "Loader"} <= set(texts(graph.locator(".node text")))
        assert {".loader", ".current", ".data"} <= set(texts(graph.locator(".edge tspan")))
        expect(graph.locator(".edge.cut")).to_contain_text("cut here")
        block = graph.locator(".node.block")
        expect(block).to_contain_text("× 6 blocks")  # noqa: RUF001

        block.click()
        stack = page.get_by_role("dialog")
        assert texts(stack.locator(".frame.user b"))[:2] == ["__init__", "cycle"]
        expect(stack.locator(".blamed")).to_contain_text(f"page_faults.py:{line_of('the batch')}")
        page.keyboard.press("Escape")
        expect(stack).to_have_count(0)

        graph.locator("> svg").focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(stack).to_be_visible()
        library_frame = stack.locator("details .frame").first
        expect(library_frame).to_be_hidden()
        stack.locator("summary").first.click()
        expect(library_frame).to_be_visible()


def test_a_graph_pans_and_zooms(browser, faults):
    with opened(browser, page_of(faults)) as page:
        graph = card_at(page, faults, "the batch").locator(".graph")
        graph.scroll_into_view_if_needed()
        block = graph.locator(".node.block")
        home = block.bounding_box()
        graph.get_by_role("button", name="Zoom in").click()
        assert block.bounding_box()["width"] > 1.2 * home["width"]
        graph.get_by_role("button", name="Fit").click()
        frame = graph.bounding_box()
        page.mouse.move(frame["x"] + 20, frame["y"] + 20)
        page.mouse.down()
        page.mouse.move(frame["x"] + 80, frame["y"] + 20)
        page.mouse.up()
        assert block.bounding_box()["x"] == pytest.approx(home["x"] + 60, abs=1)
        graph.locator("> svg").press("ArrowRight")
        assert block.bounding_box()["x"] < home["x"] + 40


def test_a_long_ring_is_folded(browser, faults):
    with opened(browser, page_of(faults)) as page:
        graph = page.locator("#finding-3 .graph")
        links = texts(graph.locator(".node").filter(has_text="Link").locator("text"))
        assert len(links) <= 6
        assert sum(int((re.findall(r"\d+$", text) or [1])[0]) for text in links) == 40
        graph.get_by_role("button", name="Unfold").click()
        expect(graph.locator(".node").filter(has_text="Link")).to_have_count(40)


@pytest.mark.quick
def test_a_second_copy_is_a_flow_with_both_lifetimes(browser, faults):
    with opened(browser, page_of(faults)) as page:
        card = card_at(page, faults, "the copy")
        assert texts(card.locator(".stage")) == [
            "Fileweights.bin",
            f"Mappingoriginalpage_faults.py:{line_of('the original')}",
            f"Host memorycopypage_faults.py:{line_of('the copy')}",
        ]
        assert texts(card.locator(".hop")) == ["mapped", "copied"]
        # The mapping is made first and closed first, with sleeps in between.
        original, twin = (bar.bounding_box() for bar in card.locator(".life").all())
        assert original["x"] < twin["x"] < original["x"] + original["width"] < twin["x"] + twin["width"]
        expect(card.locator(".graph .node.block.bad")).to_contain_text("32.0 MiB")
        card.locator(".stage.needed").click()
        expect(page.get_by_role("dialog").locator(".blamed")).to_contain_text("mmap.mmap(")


@pytest.mark.quick
def test_times_agree_with_the_timeline(faults):
    data = data_of(page_of(faults))
    (flow,) = (finding["flow"] for finding in data["findings"] if "flow" in finding)
    original, twin = (stage["lifetime"] for stage in flow["stages"][1:])
    twice = [seconds for seconds, size in flow["held_twice"] if size > 0]
    assert max(size for _, size in flow["held_twice"]) == pytest.approx(32 * MIB, rel=0.01)
    assert twin["born"] <= min(twice) < max(twice) <= original["ended"] < twin["ended"]
    mapped = max(data["timeline"], key=lambda sample: sample["file"])
    assert original["born"] < mapped["seconds"] < twin["ended"]
    collections = data["collections"]
    assert [(each["count"], round(each["bytes"] / MIB)) for each in collections] == [(1, 16)] * 4
    assert max(each["seconds"] for each in collections) < original["born"]


def test_a_retained_graph_leads_to_its_stack(browser, command, python):
    run = stored_run(command, python, RETAINED_GRAPH)
    _, number = run.finding("retained")
    with opened(browser, page_of(run)) as page:
        graph = page.locator(f"#finding-{number} .graph")
        labels = texts(graph.locator(".edge tspan"))
        assert ".grad_fn" in labels and "main() local validation_history" in labels
        expect(graph.locator(".edge.cut")).to_have_count(1)
        graph.locator(".node.block").click()
        stack = page.get_by_role("dialog")
        (line,) = marked_lines(RETAINED_GRAPH)
        expect(stack.locator(".blamed")).to_contain_text(f"{RETAINED_GRAPH.name}:{line}")
        expect(stack.locator("summary").first).to_contain_text("torch")
        page.keyboard.press("Escape")

        frames = page.locator("#flames g.frame")
        expect(frames.filter(has_text="torch: _wrapped_call_impl").first).to_be_attached()
        native = frames.filter(has_text="libtorch_cpu.so")
        expect(native).to_have_count(0)
        page.get_by_role("button", name="All frames").click()
        expect(native.first).to_be_attached()


def test_a_finding_has_a_link_and_copies_as_text(browser, faults):
    with opened(browser, page_of(faults), "#finding-3") as page:
        card = page.locator("#finding-3")
        expect(card.locator("summary")).to_be_in_viewport()
        for name, start in (("Copy link", page_of(faults).as_uri() + "#finding-3"), ("Copy as text", "cycle  16.0")):
            button = card.get_by_role("button", name=name).element_handle()
            button.click()
            page.wait_for_function("button => button.textContent === 'Copied'", arg=button)
            copied = page.evaluate("navigator.clipboard.readText()")
            assert copied.startswith(start)
        assert "first.payload = bytearray" in copied and faults.report["findings"][2]["advice"] in copied


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 800}, PHONE])
def test_a_cycle_of_one_object_is_a_loop(browser, command, python, viewport):
    run = stored_run(command, python, FAULTS, "loop")
    with opened(browser, page_of(run), viewport=viewport) as page:
        expect(page.locator("#finding-1 .meaning")).to_contain_text("Python's garbage collector")
        graph = page.locator("#finding-1 .graph")
        expect(graph.locator(".edge.cut")).to_contain_text(".following")
        # How far from the object's box the line is at its start, middle and end.
        start, middle, end = graph.locator(".edge.cut > path").first.evaluate(
            """(path, node) => [0, 0.5, 1].map(share => {
                const point = path.getPointAtLength(share * path.getTotalLength());
                const {x, y} = point.matrixTransform(path.getScreenCTM());
                const box = node.getBoundingClientRect();
                return Math.max(box.left - x, x - box.right, box.top - y, y - box.bottom);
            })""",
            graph.locator(".node", has_text="Link").element_handle(),
        )
        assert abs(start) < 2 and abs(end) < 2 and middle > 20


def test_a_native_cycle_is_not_put_down_to_python(browser, whoholds):
    report = whoholds.watch(compile_program(OWN_OWNER, whoholds.cwd), options=["--native-holders"])
    assert "function names" not in gaps(report)
    with opened(browser, whoholds.out / "report.html") as page:
        card = page.locator("#finding-1")
        expect(card.locator(".meaning")).to_contain_text("std::shared_ptr")
        assert "Python" not in card.inner_text() and "Only an address" not in card.inner_text()


def test_a_missing_binary_is_given_as_the_reason_for_addresses(browser, whoholds):
    program = compile_program(OWN_OWNER, whoholds.cwd)
    whoholds.watch(program, options=["--native-holders"])
    program.unlink()
    assert whoholds("report", whoholds.out).returncode == 0
    assert "function names: own_owner changed or moved" in gaps(read_report(whoholds.out))
    reason = "Only an address, because own_owner was changed or moved after the run."
    with opened(browser, whoholds.out / "report.html") as page:
        site = page.locator("#finding-1 .site")
        expect(site).to_contain_text(re.compile(r"0x\w+ in own_owner"))
        expect(site).to_contain_text(reason)
        site.get_by_role("button", name="Stack").click()
        expect(page.get_by_role("dialog")).to_contain_text(reason)


@pytest.mark.parametrize("is_upload", [False, True])
def test_each_side_of_a_copy_keeps_its_name_and_colour(browser, faults, tmp_path, is_upload):
    data = data_of(page_of(faults))
    _, number = faults.finding("second_copy")
    if is_upload:
        data["findings"][number - 1]["flow"]["stages"][-1]["memory"] = "device"
    with opened(browser, with_data(page_of(faults), data, tmp_path / "report.html")) as page:
        card = page.locator(f"#finding-{number}")
        copy, original = texts(card.locator(".held"))
        assert copy.startswith("copycopy() local weights") and original.startswith("originalcopy() local mapping")

        def colours(locator, name):
            return set(locator.evaluate_all("(all, name) => all.map(each => getComputedStyle(each)[name])", name))

        seen = {}
        for side in ("copy", "original"):
            badges = card.locator(".role", has_text=side)
            assert badges.count() == 3 and len(colours(badges, "color")) == 1
            (seen[side],) = (
                colours(card.locator(".stage", has=page.locator(".role", has_text=side)), "borderTopColor")
                | colours(card.locator(".lifetime", has_text=side).locator(".life"), "backgroundColor")
                | colours(card.locator(".node.block", has_text=side).locator("rect"), "stroke")
            )
        assert seen["copy"] != seen["original"]
        assert set(texts(card.locator(".role.redundant"))) == {"original" if is_upload else "copy"}


def test_a_list_that_is_cut_says_how_many_more_there_are(browser, command, python):
    run = stored_run(command, python, FAULTS, "many_lines")
    with opened(browser, page_of(run)) as page:
        expect(page.locator("#finding-1 .site")).to_have_count(5)
        assert texts(page.locator("#finding-1 .omitted")) == ["and 3 more lines"]


def test_tensors_that_are_not_named_are_counted(browser, command, python):
    run = stored_run(command, python, TESTS.parent / "examples/load_twice.py")
    finding, number = run.finding("second_copy")
    assert (finding["count"], len(finding["tensors"])) == (8, 4)
    with opened(browser, page_of(run)) as page:
        expect(page.locator(f"#finding-{number} .facts")).to_contain_text(f"{finding['tensors'][-1]} and 4 more")


def test_the_evidence_for_a_copy_is_in_plain_words(browser, faults):
    with opened(browser, page_of(faults)) as page:
        evidence = card_at(page, faults, "the copy").locator(".evidence")
        expect(evidence).to_contain_text("bytes were equal when the first of the two was released")
        assert not re.search("unattributed|followed block|first side", page.locator("main").text_content(), re.I)
