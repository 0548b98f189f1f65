"""Serves MiniLM's embeddings through FastAPI on a loopback port, which it prints, for bench/latency.py."""

import socket

import torch
import uvicorn
from fastapi import FastAPI
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModel.from_pretrained(NAME).eval()


def embed(texts: list[str]) -> object:
    with torch.inference_mode():
        return model(**tokenizer(texts, padding=True, return_tensors="pt")).last_hidden_state.mean(1).tolist()


app = FastAPI()
app.post("/embed")(embed)
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print("port", listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
