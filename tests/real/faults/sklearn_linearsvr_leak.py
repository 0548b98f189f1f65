"""liblinear in scikit-learn 1.9.0 does not free its copy of the problem after a regression fit, so every
LinearSVR.fit in a rolling backtest leaks a few malloc blocks."""

import warnings

import numpy as np
from sklearn.svm import LinearSVR

warnings.simplefilter("ignore")


def main():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12_000, 5))
    target = features.sum(axis=1)
    error = 0.0
    for start in range(2000):
        window = slice(start, start + 5000)
        model = LinearSVR(max_iter=3).fit(features[window], target[window])
        error += abs(model.predict(features[window.stop : window.stop + 1])[0] - target[window.stop])
    print(error)


main()
