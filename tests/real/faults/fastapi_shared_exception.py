"""A FastAPI route raises one module-level HTTPException again and again. Its traceback grows with each
raise and keeps every rejected request's frames and body. Later starlette releases clear the traceback.
The app is driven in-process, with no socket."""

import asyncio
import os

import httpx
from fastapi import FastAPI, HTTPException, Request

NOT_SIGNED_IN = HTTPException(401, "not signed in")
app = FastAPI()


@app.post("/classify")
async def classify(request: Request):
    image = await request.body()
    if request.headers.get("x-user") is None:
        raise NOT_SIGNED_IN
    return {"size": len(image)}


async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
        for i in range(12_000):
            await client.post("/classify", content=os.urandom(30_000), headers={"x-user": "a"} if i % 3 else {})


asyncio.run(main())
