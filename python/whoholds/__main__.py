"""python -m whoholds: the command, for where it is not on PATH."""

import os
import signal
import sys

from whoholds._library import Error, find_prefix

EXIT_FAILURE = 125


def with_interpreter(words: list[str]) -> list[str]:
    """`run train.py` and `run -- -m module` mean this Python."""
    if words[:1] != ["run"]:
        return words
    options = words[: words.index("--")] if "--" in words and not words[1].endswith(".py") else words[:1]
    program = words[len(options) :]
    program = program[1:] if program[:1] == ["--"] else program
    if program and (program[0].endswith(".py") or program[0] == "-m"):
        return [*options, "--", sys.executable, *program]
    return words


def main() -> int:
    try:
        command = str(find_prefix() / "bin" / "whoholds")
        # Python ignores these, and the watched program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(command, [command, *with_interpreter(sys.argv[1:])])
    except (Error, OSError) as error:
        print(f"whoholds: cannot run the command: {error}", file=sys.stderr)
    return EXIT_FAILURE


if __name__ == "__main__":
    sys.exit(main())
