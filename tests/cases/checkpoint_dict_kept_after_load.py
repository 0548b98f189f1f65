"""A flat script that resumes a model and leaves the loaded dictionary in a global."""

import os
import tempfile
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def build():
    return nn.Sequential(*[nn.Linear(2048, 2048, bias=False) for _ in range(4)])


def write_checkpoint(path):
    torch.manual_seed(2)
    torch.save({"model": build().state_dict(), "epoch": 7}, path)


with tempfile.TemporaryDirectory() as folder:
    path = os.path.join(folder, "resume.pt")
    write_checkpoint(path)
    model = build().to(DEVICE)
    saved_run = torch.load(path, map_location=DEVICE)  # culprit
    model.load_state_dict(saved_run["model"])
    with torch.no_grad():
        print(saved_run["epoch"], float(model(torch.randn(4, 2048, device=DEVICE)).sum()))
    time.sleep(0.3)  # the rest of the job
