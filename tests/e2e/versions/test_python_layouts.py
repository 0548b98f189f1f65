"""Holds hooks/python/layouts/ against the headers of the interpreter in --python, and against numpy's.

A C program prints what the headers say. The names on our side come from the tables' own source, so a name
that the C program leaves out fails like a wrong number.
"""

import json
import re

import needs
import numpy as np
import pytest
from harness import CHECKOUT, TESTS, compile_program, execute

TABLES = CHECKOUT / "hooks/python/layouts"
PRINTER = """
#include <cstdio>

#include "hooks/python/layouts/common.h"
#include "hooks/python/layouts/numpy.h"
#include "hooks/python/layouts/versions.h"

using namespace whoholds::hooks::python;
using namespace offset;
using namespace size_of;

void Print(const char* name, long long value) { printf("%s %lld\\n", name, value); }

template <typename T>
void Print(const char* name, std::optional<T> value) {
  if (value) return Print(name, *value);
  printf("%s empty\\n", name);
}
"""


def source_of(table):
    return re.sub("//.*", "", (TABLES / table).read_text())


def constants_in(table):
    return re.findall(r"constexpr [^=;]*?(\w+)\s*[={]", source_of(table))


def layout_fields():
    body = re.search(r"struct Layout \{(.*)\n\};", source_of("layout.h"), re.S)[1]
    return [re.findall(r"\w+", re.split("[={[]", each)[0])[-1] for each in body.split(";")[:-1]]


def printed_by(source, folder, *flags):
    done = execute([compile_program(source, folder, *flags)])
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    values = dict(line.split() for line in lines)
    assert len(values) == len(lines), "a name was printed twice"
    return values


def our_values(expressions, folder):
    calls = "".join(f'Print("{name}", {expression});\n' for name, expression in expressions.items())
    source = folder / "ours.cc"
    source.write_text(f"{PRINTER}\nint main() {{\n{calls}}}\n")
    return printed_by(source, folder, "-std=c++20", f"-I{CHECKOUT}")


@pytest.fixture(scope="module")
def include_flags(python):
    ask = "import json, sysconfig; print(json.dumps([sysconfig.get_path(p) for p in ('include', 'platinclude')]))"
    return [f"-I{folder}" for folder in json.loads(execute([python, "-c", ask]).stdout)]


def test_cpython_is_laid_out_as_in_its_headers(include_flags, tmp_path):
    theirs = printed_by(TESTS / "layouts/cpython.c", tmp_path, *include_flags)
    minor = theirs["minor"]
    assert f"kCPython3{minor}" in source_of("versions.h"), f"CPython 3.{minor} has no table"
    fields = {name: f"LayoutOf({minor})->{name}" for name in layout_fields()}
    constants = {name: name for name in constants_in("common.h")}
    ours = our_values(fields | constants, tmp_path)
    ours |= {name: "unused" for name in constants if theirs.get(name) == "unused"}
    assert ours == theirs


def test_a_build_without_the_gil_is_laid_out_as_in_the_headers(python, include_flags, tmp_path):
    needs.python_version(python, 3, 13)
    theirs = printed_by(TESTS / "layouts/free_threaded.c", tmp_path, *include_flags)
    layout = f"LayoutOf({theirs['minor']}, true)->"
    assert our_values({name: name if name[0] == "k" else layout + name for name in theirs}, tmp_path) == theirs


def test_numpy_is_laid_out_as_in_its_headers(include_flags, tmp_path):
    theirs = printed_by(TESTS / "layouts/numpy.c", tmp_path, *include_flags, f"-I{np.get_include()}")
    assert our_values({name: f"numpy::{name}" for name in constants_in("numpy.h")}, tmp_path) == theirs


def test_opcodes_are_those_of_the_interpreter(python):
    minor = execute([python, "-c", "import sys; print(sys.version_info.minor)"]).stdout.strip()
    row = re.search(rf"\{{{minor},(.*?)\}},", (TABLES / "opcodes.h").read_text(), re.S)[1]
    theirs = execute([python, "-I", TESTS / "layouts/opcodes.py"]).stdout.split()
    assert "".join(re.findall(r'R"\((.*)\)"', row)) == "".join(theirs)
