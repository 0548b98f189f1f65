"""read_csv, merge, groupby, to_parquet."""

import os
import tempfile

import numpy as np
import pandas as pd


def make_data(folder, n=1_500_000):
    rng = np.random.default_rng(0)
    pd.DataFrame(
        {
            "order": np.arange(n),
            "customer": rng.integers(0, 50_000, n),
            "cents": rng.integers(100, 99_999, n),
            "units": rng.integers(1, 9, n),
            "status": rng.choice(["paid", "refunded", "open"], n),
        }
    ).to_csv(folder + "/orders.csv", index=False)
    pd.DataFrame(
        {
            "customer": np.arange(50_000),
            "country": rng.choice(["DE", "FR", "US", "JP"], 50_000),
            "score": rng.random(50_000),
        }
    ).to_csv(folder + "/customers.csv", index=False)


def main(folder):
    orders = pd.read_csv(folder + "/orders.csv")
    customers = pd.read_csv(folder + "/customers.csv")
    joined = orders.merge(customers, on="customer", how="left")
    joined["revenue"] = joined["cents"] * joined["units"] / 100
    paid = joined[joined["status"] == "paid"]
    summary = (
        paid.groupby(["country", "customer"]).agg(revenue=("revenue", "sum"), orders=("order", "count")).reset_index()
    )
    joined.to_parquet(folder + "/joined.parquet")
    summary.to_parquet(folder + "/summary.parquet")
    print("RESULT", len(summary), round(summary["revenue"].sum(), 2), os.path.getsize(folder + "/joined.parquet"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_data(folder)
        main(folder)
