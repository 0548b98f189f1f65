"""Uses distilgpt2 plainly, and with its state dict loaded beside it.

A line that ends in "# N MiB twice" must be blamed for that much. Nothing else may be found.
"""

# The unused locals are what holds the memory.
# ruff: noqa: F841

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from scenarios import main, sleep
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

NAME = "distilbert/distilgpt2"
CHECKPOINT = hf_hub_download(NAME, "model.safetensors")
CONFIG = GPT2Config.from_pretrained(NAME)
PROMPT = AutoTokenizer.from_pretrained(NAME)("Memory is", return_tensors="pt")


def generate(model):
    model.eval().generate(**PROMPT, max_new_tokens=4, do_sample=False, pad_token_id=CONFIG.eos_token_id)
    sleep()


def pretrained():
    return GPT2LMHeadModel.from_pretrained(NAME)


def clean_pretrained():
    generate(pretrained())


def clean_pretrained_beside_views_of_its_file():
    model = pretrained()
    state = load_file(CHECKPOINT)
    [tensor.sum() for tensor in state.values()]
    generate(model)


def state_dict_loaded_into_a_new_model():
    model = GPT2LMHeadModel(CONFIG)
    state = load_file(CHECKPOINT)
    model.load_state_dict(state, strict=False)  # 312 MiB twice
    generate(model)


def state_dict_loaded_into_the_pretrained_model():
    model = pretrained()
    state = load_file(CHECKPOINT)
    model.load_state_dict(state, strict=False)  # 312 MiB twice
    generate(model)


def file_cloned_beside_the_model():
    """The file also holds 24 MiB of attention masks, which the model leaves out."""
    model = pretrained()
    state = {name: tensor.clone() for name, tensor in load_file(CHECKPOINT).items()}  # 336 MiB twice
    generate(model)


def state_dict_cloned():
    model = pretrained()
    state = {name: tensor.clone() for name, tensor in model.transformer.state_dict().items()}  # 312 MiB twice
    generate(model)


def torch_load_beside_the_model():
    model = pretrained()
    torch.save(model.state_dict(), "model.pt")
    state = torch.load("model.pt")  # 312 MiB twice
    generate(model)


main(globals())
