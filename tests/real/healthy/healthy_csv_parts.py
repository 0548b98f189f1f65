"""pandas: read thirty files, join them, and compute rolling and pivoted figures."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


def read_all(folder):
    parts = []
    for path in sorted(folder.iterdir()):
        parts.append(pd.read_csv(path).assign(day=path.stem))
    return pd.concat(parts, ignore_index=True)


def main(folder):
    rng = np.random.default_rng(0)
    for day in range(30):
        columns = {name: rng.integers(0, 500, 60_000) for name in ("shop", "units", "cents", "stock")}
        pd.DataFrame(columns).to_csv(folder / f"{day}.csv", index=False)
    sales = read_all(folder).sort_values("shop").dropna()
    sales["trend"] = sales["cents"].rolling(50).mean()
    print(sales.pivot_table("trend", "shop", "day").shape)


with tempfile.TemporaryDirectory() as name:
    main(Path(name))
