"""A Llama-style BPE tokenizer sees each document as one word, and tokenizers 0.20.1 puts every such word
in its Rust cache, whatever its length."""

import random

from tokenizers import Tokenizer, models, pre_tokenizers, trainers


def main():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(2, 8))) for _ in range(3000)]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.train_from_iterator(words, trainers.BpeTrainer(vocab_size=2000, show_progress=False))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    count = 0
    for _ in range(1500):
        document = " ".join(rng.choices(words, k=1200))
        count += len(tokenizer.encode(document).ids)
    print(count)


main()
