"""Finds the bytes that a program holds twice, who holds them, and the line to change.

with whoholds.watch() as run:
    model = load(path)
print(run)

Importing this package loads nothing into the process; the first call does.
"""

from whoholds._findings import Finding, Site
from whoholds._library import Error
from whoholds._questions import Place, label, where, who
from whoholds._scopes import OutlivedError, expect_freed, intended_copies, phase, scope, snapshot
from whoholds._watch import Run, watch


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext whoholds`."""
    from whoholds._magics import register

    register(shell)


__all__ = [
    "Error",
    "Finding",
    "OutlivedError",
    "Place",
    "Run",
    "Site",
    "expect_freed",
    "intended_copies",
    "label",
    "phase",
    "scope",
    "snapshot",
    "watch",
    "where",
    "who",
]
