"""report.html in Chromium. Every page that is opened must log no error and make no request."""

import copy
import re

import pytest
from browser import chromium, data_of, opened, with_data
from cuda_rig import make_rig
from harness import MIB, compile_program, marked_lines
from playwright.sync_api import expect
from stored_runs import FAULTS, RETAINED_GRAPH, hostile_run, line_of, stored_run

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def faults(command, python):
    return stored_run(command, python, FAULTS, "cycle", "ring", "copy")


def page_of(run):
    return run.folder / "report.html"


def card_at(page, run, marker):
    """The card of the finding whose first line has this marker."""
    lines = [finding["sites"][0]["line"] for finding in run.report["findings"]]
    return page.locator(f"#finding-{lines.index(line_of(marker)) + 1}")


def texts(locator):
    return locator.all_text_contents()


@pytest.mark.quick
def test_opens_on_the_peak_and_the_largest_finding(browser, faults):
    with opened(browser, page_of(faults)) as page:
        expect(page.locator("#peak .total")).to_be_in_viewport()
        assert float(page.locator("#peak .total").inner_text().split()[0]) == pytest.approx(
            faults.report["peak"]["total"] / MIB, abs=0.5
        )
        assert texts(page.locator(".finding h3")) == ["48.0 MiB Cycle", "32.0 MiB Second copy", "16.0 MiB Cycle"]
        first = page.locator("#finding-1")
        for part in (".source", ".fix", ".evidence"):
            expect(first.locator(part)).to_be_in_viewport(ratio=1)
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
        graph = page.locator("#finding-1 .graph")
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


def test_a_clean_run_says_what_was_checked(browser, command, python):
    run = stored_run(command, python, FAULTS, "clean")
    with opened(browser, page_of(run)) as page:
        expect(page.locator("#findings h2")).to_have_text("No findings")
        for observed, name in ((True, ".checked"), (False, ".unchecked")):
            expect(page.locator(f"#findings {name} li").first).to_be_in_viewport()
            listed = texts(page.locator(f"#findings {name} b"))
            assert {row["what"] for row in run.report["coverage"] if row["observed"] == observed} <= set(listed)
        expect(page.locator("#findings .unchecked")).to_contain_text("unattributed")

        page.locator("#holders").get_by_role("button", name="Stack").first.click()
        expect(page.get_by_role("dialog").locator(".blamed")).to_contain_text("kept = bytearray")
        page.keyboard.press("Escape")
        page.get_by_role("searchbox", name="Search frames").fill("kept =")
        expect(page.locator("#flames .status")).to_contain_text("Matches hold 24.0 MiB")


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


def test_the_timeline_and_the_tables_of_several_processes(browser, command, python):
    run = stored_run(command, python, FAULTS, "workers", workers=3)
    pids = sorted(process["pid"] for process in run.report["processes"])
    with opened(browser, page_of(run)) as page:
        legend = page.locator("#timeline .u-legend")
        expect(legend).to_contain_text("Private")
        page.get_by_role("button", name="By process").click()
        for pid in pids:
            expect(legend).to_contain_text(str(pid))

        table = page.locator("#processes")
        column = table.locator("tbody td:nth-child(2)")
        for descending in (True, False):
            table.get_by_role("button", name="Pid").click()
            assert [int(text) for text in texts(column)] == sorted(pids, reverse=descending)
        table.get_by_role("searchbox").fill("no such process")
        expect(table).to_contain_text("No row matches")
        table.get_by_role("searchbox").fill(str(pids[-1]))
        assert str(pids[-1]) in texts(column)


def test_the_timeline_shades_what_was_held_twice(browser, faults):
    with opened(browser, page_of(faults)) as page:
        expect(page.locator("#timeline .u-legend .hatched")).to_have_text("Held twiceup to 32.0 MiB")
        expect(page.locator("#timeline")).to_contain_text("64.0 MiB in 4 collections")


