"""Each call on a long-lived channel races its reply against the channel's closing and leaves the loser
pending. The event keeps all of those tasks, with their coroutines and contexts. --fixed cancels the loser."""

import asyncio
import contextvars
import sys

FIXED = "--fixed" in sys.argv
trace = contextvars.ContextVar("trace")


class Channel:
    def __init__(self):
        self.closed = asyncio.Event()

    async def call(self, number):
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        loop.call_soon(reply.set_result, number)
        closing = asyncio.create_task(self.closed.wait())
        await asyncio.wait([reply, closing], return_when=asyncio.FIRST_COMPLETED)
        if FIXED:
            closing.cancel()
        return reply.result()


async def main():
    channel = Channel()
    total = 0
    for number in range(56_000):
        trace.set({"id": f"{number:032x}", "baggage": f"tenant={number:08};" * 200})
        total += await channel.call(number)
    print(total)
    channel.closed.set()


asyncio.run(main())
