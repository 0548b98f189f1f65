"""Pillow: write photographs, decode them into a data set, and train a small net with a best-so-far copy."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn


def main(folder):
    rng = np.random.default_rng(0)
    for number in range(300):
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), dtype="u1")).resize((400, 400)).save(folder / f"{number}.jpg")
    images = []
    for path in sorted(folder.iterdir()):
        with Image.open(path) as image:
            images.append(torch.from_numpy(np.array(image.resize((160, 160)))).permute(2, 0, 1) / 255)
    layers = [nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 16, 3, 2), nn.Flatten(), nn.Linear(24336, 128)]
    model = nn.Sequential(*layers, nn.ReLU(), nn.Linear(128, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    loader = torch.utils.data.DataLoader([(image, i % 4) for i, image in enumerate(images)], 32, shuffle=True)
    for _ in range(3):
        best = copy.deepcopy(model.state_dict())
        for batch, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch), labels)
            loss.backward()
            optimizer.step()
    print(loss.item(), len(best))


with tempfile.TemporaryDirectory() as name:
    main(Path(name))
