"""A FastAPI embedding server on loopback; a client thread sends 300 requests, some of them bad."""

import json
import socket
import threading
import urllib.error
import urllib.request
from contextlib import asynccontextmanager, suppress

import torch
import uvicorn
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


@asynccontextmanager
async def lifespan(app):
    app.state.tokenizer = AutoTokenizer.from_pretrained(NAME)
    app.state.model = AutoModel.from_pretrained(NAME).eval()
    yield


app = FastAPI(lifespan=lifespan)


class Query(BaseModel):
    texts: list[str]


@app.post("/embed")
def embed(query: Query):
    if not query.texts:
        raise HTTPException(422, "no texts")
    batch = app.state.tokenizer(query.texts, padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        hidden = app.state.model(**batch).last_hidden_state
    return {"vectors": hidden.mean(1).tolist()}


def client(port, server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    ok = 0
    try:
        for i in range(300):
            texts = [] if i % 25 == 0 else [f"request {i} text {j} " + "about memory " * 9 for j in range(2)]
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/embed",
                json.dumps({"texts": texts}).encode(),
                {"content-type": "application/json"},
            )
            with suppress(urllib.error.HTTPError):
                ok += len(json.load(opener.open(request))["vectors"])
        print("RESULT", ok)
    finally:
        server.should_exit = True


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    threading.Thread(target=client, args=(listener.getsockname()[1], server)).start()
    server.run([listener])
