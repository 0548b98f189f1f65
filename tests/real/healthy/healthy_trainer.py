"""Fine-tune MiniLM for classification with Trainer: evaluation, checkpoints, best model at the end."""

import random
import tempfile

from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    set_seed,
)

NAME = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["good", "bad", "film", "plot", "actor", "great", "awful", "slow", "fun", "boring", "scene", "music"]


def main():
    set_seed(0)
    texts = [" ".join(random.choices(WORDS, k=random.randint(8, 40))) for _ in range(96)]
    data = Dataset.from_dict({"text": texts, "label": [int("good" in t) for t in texts]})
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    data = data.map(lambda b: tokenizer(b["text"], truncation=True), batched=True).train_test_split(0.25, seed=0)
    model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)
    with tempfile.TemporaryDirectory() as out:
        args = TrainingArguments(
            out,
            max_steps=6,
            per_device_train_batch_size=8,
            eval_strategy="steps",
            eval_steps=3,
            save_steps=3,
            load_best_model_at_end=True,
            report_to="none",
            disable_tqdm=True,
        )
        trainer = Trainer(
            model=model,
            args=args,
            train_dataset=data["train"],
            eval_dataset=data["test"],
            data_collator=DataCollatorWithPadding(tokenizer),
            processing_class=tokenizer,
            compute_metrics=lambda p: {"acc": float((p.predictions.argmax(-1) == p.label_ids).mean())},
        )
        trainer.train()
        print("RESULT", round(trainer.evaluate()["eval_loss"], 5))
        trainer.save_model(out + "/final")


if __name__ == "__main__":
    main()
