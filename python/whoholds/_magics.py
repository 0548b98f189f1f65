"""%whoholds and %%whoholds, for IPython and Jupyter."""

import ast
from typing import Any

from whoholds._library import Error, ask, option_list
from whoholds._scopes import snapshot
from whoholds._session import Share
from whoholds._watch import watch

USAGE = "%whoholds says who holds the memory now, and %%whoholds watches its cell. Neither takes arguments."


def describe_present() -> str:
    share = Share({})
    try:
        snapshot()
        return ask("report", option_list({"now": True, "findings-only": True})).text.rstrip()
    finally:
        share.release()


def watch_cell(shell: Any, cell: str) -> object:
    """Returns the value of a last expression, which is then the cell's."""
    # The empty line stands for the magic's own, so that the numbers are those on the screen.
    code = "\n" + shell.transform_cell(cell)
    name = shell.compile.cache(code, shell.execution_count)
    tree = shell.compile.ast_parse(code, name)
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    namespaces = shell.user_global_ns, shell.user_ns
    # In a watch that was there before it, a Run reports only what its own block has allocated.
    share = Share({})
    try:
        with watch() as run:
            try:
                exec(shell.compile(tree, name, "exec"), *namespaces)
                value = eval(shell.compile(ast.Expression(last), name, "eval"), *namespaces) if last else None
                snapshot()
            finally:
                print(run.stop())
    finally:
        share.release()
    return None if shell.displayhook.semicolon_at_end_of_expression(code) else value


def register(shell: Any) -> None:
    from IPython.core.error import UsageError

    def whoholds(line: str, cell: str | None = None) -> object:
        if line.partition("#")[0].strip():
            raise UsageError(USAGE)
        try:
            if cell is not None:
                return watch_cell(shell, cell)
            print(describe_present())
            return None
        except Error as error:
            raise UsageError(f"whoholds: {error}") from None

    whoholds.__doc__ = USAGE
    shell.register_magic_function(whoholds, "line_cell")
