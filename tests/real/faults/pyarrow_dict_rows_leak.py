"""pyarrow 15 leaks a reference to the items of a dict each time it converts dicts to a struct array, so
the nested lists of each converted document are never freed."""

import os
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq


def fetch(number):
    return {"id": number, "content": {"passages": [os.urandom(200).hex() for _ in range(200)]}}


def main():
    with tempfile.TemporaryDirectory() as out:
        for number in range(3000):
            table = pa.Table.from_pylist([fetch(number)])
            pq.write_table(table, os.path.join(out, "latest.parquet"))


main()
