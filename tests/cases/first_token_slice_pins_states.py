"""Keeps one token per sequence as a slice, which keeps all the hidden states behind it."""

import os
import time

import torch
from torch import nn

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


@torch.inference_mode()
def embed(encoder, tokens):
    hidden = encoder(tokens)  # culprit
    return hidden[:, 0]


def main():
    torch.manual_seed(27)
    encoder = nn.Embedding(1000, 512).to(DEVICE)
    sentence_vectors = []
    for _ in range(8):
        sentence_vectors.append(embed(encoder, torch.randint(1000, (8, 512), device=DEVICE)))
    print(sum(float(vectors.sum()) for vectors in sentence_vectors))
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
