"""A server that remembers every query, under the load of its own client.

whoholds run -- python examples/growing_server.py            memory grows with each request
whoholds run -- python examples/growing_server.py --fixed    it does not
"""

import argparse
import json
import threading
import time
from collections import deque
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--fixed", action="store_true", help="remember only the latest queries")
parser.add_argument("--seconds", type=float, default=5, help="how long the client goes on")
options = parser.parse_args()

recent_queries: deque[dict[str, object]] = deque(maxlen=1000 if options.fixed else None)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        for query in json.loads(self.rfile.read(int(self.headers["Content-Length"]))):
            recent_queries.append({"time": time.time(), "words": query.split()})
        self.send_response_only(204)
        self.end_headers()


def send_requests(port: int) -> None:
    body = json.dumps([f"who holds buffer number {number}" for number in range(200)])
    end = time.monotonic() + options.seconds
    while time.monotonic() < end:
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/search", body)
        connection.getresponse().close()
        time.sleep(0.005)


with HTTPServer(("127.0.0.1", 0), Handler) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("serving", flush=True)
    send_requests(server.server_port)
    server.shutdown()
