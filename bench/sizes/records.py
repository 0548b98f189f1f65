"""Holds COUNT small records, and one buffer that makes them worth a snapshot."""

import sys

buffer = bytearray(32 << 20)
records = [{"id": i, "tags": [str(i)]} for i in range(int(sys.argv[1]))]
