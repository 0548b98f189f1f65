"""LightGBM: a small search over parameters, with validation."""

import lightgbm as lgb
import numpy as np


def main():
    rng = np.random.default_rng(0)
    features = rng.random((200_000, 40))
    target = features[:, :4].sum(axis=1) + rng.normal(size=len(features))
    train = lgb.Dataset(features[:160_000], target[:160_000])
    valid = lgb.Dataset(features[160_000:], target[160_000:], reference=train)
    for leaves in (15, 63, 127):
        booster = lgb.train({"num_leaves": leaves, "verbose": -1}, train, 25, valid_sets=[valid])
        print(booster.predict(features[:1000]).mean())


main()
