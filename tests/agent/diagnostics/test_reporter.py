"""Diagnostics in the results of real calls, with the real ruff and mypy."""

import asyncio
import sys
import tomllib
from pathlib import Path

import mypy
import pytest

from inhouse.agent.diagnostics import HEADING, linting
from inhouse.agent.diagnostics.reporter import DiagnosticsReporter
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.rules.files import built_in
from inhouse.agent.rules.policy import Level, Policy, Source
from inhouse.agent.rules.rule import Permissions
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.task import Limits
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import external_tool
from inhouse.agent.workspace.files import Workspace
from inhouse.serving.chat import Call, Tool
from tests.scripted import PATIENCE

RUFF = "[tool.ruff]\nfix = true\nlint.select = ['F']\n"
TYPED = {"pyproject.toml": "[tool.mypy]\n", "a.py": "def f() -> int:\n    return 1\n", "b.py": "old: int = ''\n"}


class Project:
    """A workspace in which calls are made as in a run. Each gives the lines about new problems."""

    def __init__(self, sandbox, changes, is_trusted):
        self.changes = changes
        self.told = []
        self._events = []
        guard = Guard(sandbox)
        context = ToolContext(guard, PATIENCE, 4000)
        safeguards = Safeguards(guard, changes, context.ask)
        safeguards.attach()

        async def save(_, call):
            (sandbox.workspace.root / "saved.json").write_text("{")
            return "Saved."

        tools = {**builtin.TOOLS, "save": external_tool(Tool("save", "", {"type": "object"}), save)}
        reporter = DiagnosticsReporter(guard, changes, self.told.append, is_trusted=is_trusted)
        limits = Limits(99, 99, 99, PATIENCE)
        self._executor = ToolExecutor(
            tools, context, changes, safeguards, limits, [], self._events.append, lambda: None, reporter
        )

    def call(self, name, **arguments):
        asyncio.run(self._executor.execute([Call(name, arguments)]))
        result = self._events[-1]
        assert not result.error, result.output
        self.output = result.output
        return result.output.partition(f"{HEADING}\n")[2].splitlines()

    def bash(self, command):
        return self.call("bash", command=command)


@pytest.fixture
def project(root, environment, begin, monkeypatch):
    monkeypatch.setattr(linting, "SECONDS", PATIENCE)

    def project(files, *, is_trusted=False, rules=""):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
            (root / name).chmod(0o755)
        programs = Path(sys.executable).parent
        variables = environment | {"PATH": f"{programs}:{environment['PATH']}"}
        shown = [programs.parent, Path(mypy.__file__).resolve().parents[1], Path(sys.base_prefix)]
        own = Source(Level.USER, "the test's", Permissions.model_validate(tomllib.loads(rules)), root)
        workspace = Workspace(root, rules=Policy((built_in("defaults", root), own), root.parent))
        return Project(Sandbox(workspace, variables, shown=shown), begin(), is_trusted)

    return project


def with_linter(script):
    """Return the files of a project whose tsc is this script."""
    return {"tsconfig.json": "{}", "a.ts": "", "node_modules/.bin/tsc": f"#!/bin/sh\n{script}\n"}


def test_a_new_syntax_error_is_reported_once_whichever_tool_made_it(project):
    work = project({"ci.yaml": "a: 1\n"})
    assert work.call("write", path="a.py", content="x = 1\ny = (\n") == ["a.py, line 2: '(' was never closed"]
    assert work.bash("sed -i '1i import os' a.py; mv a.py b.py") == []
    assert work.bash("echo 'b: c: d' >> ci.yaml") == ["ci.yaml, line 2: mapping values are not allowed here"]
    assert work.call("save")[0].startswith("saved.json, line 1: ")


def test_only_a_new_duplicate_is_reported(project):
    work = project({"ci.yaml": "a: 1\na: 2\nb: 3\n", "a.py": "def f(): pass\n"})
    assert work.bash("sed -i '1i c: 0' ci.yaml") == []
    assert work.bash("echo 'b: 4' >> ci.yaml") == ["ci.yaml, line 5: `b` is already defined on line 4"]
    assert work.bash("echo 'def f(): pass' >> a.py") == ["a.py, line 2: `f` is already defined on line 1"]


