"""With compute_metrics set, transformers' Trainer gathers the whole [rows, tokens, vocabulary] logits
of the evaluation set, though only their argmax is used. --fixed passes preprocess_logits_for_metrics."""

import sys
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

FIXED = "--fixed" in sys.argv


def accuracy(result):
    guesses = result.predictions if FIXED else result.predictions.argmax(-1)
    return {"accuracy": float((guesses[:, :-1] == result.label_ids[:, 1:]).mean())}


def main():
    torch.manual_seed(0)
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=8000, n_embd=256, n_layer=4, n_head=4, use_cache=False, bos_token_id=0, eos_token_id=0)
    )
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(0, 8000, (160, 64))]
    with tempfile.TemporaryDirectory() as out:
        args = TrainingArguments(out, per_device_eval_batch_size=4, report_to=[], use_cpu=True, disable_tqdm=True)
        trainer = Trainer(
            model,
            args,
            eval_dataset=rows,
            compute_metrics=accuracy,
            preprocess_logits_for_metrics=(lambda logits, _: logits.argmax(-1)) if FIXED else None,
        )
        print(trainer.evaluate())


main()
