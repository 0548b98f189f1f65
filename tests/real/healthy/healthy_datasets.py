"""datasets: map with a tokenizer, filter, shuffle, save, load and iterate."""

import random
import tempfile

from datasets import Dataset, load_from_disk
from transformers import AutoTokenizer


def main():
    rng = random.Random(0)
    words = ["good", "bad", "film", "plot", "actor", "great", "awful", "slow"]
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    data = Dataset.from_dict({"text": [" ".join(rng.choices(words, k=60)) for _ in range(20_000)]})
    data = data.map(lambda rows: tokenizer(rows["text"]), batched=True).filter(lambda row: "bad" in row["text"])
    with tempfile.TemporaryDirectory() as out:
        data.shuffle(0).save_to_disk(out)
        print(sum(len(rows["input_ids"]) for rows in load_from_disk(out).iter(500)))


main()
