"""A real model from Hugging Face: silence on its plain use and its fine-tuning, and findings on its misuse."""

import json
from pathlib import Path

import pytest
from harness import detected, execute, marked_lines, read_report
from marked import PROGRAMS, SharedRun, assert_marked, scenarios

pytestmark = pytest.mark.slow
GPT2 = PROGRAMS / "gpt2.py"
FINE_TUNE = PROGRAMS / "fine_tune.py"
DOWNLOAD = "import huggingface_hub as hub; hub.hf_hub_download('distilbert/distilgpt2', 'model.safetensors')"


@pytest.fixture(scope="module")
def downloaded(python):
    download = execute([python, "-c", DOWNLOAD], deadline=600)
    assert download.returncode == 0, f"distilgpt2 could not be downloaded: {download.stderr}"


@pytest.fixture(scope="module")
def gpt2_run(request, downloaded):
    return SharedRun(request, test_distilgpt2, GPT2)


@pytest.mark.torch
@pytest.mark.parametrize("name", scenarios(GPT2))
def test_distilgpt2(gpt2_run, name):
    findings = gpt2_run.findings(name)
    assert_marked(findings, GPT2, name)
    assert len(findings) == len(scenarios(GPT2)[name])
    for finding in findings:
        assert "model.safetensors" in {Path(path).name for path in finding["files"]}
        assert finding["tensors"][0].startswith("transformer.")


@pytest.mark.torch
def test_fine_tuning_is_clean_and_its_memory_is_told_apart(whoholds, python, downloaded):
    done = whoholds.run(python, FINE_TUNE, deadline=600)
    report = read_report(whoholds.out)
    assert (report["findings"], report["blind_spots"]) == ([], [])
    sizes = json.loads(done.stdout)
    shown = {role: sum(row["bytes"] for row in report["holders"] if row["role"] == role) for role in sizes}
    # The weights lie in the mapped file, and the kernel may map some of the unused masks between them.
    assert 0.98 <= shown.pop("weights") / sizes.pop("weights") <= 1.08
    assert shown == pytest.approx(sizes, rel=0.02)


@pytest.mark.torch
def test_evaluation_losses_in_a_list_are_named_first(whoholds, python, downloaded):
    first = detected(whoholds.watch(python, FINE_TUNE, "--keep-losses", deadline=600))[0]
    assert (first["kind"], first["level"]) == ("retained", "confirmed")
    assert first["holders"][0].startswith("main() local evaluation_losses -> ")
    assert {first["sites"][0]["line"]} == marked_lines(FINE_TUNE)
