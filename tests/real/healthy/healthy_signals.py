"""SciPy: filters, a spectrogram, a sparse solver and a dense factorisation."""

import numpy as np
from scipy import linalg, ndimage, signal, sparse
from scipy.sparse.linalg import cg


def audio(rng):
    filtered = signal.sosfiltfilt(signal.butter(4, 0.2, output="sos"), rng.standard_normal(4_000_000))
    return ndimage.gaussian_filter(signal.spectrogram(filtered)[2], 2).max()


def heat(size=500):
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (size, size))
    return cg(sparse.kronsum(line, line).tocsr(), np.ones(size * size), maxiter=200)[0].max()


rng = np.random.default_rng(0)
print(audio(rng), heat(), linalg.solve(rng.random((2500, 2500)), np.ones(2500))[0])
