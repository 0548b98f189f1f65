"""report.html in Chromium: its frame, tables and other pages. No page may log an error or make a request."""

import copy
import re

import pytest
from browser import data_of, opened, with_data
from cuda_rig import make_rig
from harness import MIB, compile_program
from page_rig import PHONE, page_of, texts
from playwright.sync_api import expect
from stored_runs import FAULTS, hostile_run, stored_run

pytestmark = pytest.mark.slow


def test_a_clean_run_says_what_was_checked(browser, command, python):
    run = stored_run(command, python, FAULTS, "clean")
    with opened(browser, page_of(run)) as page:
        expect(page.locator("#findings h2")).to_have_text("No findings")
        for observed, name in ((True, ".checked"), (False, ".unchecked")):
            expect(page.locator(f"#findings {name} li").first).to_be_visible()
            listed = texts(page.locator(f"#findings {name} b"))
            assert {row["what"] for row in run.report["coverage"] if row["observed"] == observed} <= set(listed)


def test_the_timeline_and_the_tables_of_several_processes(browser, command, python):
    run = stored_run(command, python, FAULTS, "workers", workers=3)
    pids = sorted(process["pid"] for process in run.report["processes"])
    with opened(browser, page_of(run)) as page:
        legend = page.locator("#timeline .u-legend")
        page.get_by_role("button", name="By kind of memory").click()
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


def test_every_link_of_the_bar_shows_on_a_phone(browser, faults):
    with opened(browser, page_of(faults), viewport=PHONE) as page:
        links = page.locator("nav a").all()
        assert len(links) >= 7
        for link in links:
            expect(link).to_be_in_viewport(ratio=1)


def test_a_table_is_searched_by_the_text_that_it_shows(browser, command, python):
    run = stored_run(command, python, FAULTS, "workers", workers=3)
    with opened(browser, page_of(run)) as page:
        table = page.locator("#processes")
        rows = texts(table.locator("tbody tr"))
        size = table.locator('td[data-title="Peak"]').last.inner_text()
        assert size.endswith(" MiB")
        table.get_by_role("searchbox").fill(size)
        found = texts(table.locator("tbody tr"))
        assert found == [row for row in rows if size in row] and 0 < len(found) < len(rows)


def test_files_of_one_name_are_told_apart(browser, whoholds, command, python):
    run = stored_run(command, python, FAULTS, "namesakes")
    names = ["base/model.bin", "tuned/model.bin"]
    with opened(browser, page_of(run)) as page:
        assert sorted(texts(page.locator("#files td > code"))) == names
        assert sorted(texts(page.locator(".flow > .stage:first-child code"))) == names
    with opened(browser, page_of(run), java_script_enabled=False) as page:
        summary = page.locator("body").inner_text()
        assert sorted(re.findall(r"^   file +(\S+)$", summary, re.MULTILINE)) == names
        assert sorted(re.findall(r"^(\S+) +copied", summary, re.MULTILINE)) == names
    clean = stored_run(command, python, FAULTS, "clean").folder
    assert sorted(re.findall(r"^\S*model.bin", whoholds("diff", clean, run.folder).stdout, re.MULTILINE)) == names
    assert whoholds("diff", clean, run.folder, "-o", "diff.html").returncode == 0
    with opened(browser, whoholds.cwd / "diff.html") as page:
        assert sorted(texts(page.locator("#files td.wide"))) == names


def test_shows_the_summary_without_scripts(browser, faults):
    with opened(browser, page_of(faults), java_script_enabled=False) as page:
        assert "1. second copy  32.0 MiB" in page.locator("body").inner_text()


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
        expect(page.locator("#flames g.frame").first).to_contain_text("On GPUs  32.0 MiB")
        expect(page.locator("#flames")).to_contain_text("# the upload")


def test_a_gpus_segments_are_drawn_with_the_line_that_pins_them(browser, whoholds, python):
    whoholds.run(python, FAULTS.with_name("cuda_full.py"), "fragmented", env=make_rig().torch_environment)
    with opened(browser, whoholds.out / "report.html") as page:
        error = page.locator("#out-of-memory")
        expect(error.locator(".remedy").first).to_contain_text("expandable_segments:True")
        expect(error.locator(".account")).to_contain_text("Free in torch's cache")
        expect(error.locator(".pins")).to_contain_text("summaries.append")
        assert texts(error.locator(".segments .hint")) == ["108 MiB free of 120 MiB"] * 8
        segment, tensor = (error.locator(each).first.bounding_box() for each in (".segment", ".segment .pin-0"))
        assert tensor["width"] / segment["width"] == pytest.approx(0.1, abs=0.01)
        expect(page.locator("#peak")).to_contain_text("Blocks from the driver")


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
    failure |= {"free": None, "capacity": None, "advice": [], "findings": [], "account": [], "fragmentation": None}
    data["out_of_memory"] = failure | {"cached": 200 * MIB, "count": 1, "site": site}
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
        assert [text[:6] for text in texts(page.locator("#finding-1 .title"))] == ["File", "Mappin", "Pinned", "GPU me"]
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
