"""Writing a function's missing body."""

from types import SimpleNamespace

import pytest

from inhouse.agent.aids import choice
from inhouse.agent.aids.brief import Excerpt
from inhouse.agent.aids.source.stubs import stub_in
from inhouse.agent.events import AttemptStarted, Checked
from inhouse.models.profile import SMALL

HEAD = 'def side(area):\n    """Of a square."""'
STUB = "def f(x):\n    pass\n"


@pytest.mark.parametrize(
    ("code", "task", "failure", "shown"),
    [
        (STUB, "Write f.", "", STUB),
        (STUB, "Fix it.", "in f", STUB),
        (STUB, "Fix it.", "in g", None),
        (f"{STUB}def g():\n    ...\n", "Write f.", "in g", STUB),
        (f"{STUB}def g():\n    ...\n", "Write them.", "in f", None),
        ("class A:\n    def f(self):\n        raise NotImplementedError()  # soon\n", "f", "", "    def f(self):"),
        ("function f(x) {\n  throw new Error('Not implemented');\n}\n", "f", "", "function f(x) {"),
        ("fn f() -> u8 {\n    todo!()\n}\n", "f", "", "fn f()"),
        ("def f():\n    try:\n        g()\n    except OSError:\n        pass\n", "f", "", None),
        ("class f(Exception):\n    pass\n", "f", "", None),
    ],
)
def test_which_function_lacks_its_body(code, task, failure, shown):
    stub = stub_in([Excerpt("a", code.splitlines(), slice(0, 1))], task, failure)
    assert f"{stub.text}\n".startswith(shown) if shown else stub is None


@pytest.mark.small_model
def test_each_try_writes_only_the_body_after_the_same_prompt(inhouse):
    (file := inhouse.project / "geo.py").write_text(f"{HEAD}\n    raise NotImplementedError\n\n\nUNIT = 'm'\n")
    replies = ["\n    return area / 4\n```", "\n    return math.sqrt(area)\n\n# Usage\nprint(side(4))\n```"]
    task = "run", "Implement side.", "--check", "grep -q sqrt geo.py"
    run = inhouse(*task, aids="fill", replies=replies)
    assert (run.status, [attempt.of for attempt in run.of(AttemptStarted)]) == (0, [30, 30])
    assert file.read_text() == f"import math\n\n\n{HEAD}\n    return math.sqrt(area)\n\n\nUNIT = 'm'\n"
    assert run.prompts[0] == run.prompts[1] and run.prompts[0].endswith(f"assistant\n```python\n{HEAD}")
    assert run.prompts[0].count(HEAD) == 1 and "UNIT = 'm'" in run.prompts[0]
    assert [request["temperature"] > 0 for request in run.requests] == [False, True]


def test_a_body_that_never_returns_gets_little_time_but_the_last_attempts_get_all():
    task = SimpleNamespace(check_seconds=600)
    failure = Checked("make", False, 1, "", 2.0)
    situation = SimpleNamespace(task=task, profile=SMALL, aids=(), stub=True, to_repair=[], failure=failure)
    given = [(1, 0), (2, 1), (27, 9), (28, 0)]
    assert [choice.AidedStrategies(situation).check_seconds(*each) for each in given] == [30, 60, 600, 600]
    assert choice.AidedStrategies(SimpleNamespace(**vars(situation) | {"stub": None})).check_seconds(1, 0) == 600
