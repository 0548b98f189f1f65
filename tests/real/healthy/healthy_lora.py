"""A few steps of LoRA with peft and accelerate, then a merge and a save."""

import tempfile

import torch
from accelerate import Accelerator
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM


def main():
    torch.manual_seed(0)
    accelerator = Accelerator(cpu=True)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    model = get_peft_model(model, LoraConfig(r=8, target_modules=["c_attn"], fan_in_fan_out=True))
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-4))
    for _ in range(5):
        tokens = torch.randint(0, 50_000, (2, 48))
        accelerator.backward(model(input_ids=tokens, labels=tokens).loss)
        optimizer.step()
        optimizer.zero_grad()
    with tempfile.TemporaryDirectory() as out:
        model.merge_and_unload().save_pretrained(out)


main()
