"""polars: write partitions, then scan, join and aggregate them lazily, one query after another."""

import tempfile

import numpy as np
import polars as pl

rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as out:
    for part in range(12):
        columns = {"user": rng.integers(0, 100_000, 500_000), "value": rng.random(500_000)}
        pl.DataFrame(columns).with_columns(tag=pl.format("t{}", pl.col("user") % 50)).write_parquet(f"{out}/{part}.pq")
    events = pl.scan_parquet(f"{out}/*.pq")
    for limit in np.linspace(0.1, 0.9, 9):
        totals = events.filter(pl.col("value") < limit).group_by("user").agg(pl.col("value").sum().alias("total"))
        best = events.join(totals, on="user").group_by("tag").agg(pl.col("total").max()).collect()
        print(best.height)