def test_a_duplicate_is_reported_once_beside_what_a_linter_finds(project):
    work = project({"pyproject.toml": RUFF, "a.py": "def f(): pass\ndef g(): pass\ng()\n"})
    lines = work.bash(r"printf 'def f(): pass\ndef g(): pass\n' >> a.py")
    assert len(lines) == 2 and "F811" in lines[0] and lines[1] == "a.py, line 5: `g` is already defined on line 2"


def test_many_problems_are_counted_and_not_listed(project):
    lines = project({}).bash("for n in $(seq 20); do echo { > $n.json; done")
    assert len(lines) == 9 and lines[-1] == "and 12 more"


def test_ruff_reports_only_what_is_new_and_changes_nothing(project, root):
    work = project({"pyproject.toml": RUFF, "é d/-a.py": "import os\r\nprint(y)\r\n"})
    lines = work.bash("sed -i '1i print(0, y)' é*/-a.py")
    assert lines == ["é d/-a.py, line 1: F821 Undefined name `y` (ruff)"]
    assert work.bash("mv é*/-a.py ./-b.py") == []
    assert "import os" in (root / "-b.py").read_text()
    assert [change.path for change in work.changes.report()] == ["-b.py", "é d/-a.py"]
    assert not work.told


def test_mypy_reports_what_a_change_breaks_elsewhere_and_no_old_error_after_a_syntax_error(project, root):
    work = project(TYPED | {"c.py": "from a import f\nx: int = f()\n"})
    (line,) = work.bash("sed -i \"s/int/str/; s/1/''/\" a.py; sed -i '1i # Moved' b.py")
    assert line.startswith("c.py, line 2: Incompatible types") and line.endswith("(mypy)")
    assert work.bash("echo '# More' >> a.py") == []
    assert work.bash("echo 'def (' > d.py")[0].startswith("d.py, line 1: ")
    assert work.bash("rm d.py c.py") == []
    assert not (root / ".mypy_cache").exists()


def test_a_slow_linter_is_dropped_and_that_is_said_once(project, monkeypatch):
    work = project(with_linter("sleep 600"))
    monkeypatch.setattr(linting, "SECONDS", 0.05)
    work.bash("cat a.ts")
    work.call("write", path="notes.md", content="Notes")
    assert not work.told
    assert work.bash("echo 'let a = [' > a.ts")[0] == "a.ts, line 1: probably invalid syntax"
    assert "tsc took over" in work.output
    work.bash("echo > a.ts")
    assert "tsc" not in work.output and len(work.told) == 1


def test_a_linter_cannot_write_to_the_project_and_its_failure_is_told_to_the_user(project, root):
    work = project(with_linter("touch litter"))
    assert work.bash("echo 'let a' > a.ts") == []
    assert not (root / "litter").exists()
    assert "tsc failed (touch: " in work.told[0]


@pytest.mark.parametrize(
    ("rules", "is_trusted", "runs"),
    [
        ('[sandbox]\ntier = "none"\n', False, False),
        ('[sandbox]\ntier = "none"\n', True, True),
        ('[[rule]]\ncommand = "ruff"\ndecision = "deny"\nreason = "No."\n', True, False),
    ],
)
def test_a_linter_runs_where_the_project_s_tests_may(project, rules, is_trusted, runs):
    work = project({"pyproject.toml": RUFF}, rules=rules, is_trusted=is_trusted)
    assert bool(work.call("write", path="a.py", content="print(y)\n")) == runs


def test_a_linter_that_a_change_stops_is_kept_and_the_model_is_told_once(project):
    work = project(with_linter("test -e gone && echo No packages && exit 1; ! grep -s '^a.ts' a.ts"))
    work.bash("touch gone; echo 1 > a.ts")
    assert "After this change, tsc failed (No packages)" in work.output
    work.bash("echo 2 > a.ts")
    assert "tsc" not in work.output
    assert work.bash("rm gone; echo 'a.ts(1,1): Bad.' > a.ts") == ["a.ts, line 1: Bad. (tsc)"]
    assert not work.told
