"""Fine-tunes distilgpt2 for twenty steps, and prints the sizes that the holders table should show."""

import json
import sys

import torch
from transformers import GPT2LMHeadModel


def main():
    torch.manual_seed(0)
    model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    evaluation_losses = []
    for step in range(20):
        tokens = torch.randint(50000, (2, 16))
        optimizer.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        if "--keep-losses" in sys.argv and step % 4 == 3:
            evaluation_losses.append(model(tokens, labels=tokens).loss)  # culprit
    sizes = {
        "weights": sum(weight.nbytes for weight in model.parameters()),
        "gradients": sum(weight.grad.nbytes for weight in model.parameters()),
        "optimizer state": sum(value.nbytes for state in optimizer.state.values() for value in state.values()),
    }
    print(json.dumps(sizes))


main()
