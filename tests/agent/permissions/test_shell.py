import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inhouse.agent.rules.shell import parse


@pytest.mark.parametrize(
    "line",
    [
        "a && rm x",
        "a || b | rm x &",
        "a; (b; { rm x; })",
        'a "$(rm x)"',
        "a `rm x`",
        "a <(rm x)",
        "v=$(rm x)",
        "A=1 rm x",
        "a ${v:-`rm x`}",
        "cat <<E\n$(rm x)\nE",
        "cat <<E\n`rm x`\nE",
        "if a; then for i in 1; do rm x; done; fi",
        "f() { rm x; }",
        "r\\\nm x",
        "'r'\"m\" \\x",
        "rm > /dev/null x",
        "a && rm 2>&1 x",
        "sudo bash -ec 'a; rm x'",
        "eval 'rm' x",
    ],
)
def test_a_command_is_found_wherever_it_stands(line):
    assert ("rm", "x") in parse(line).commands


@pytest.mark.parametrize("line", ["echo 'rm x'", "a # rm x", "cat <<'E'\n`rm x` $(rm x)\nE", "a '$(rm x)'"])
def test_text_is_no_command(line):
    assert ("rm", "x") not in parse(line).commands


@pytest.mark.parametrize(
    "line", ["a $v", "a *", "a ~", "a {b,c}", "A=1 a", "a > f", "a < f", "a &", "a\rb", "a 'b", "f() { a; }"]
)
def test_what_does_more_than_its_words_say_is_not_plain(line):
    assert not parse(line).is_plain


def test_ordinary_lines_are_plain():
    script = parse("a -x 'b c' \"d\" 2>&1 | e --f=1 && g >/dev/null; h")
    assert (script.commands, script.is_plain) == ([("a", "-x", "b c", "d"), ("e", "--f=1"), ("g",), ("h",)], True)


def test_deep_nesting_is_unknown_and_no_crash():
    assert not parse("a $(" * 2000 + ")" * 2000).is_plain
    assert (None,) in parse("eval " * 50 + "a").commands


PIECES = [
    "p ",
    "p ",
    " ",
    " ",
    "a",
    "1",
    "-b",
    ";",
    "\n",
    "'",
    '"',
    "''",
    "\\",
    "#",
    "=",
    "{",
    "}",
    ",",
    "!",
    "$",
    "é",
    "]",
]
RECORD = r"""PATH=/nonexistent; command_not_found_handle() { printf '%s\0' "$@"; printf '\1'; }"""


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map(lambda pieces: "p " + "".join(pieces)))
def test_a_plain_line_means_to_bash_what_it_means_to_the_parser(line):
    if (script := parse(line)).is_plain:
        ran = subprocess.run(["bash", "-c", f"{RECORD}\n{line}"], capture_output=True).stdout.decode()
        assert {tuple(command.split("\0")[:-1]) for command in ran.split("\1")[:-1]} <= set(script.commands)
