"""LightGBM 4.5.0 makes a row-major copy of a column-major matrix, as pandas hands out, while it builds
its Dataset, which doubles the peak."""

import lightgbm as lgb
import numpy as np


def main():
    rng = np.random.default_rng(0)
    features = rng.random((60, 600_000)).T
    target = features[:, 0] + features[:, 1]
    booster = lgb.train(
        {"objective": "regression", "verbose": -1, "bin_construct_sample_cnt": 50_000},
        lgb.Dataset(features, target),
        num_boost_round=10,
    )
    print(booster.num_trees())


main()
