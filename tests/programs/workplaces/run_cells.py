"""Runs cells through a real kernel: python notebooks.py CELLS.json OUTPUTS.json"""

import json
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def text_of(output):
    if output.output_type == "error":
        return f"{output.ename}: {output.evalue}"
    return output.get("text") or output["data"]["text/plain"]


book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, json.loads(Path(sys.argv[1]).read_text()))))
NotebookClient(book, kernel_name="python3", allow_errors=True).execute()
Path(sys.argv[2]).write_text(json.dumps(["".join(map(text_of, cell.outputs)) for cell in book.cells]))