@pytest.mark.quick
def test_hostile_names_stay_text(browser, command, python):
    run = hostile_run(command, python)
    with opened(browser, page_of(run)) as page:
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2
        assert "\x1b" not in page.locator("main").text_content()
        assert "</script><img" in page.title()
        expect(page.locator(".subject")).to_contain_text("caf\\xe9")
        card = page.locator("#finding-1")
        expect(card.locator(".source").first).to_contain_text('# </script><!-- "quoted" \\N')
        expect(card.locator(".stage").first).to_contain_text("&lt;\\x1b[2J\\\\xff.bin")
        expect(card.locator(".graph")).to_contain_text("</script><img src=x")
        expect(page.locator("#flames")).to_contain_text("</script><!--")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_fits_the_screen_in_either_theme(browser, faults, width, scheme):
    with opened(browser, page_of(faults), viewport={"width": width, "height": 740}, color_scheme=scheme) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for node in page.locator(".graph .node").all():
            box = node.bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= width and box["height"] >= 20

        def is_dark():
            color = page.evaluate("getComputedStyle(document.body).backgroundColor")
            return int(re.findall(r"\d+", color)[0]) < 128

        assert is_dark() == (scheme == "dark")
        page.get_by_role("button", name="theme").click()
        assert is_dark() != (scheme == "dark")


def test_shows_the_summary_without_scripts(browser, faults):
    with opened(browser, page_of(faults), java_script_enabled=False) as page:
        assert "2. second copy  32.0 MiB" in page.locator("body").inner_text()


def test_a_run_that_recorded_nothing_is_not_called_clean(browser, whoholds):
    (whoholds.cwd / "static.c").write_text("int main(void) { return 0; }")
    program = compile_program(whoholds.cwd / "static.c", whoholds.cwd, "-static")
    whoholds.watch(program)
    with opened(browser, whoholds.out / "report.html") as page:
        assert texts(page.locator("h2")) == ["Nothing was recorded"]
        expect(page.locator(".unchecked")).to_contain_text("static")


def test_a_killed_run_opens_on_what_it_held(browser, whoholds, python):
    code = "import os, time; kept = bytearray(b'1') * (24 << 20); time.sleep(0.2); os.kill(os.getpid(), 9)"
    assert whoholds.run(python, "-c", code).returncode == -9
    with opened(browser, whoholds.out / "report.html") as page:
        first = page.locator("main > section").first
        expect(first.locator("h2")).to_contain_text("was killed")
        expect(first.locator("tbody tr").first).to_contain_text("24.0 MiB")


@pytest.mark.quick
def test_ranks_segments_and_scopes_have_tables(browser, faults, tmp_path):
    data = data_of(page_of(faults))
    site = data["holders"][0]["sites"][0] | {"scopes": ["load", "weights"], "labels": ["embedding"]}
    data["ranks"] = [{"rank": rank, "host": "a", "peak": MIB, "differs": "twice the others" * rank} for rank in (0, 1)]
    sizes = {"count": 9, "bytes": 9 * MIB, "most_at_once": 2 * MIB, "pinned_bytes": 0}
    data["segments"] = [sizes | {"made_by": ["worker 0"], "received_by": ["main"], "holders": [], "sites": [site]}]
    data["scopes"] = [{"name": "load", "blocks": 2, "allocated": 5 * MIB, "at_peak": 3 * MIB}]
    with opened(browser, with_data(page_of(faults), data, tmp_path / "report.html")) as page:
        assert texts(page.locator("#ranks tbody tr:last-child td")) == ["1", "a", "1.0 MiB", "twice the others"]
        assert texts(page.locator("#scopes td")) == ["load", "3.0 MiB", "5.0 MiB", "2"]
        assert texts(page.locator("#segments td"))[:5] == ["worker 0", "main", "9", "9.0 MiB", "2.0 MiB"]
        expect(page.locator("#segments")).to_contain_text("weights; labelled embedding")


