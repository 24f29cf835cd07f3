"""The prompts that each profile's model is given, compared with the text files in snapshots/.

After a change that is meant to alter them, write them anew and read the difference:

    pytest tests/prompts --update-snapshots && git diff tests/prompts
"""

import re
from pathlib import Path

import pytest

from tests.scripted import INSISTING, call, small_call

SNAPSHOTS = Path(__file__).with_name("snapshots")
OF_THE_MACHINE = re.compile(r"\b(System|Date|Project folder|Sandbox): .*")
CODE = "def double(n):\n    return n + 2\n"
FIXED = CODE.replace("+", "*")
STUB = 'def half(n):\n    """Return half of n."""\n    pass\n'
CHECK = "grep -qF 'n * 2' calc.py || ! echo 'double(3) is 5, not 6'"


def thinking(thought):
    return f"<think>\n{thought}\n</think>\n\n"


def block(code):
    return f"```python\n{code}```"


FIX = call("edit", path="calc.py", old="n + 2", new="n * 2")
CAPABLE = {
    "two-steps": (
        ["What does double do?"],
        [thinking("I should read it.") + call("read", path="calc.py") + call("search", pattern="double"), "It adds 2."],
    ),
    "failed-check": (
        ["Fix double in calc.py.", "--check", CHECK],
        [call("edit", path="calc.py", old="n + 2", new="2 + n"), "Done.", FIX.replace("n + 2", "2 + n"), "Fixed."],
    ),
    "failed-call": (
        ["Fix double in calc.py."],
        [call("edit", path="calc.py", old="n + 3", new="n * 2"), call("bash", command="echo No; exit 3"), "I cannot."],
    ),
    "second-attempt": (
        ["Fix double in calc.py.", "--check", CHECK, "--attempts", "2"],
        [call("write", path="notes.txt", content="Hm.\n"), *INSISTING, "Notes do not help.", FIX, "Fixed."],
    ),
    "plan-mode": (
        ["Fix double in calc.py.", "--plan", "--yes"],
        [call("read", path="calc.py"), "1. Multiply instead of adding.", FIX, "Fixed."],
    ),
    "sub-agent": (
        ["Where is double defined?"],
        [
            call("task", agent="explore", prompt="Find the definition of double."),
            call("search", pattern="def double"),
            "It is in calc.py, at line 1.",
            "In calc.py.",
        ],
    ),
}
SMALL = {
    "question": (["What does double in calc.py do?"], ["It adds 2."]),
    "repair": (["Fix double in calc.py.", "--check", CHECK], [block(CODE.replace("+", "-")), block(FIXED)]),
    "fill": (["Implement half in stub.py.", "--check", "grep -q return stub.py"], ["\n    return n / 2\n```"]),
    "chore": (["Rename calc.py to maths.py."], [small_call("bash", command="mv calc.py maths.py"), "Done."]),
    "new-file": (
        ["Create hello.txt with a greeting."],
        [small_call("write", path="hello.txt", content="Hi\n"), "Done."],
    ),
}


@pytest.fixture(autouse=True)
def project(inhouse):
    (inhouse.project / "calc.py").write_text(CODE)
    (inhouse.project / "stub.py").write_text(STUB)
    (inhouse.project / "AGENTS.md").write_text("Keep functions short.\n")


@pytest.fixture
def assert_matches_snapshot(request):
    def assert_matches_snapshot(name, run):
        file = SNAPSHOTS / f"{name}.txt"
        if request.config.getoption("--update-snapshots"):
            file.write_text(transcript(run.requests))
        assert transcript(run.requests) == file.read_text(), "If this is meant: pytest tests/prompts --update-snapshots"

    return assert_matches_snapshot


def transcript(requests):
    """Return the requests as text. A prompt that continues an earlier one shows only what it adds."""
    sections = []
    for index, request in enumerate(requests):
        prompt = request["prompt"]
        heading = f"Request {index + 1}: temperature {request['temperature']:g}, {grammar_of(request)}"
        for earlier in reversed(range(index)):
            if prompt.startswith(requests[earlier]["prompt"]):
                heading += f". It is the prompt of request {earlier + 1}, and then"
                prompt = prompt.removeprefix(requests[earlier]["prompt"])
                break
        sections.append(f"======== {heading}:\n{prompt}\n")
    return OF_THE_MACHINE.sub(r"\1: ...", "".join(sections))


def grammar_of(request):
    if "grammar" not in request:
        return "no grammar"
    return "a grammar once a call opens" if request.get("grammar_lazy") else "a grammar from the start"


@pytest.mark.parametrize("name", CAPABLE)
def test_the_capable_profile(inhouse, assert_matches_snapshot, name):
    arguments, replies = CAPABLE[name]
    run = inhouse("run", *arguments, replies=replies)
    assert (run.status, len(run.requests)) == (0, len(replies)), run.err
    assert_matches_snapshot(f"capable-{name}", run)


@pytest.mark.small_model
@pytest.mark.parametrize("name", SMALL)
def test_the_small_profile(inhouse, assert_matches_snapshot, name):
    arguments, replies = SMALL[name]
    run = inhouse("run", *arguments, replies=replies)
    assert (run.status, len(run.requests)) == (0, len(replies)), run.err
    assert_matches_snapshot(f"small-{name}", run)
