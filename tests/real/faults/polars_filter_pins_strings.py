"""A few filtered rows of each polars frame are kept, but their string views pin all of that frame's string
buffers. --fixed rebuilds the small result from its own values."""

import sys

import numpy as np
import polars as pl

FIXED = "--fixed" in sys.argv


def load_day(rng):
    frame = pl.DataFrame({"status": rng.integers(0, 2000, 200_000), "item": rng.integers(0, 10**12, 200_000)})
    return frame.with_columns(url=pl.format("/shop/catalogue/items/{}/details?view=full", "item"))


def main():
    rng = np.random.default_rng(0)
    failures = []
    for _ in range(60):
        rare = load_day(rng).filter(pl.col("status") == 500)
        failures.append(pl.DataFrame(rare.to_dict(as_series=False)) if FIXED else rare.rechunk().clone())
    print(pl.concat(failures).height)


main()
