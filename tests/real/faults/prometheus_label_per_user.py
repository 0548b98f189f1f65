"""A gateway labels its Prometheus metrics with the caller's id. Each new id makes a child metric, with a
value and a lock for every bucket, and the parent keeps it for good. --fixed labels by the caller's plan."""

import random
import sys
import uuid

from prometheus_client import Counter, Histogram

FIXED = "--fixed" in sys.argv
LATENCY = Histogram("gateway_latency_seconds", "Time to answer", ["route", "caller"])
TOKENS = Counter("gateway_tokens", "Tokens billed", ["route", "caller"])


def record(request):
    caller = request["plan"] if FIXED else request["user"]
    LATENCY.labels(request["route"], caller).observe(request["seconds"])
    TOKENS.labels(request["route"], caller).inc(request["tokens"])


def requests():
    rng = random.Random(0)
    for _ in range(50_000):
        yield {
            "user": str(uuid.uuid4()),
            "plan": rng.choice(["free", "team"]),
            "route": rng.choice(["/chat", "/embed"]),
            "seconds": rng.expovariate(4),
            "tokens": rng.randrange(2000),
        }


def main():
    for request in requests():
        record(request)


main()
