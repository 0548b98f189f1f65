"""A flat script: TF-IDF of a corpus, a truncated SVD and k-means."""

import random

from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

rng = random.Random(0)
words = ["".join(rng.choices("abcdefghijklmnop", k=6)) for _ in range(20_000)]
corpus = []
for _ in range(40_000):
    corpus.append(" ".join(rng.choices(words, k=60)))
counts = TfidfVectorizer().fit_transform(corpus)
points = TruncatedSVD(48, n_iter=2, random_state=0).fit_transform(counts)
print(KMeans(12, n_init=1, max_iter=20, random_state=0).fit(points).inertia_, len(corpus))