def test_a_flow_to_the_gpu_and_its_stacks(browser, whoholds, python):
    whoholds.watch(python, FAULTS.with_name("page_upload.py"), env=make_rig().torch_environment, deadline=600)
    with opened(browser, whoholds.out / "report.html") as page:
        expect(page.locator("main > section").first).to_contain_text("Out of memory on cuda:0")
        flow = page.locator(".flow", has_text="Pinned memory").first
        assert [text[:6] for text in texts(flow.locator(".title"))] == ["File", "Mappin", "Pinned", "GPU me"]
        assert not any("GPU" in text for text in texts(flow.locator(".stage.redundant")))
        page.get_by_role("combobox", name="Process").select_option(index=1)
        expect(page.locator("#flames g.frame").first).to_contain_text("32.0 MiB on GPUs")
        expect(page.locator("#flames")).to_contain_text("# the upload")


def on_a_gpu(data):
    """The page's data with made-up figures in every field that a GPU can fill."""
    site = data["holders"][0]["sites"][0]
    sizes = {"peak": 900, "in_tensors": 600, "cached": 200, "split_up": 50, "workspaces": 32, "final": 64}
    polled = {"capacity": 1024, "base": 0, "peak": 990, "final": 0, "remainder": 90}
    nvml = {name: size * MIB for name, size in polled.items()}
    data["devices"] = [
        {"name": "cuda:0", "host": "a", "model": "Made-up GPU", "by_kind": {"plain": 900 * MIB}}
        | {name: size * MIB for name, size in sizes.items()}
        | {"nvml": nvml | {"whole_device": False, "mean_utilisation": 0.4, "peak_utilisation": 0.97}}
    ]
    graphs = {"site": site, "device": "cuda:0", "live": 3, "most_live": 3, "replays": 7, "static_bytes": MIB}
    data["cuda_graphs"] = [graphs | {"captures": count, "pool_bytes": count * MIB} for count in (3, 12)]
    failure = {"device": "cuda:0", "pid": 7, "seconds": 0.5, "requested": 256 * MIB, "in_use": 700 * MIB}
    data["out_of_memory"] = failure | {"cached": 200 * MIB, "count": 1, "site": site, "holders": data["holders"]}
    data["peak"]["device"] = 900 * MIB
    for index, sample in enumerate(data["timeline"], 1):
        sample["device"] = 900 * MIB * index // len(data["timeline"])
    (finding,) = (each for each in data["findings"] if "flow" in each)
    stages = finding["flow"]["stages"]
    stages[2:] = [stages[2] | {"memory": "pinned", "role": ""}, stages[2] | {"memory": "device"}]
    finding |= {"memory": "device", "device": "cuda:0"}
    data["findings"].append(copy.deepcopy(finding) | {"kind": "stale_graph", "flow": None})
    return data


@pytest.mark.quick
def test_an_out_of_memory_error_opens_the_report(browser, faults, tmp_path):
    path = with_data(page_of(faults), on_a_gpu(data_of(page_of(faults))), tmp_path / "report.html")
    with opened(browser, path, "#finding-4") as page:
        expect(page.locator("#finding-4 .meaning")).to_contain_text("CUDA graph")
        first = page.locator("main > section").first
        expect(first).to_contain_text("Out of memory on cuda:0")
        expect(first).to_contain_text("asked for 256 MiB while 700 MiB was in use")
        expect(page.locator("#peak")).to_contain_text("88% of 1.0 GiB")
        assert [text[:6] for text in texts(page.locator("#finding-2 .title"))] == ["File", "Mappin", "Pinned", "GPU me"]
        expect(page.locator("#gpus")).to_contain_text("40% / 97%")
        host, device = texts(page.locator("#timeline .u-legend"))
        assert "Held twice" in device and "Held twice" not in host
        page.locator("#cuda-graphs").get_by_role("button", name="Captures").click()
        assert texts(page.locator("#cuda-graphs td:nth-child(3)")) == ["12", "3"]


@pytest.mark.quick
def test_the_page_of_a_diff(browser, whoholds, faults, command, python):
    hostile = hostile_run(command, python)
    assert whoholds("diff", faults.folder, hostile.folder, "-o", "diff.html").returncode == 0
    with opened(browser, whoholds.cwd / "diff.html") as page:
        expect(page.locator("#findings h2")).to_have_text("4 findings: 3 fixed, 1 new")
        expect(page.locator("#finding-1")).to_contain_text("</script><!--")
        expect(page.locator("#files")).to_contain_text("weights.bin")
        assert page.locator("img").count() == 0
