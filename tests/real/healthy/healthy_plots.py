"""Save a dozen figures, closing each one."""

import os
import tempfile

import matplotlib

matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np

rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as out:
    for epoch in range(12):
        fig, (left, right) = plt.subplots(1, 2, figsize=(12, 5))
        left.plot(rng.standard_normal(50_000).cumsum())
        image = right.imshow(rng.random((768, 768)))
        fig.colorbar(image, ax=right)
        fig.savefig(f"{out}/epoch{epoch}.png", dpi=150)
        plt.close(fig)
    print("RESULT", sum(os.path.getsize(f"{out}/{name}") for name in os.listdir(out)))
