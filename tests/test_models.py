"""A real model from Hugging Face: silence on its plain use, and one finding when it is held twice."""

from pathlib import Path

import pytest
from harness import execute
from marked import PROGRAMS, SharedRun, assert_marked, scenarios

GPT2 = PROGRAMS / "gpt2.py"
DOWNLOAD = "import huggingface_hub as hub; hub.hf_hub_download('distilbert/distilgpt2', 'model.safetensors')"


@pytest.fixture(scope="module")
def gpt2_run(request, python):
    download = execute([python, "-c", DOWNLOAD], deadline=600)
    if download.returncode != 0:
        pytest.skip(f"distilgpt2 could not be downloaded: {download.stderr.splitlines()[-1]}")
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
