"""Fitting a model's block of code into a file, and making an edit of the result."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.aids.source.splice import flush_left, spliced
from inhouse.agent.aids.strategies.rewrite import smallest_edit
from inhouse.agent.text.lines import lines_of
from inhouse.agent.tools.edit import edited

TWO = "def a():\n    return 1\n\n\ndef b():\n    return 2"
LINES = st.lists(st.sampled_from(["", "x", "x y", "  x", "\tx", "def f():", "    pass", "}", "é", "import os"]))


def splice(file, written, shown=None):
    lines = file.split("\n")
    result = spliced(lines, shown or slice(0, len(lines)), written.split("\n"))
    return result and "\n".join(result)


@pytest.mark.parametrize(
    ("file", "written", "expected"),
    [
        pytest.param(TWO, "def b():\n    return 3", TWO.replace("2", "3"), id="what is left out stays"),
        pytest.param(TWO, "def a():\n    return 0\n\nprint(a())", TWO.replace("1", "0"), id="no example of use"),
        pytest.param(TWO, "def c():\n    pass", f"{TWO}\n\n\ndef c():\n    pass", id="a new function"),
        pytest.param(TWO, f"import os\n{TWO}", f"import os\n\n\n{TWO}", id="a first import"),
        pytest.param(f"import re\n\n{TWO}", "import os", f"import re\nimport os\n\n{TWO}", id="a further import"),
        pytest.param(f"from x import f\n{TWO}", "from y import f", f"from y import f\n{TWO}", id="another module"),
        pytest.param(
            f"from x import f\n{TWO}", f"from x import g\n{TWO}", f"from x import g\n{TWO}", id="another name"
        ),
        pytest.param(
            f"from x import f\n{TWO}", "from x import g", f"from x import f\nfrom x import g\n{TWO}", id="one more name"
        ),
        pytest.param(
            '#!/bin/python\n"""Doc."""\nprint(os.sep)',
            "import os\nprint(os.sep)",
            '#!/bin/python\n"""Doc."""\nimport os\n\nprint(os.sep)',
            id="an import below the header",
        ),
        pytest.param(
            "function f() {\n  return 1;\n}\nmodule.exports = { f };",
            "function f() {\n  return 2;\n}",
            "function f() {\n  return 2;\n}\nmodule.exports = { f };",
            id="braces",
        ),
        pytest.param("[a]\nx = 1\ny = 2", "[a]\nx = 5\ny = 2", "[a]\nx = 5\ny = 2", id="no definitions"),
        pytest.param("[a]\nx = 1\ny = 2", "pip install x", None, id="something else altogether"),
        pytest.param(TWO, "def a():\n    return 1", None, id="a mere part"),
    ],
)
def test_splicing(file, written, expected):
    assert splice(file, written) == expected


def test_a_method_gets_its_indentation_back():
    file = "class A:\n    def f(self):\n        return 1\n\n    def g(self):\n        return 2"
    assert splice(file, "def g(self):\n    return 3", slice(4, 6)) == file.replace("2", "3")


def test_a_definition_that_was_not_shown_is_not_replaced():
    assert splice(TWO, "def a():\n    guess\n\ndef b():\n    return 3", slice(4, 6)) == TWO.replace("2", "3")


def test_new_definitions_that_the_task_has_no_use_for_are_left_out():
    wanted = ["def c():", "    return d()", "", "", "def d():", "    pass"]
    result = spliced(TWO.split("\n"), slice(0, 6), [*wanted, "def e():", "    return c()"], "Add c().")
    assert result == [*TWO.split("\n"), "", "", *wanted]


def test_an_import_alone_is_not_passed_off_as_the_work():
    written = ["import unittest", *TWO.split("\n"), "def test():", "    b()"]
    assert spliced(TWO.split("\n"), slice(0, 6), written, "Test b.") is None


@given(LINES, st.data())
def test_a_copy_changes_nothing(file, data):
    shown = slice(*sorted(data.draw(st.tuples(*[st.integers(0, len(file))] * 2))))
    assert spliced(file, shown, flush_left(file[shown])) == file


@given(LINES, LINES, st.sampled_from(["\n", "\r\n"]))
def test_the_edit_gives_just_the_wanted_lines(before, after, ending):
    if before != after:
        call = smallest_edit("f", before, after)
        text = "".join(line + ending for line in before)
        result = call.arguments["content"] if call.name == "write" else edited(text, *[*call.arguments.values()][1:])
        assert lines_of(result) == after


def test_the_edit_holds_little_more_than_the_change():
    before = ["def a():", "    return 1", "def b():", "    return 1", "def c():", "    pass"]
    call = smallest_edit("f", before, [*before[:3], "    return 2", *before[4:]])
    assert call.arguments["old"] == "def b():\n    return 1\ndef c():"
