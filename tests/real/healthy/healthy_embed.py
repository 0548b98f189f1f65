"""Encode a corpus with sentence-transformers and search it."""

import random

from sentence_transformers import SentenceTransformer, util

random.seed(0)
WORDS = [
    "cat",
    "dog",
    "river",
    "bank",
    "money",
    "loan",
    "tree",
    "forest",
    "code",
    "python",
    "memory",
    "leak",
    "train",
    "model",
]
corpus = [" ".join(random.choices(WORDS, k=random.randint(3, 6))) for _ in range(6000)]
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
embeddings = model.encode(corpus, batch_size=128, normalize_embeddings=True)
queries = model.encode(["a loan from the bank", "python memory leak"], normalize_embeddings=True)
hits = util.semantic_search(queries, embeddings, top_k=2)
print("RESULT", [[h["corpus_id"] for h in q] for q in hits])
