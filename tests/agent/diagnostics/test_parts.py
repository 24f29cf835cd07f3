import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.diagnostics.diagnostic import Diagnostic, new_among
from inhouse.agent.diagnostics.duplicates import duplicates
from inhouse.agent.diagnostics.linters import LINTERS
from inhouse.agent.diagnostics.reading_commands import only_reads
from inhouse.agent.diagnostics.syntax import PARSERS, syntax_errors


def notebook(*sources, language="python"):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    return json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": language}}})


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.py", "\ufeffx = 1\r\ny = (2)\r\n", "x = 1\ny = (2\n"),
        ("a.json", "[\n1]", "[\n1,,]"),
        ("a.toml", "a = 1\nb = 2\n", "a = 1\nb = = 2\n"),
        ("a.yml", "a: !Ref ${{ b }}\n---\nc: &d 1\ne: *d\n", "a: 1\nb: c: d\n"),
        ("a.ipynb", notebook("%time f()\n!ls", "await f()"), '{"cells":\n[,}'),
        ("a.go", "package a\nfunc f() {}\n", "package a\nfunc f( {}\n"),
        ("a.ts", "let a = 1;\nlet b = [2];\n", "let a = 1;\nlet b = [2;\n"),
    ],
)
def test_a_syntax_error_is_found_with_its_line(path, good, bad):
    assert syntax_errors(path, good) == []
    assert [error.line for error in syntax_errors(path, bad)] == [2]


def test_a_notebook_is_checked_by_cell():
    assert syntax_errors("a.ipynb", notebook("x = 1", "y = 1\nz = ("))[0].message.startswith("cell 2, line 2: ")
    assert "cells" in syntax_errors("a.ipynb", "[]")[0].message


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("web/tsconfig.base.json", "// A comment\n{}"),
        ("chart/a.yaml", "{{- if .Values.a }}\na: 1\n{{- end }}\n"),
        ("a.ipynb", notebook("x <- function(y) { y }", language="R")),
        ("a.txt", "("),
    ],
)
def test_what_only_resembles_a_format_is_left_alone(path, text):
    assert syntax_errors(path, text) == []


@given(st.sampled_from(sorted(PARSERS)), st.text("[]{}:,\"'-&*!%|= \n\t\0a1\udc80") | st.just("[" * 9999))
def test_no_text_makes_a_parser_raise(suffix, text):
    assert all(error.message for error in syntax_errors(f"a{suffix}", text) + duplicates(f"a{suffix}", text))


@pytest.mark.parametrize(
    ("path", "text", "line"),
    [
        ("a.py", "\ufeffdef a(): b()\ndef b(): a()\nclass a: pass\n", 3),
        ("a.py", "class B:\n def a(): pass\n @cache\n async def a(): pass\n", 4),
        ("a.py", "if b: pass\nelse:\n def a(): pass\n def a(): pass\n", 4),
        ("a.py", "@overload\ndef a(): ...\ndef a(): pass\ndef a(): pass\n", 4),
        ("a.yml", "b: 1\n---\n- b: &c\n    a: 1\n    'a': 2\n- *c\n", 5),
        ("a.json", '[{"b": {"a": 1, "c": 2, "a": 1}}]', 0),
    ],
)
def test_a_duplicate_is_found(path, text, line):
    assert [(each.line, each.message.split()[0]) for each in duplicates(path, text)] == [(line, "`a`")]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "@typing.overload\ndef a(b): ...\n@overload\ndef a(): ...\ndef a(b=0): pass\n"),
        ("a.py", "class B:\n @property\n def a(): pass\n @a.setter\n def a(): pass\n @a.deleter\n def a(): pass\n"),
        ("a.py", "def a(): pass\nif b:\n def a(): pass\nelse:\n def a(): pass\n"),
        ("a.py", "try:\n class A: pass\nexcept E:\n class A: pass\n"),
        ("a.py", "@b.register\ndef a(): pass\n@b.register(int)\ndef a(): pass\ndef _(): pass\ndef _(): pass\n"),
        ("a.py", "def a(): pass\nclass B:\n def a(): pass\nclass C:\n def a(): pass\n"),
        ("a.yml", "a: &b {a: 1, c: *b}\nd:\n  <<: *b\n  <<: *b\n  a: 2\n---\na: 1\n"),
        ("a.yaml", "{% if b %}\na: 1\n{% else %}\na: 2\n{% endif %}\n"),
        ("a.json", '[{"a": {"a": 1}}, {"a": 1, "//": "One", "//": "Two"}]'),
    ],
)
def test_a_name_that_is_rightly_used_again_is_no_duplicate(path, text):
    assert duplicates(path, text) == []


OLD = Diagnostic("a", 5, "unused, see line 3", "import os")


@pytest.mark.parametrize(
    "same",
    [
        Diagnostic("a", 9, "unused, see line 7", "import os"),
        Diagnostic("b", 1, "unused, see line 3", "import os"),
        Diagnostic("a", 5, "unused, see line 3", "import os  # Why?"),
    ],
)
def test_a_diagnostic_is_not_new_when_its_line_is_moved_or_edited(same):
    assert new_among([same], [OLD]) == []


def test_of_two_with_one_message_the_one_on_the_new_line_is_new():
    added = Diagnostic("a", 5, OLD.message, "import sys")
    assert new_among([added, Diagnostic("a", 6, OLD.message, OLD.source)], [OLD]) == [added]


@pytest.mark.parametrize(
    ("name", "output", "expected"),
    [
        ("ruff", "é d/a.py:1:8: F401 [*] `os` unused\nFound 1 error.", ("é d/a.py", 1, "F401 `os` unused")),
        ("mypy", "a.py:2: note: See\na.py:3: error: No  [misc]\r\n", ("a.py", 3, "No  [misc]")),
        ("pyright", "/p/a.py\n  /p/a.py:2:10 - error: No\n    more (rule)\n1 error", ("/p/a.py", 2, "No")),
        ("go vet", "# m\nvet: ./m.go:2:22: undefined: y", ("./m.go", 2, "undefined: y")),
        ("tsc", "app/(x)/a.ts(1,5): error TS2322: No.\n  More.", ("app/(x)/a.ts", 1, "error TS2322: No.")),
        ("cargo check", "src/a.rs:1:34: error[E0308]: no\nerror: could not", ("src/a.rs", 1, "error[E0308]: no")),
        (
            "eslint",
            '[{"filePath":"/a.js","messages":[{"message":"Ignored"},{"ruleId":"r","message":"No.","line":4}]}]',
            ("/a.js", 4, "No. [r]"),
        ),
    ],
)
def test_a_linters_output_is_read(name, output, expected):
    assert list(LINTERS[name].read(output)) == [Diagnostic(*expected)]


def test_commands_that_only_look_around_are_known():
    assert only_reads("cd src && git log -3 | head; sed -n 1,9p *.py 2>/dev/null; grep -r x . 2>&1")
    for line in ("sed -i.bak s/a/b/ x", "echo a > x", "git apply p", "find . -delete", "ls; make", "$editor x"):
        assert not only_reads(line)
