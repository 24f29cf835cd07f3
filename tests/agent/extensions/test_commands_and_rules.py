"""A team's .claude/commands and .claude/rules."""

import pytest

from inhouse.agent.events import Instructed
from inhouse.agent.extensions.rule_files import RuleFile, _globs
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.session.extensions import ExtensionLoader
from tests.scripted import call


@pytest.mark.parametrize(
    ("text", "arguments", "task"),
    [
        ("Fix $ARGUMENTS.", "a  'b c'", "Fix a  'b c'."),
        ("Fix $1 by $2, for $5.", "a 'b c'", "Fix a by b c, for $5."),
        ("Fix $0 by $1.", "$1 b", "Fix $1 by b."),
        ("---\r\narguments: [bug, bug-kind]\r\n---\r\nFix $bug, a $bug-kind.", "a b", "Fix a, a b."),
        ("\ufeffFix it.", "now", "now\n\nFix it."),
        ("Status: !`touch made`", "", "Status: (run `touch made` to see this)"),
    ],
)
def test_a_command_takes_arguments(say, put, in_process, text, arguments, task):
    put({".claude/commands/web/fix.md": text, ".claude/commands/web/other.md": "Other."})
    assert f"Task: {task}" in say(f"/web:fix {arguments}", "Done.").prompts[0]
    assert not (in_process.project / "made").exists()


def test_commands_are_listed_and_a_skill_beats_its_namesake(put, in_process):
    put(
        {
            ".claude/commands/ship.md": "The command.",
            ".claude/skills/ship/SKILL.md": "---\ndescription: The skill.\n---\nShip.",
            ".claude/commands/README.md": "No command.",
            ".claude/commands/lint.md": "---\nname: x\ndescription: Lints: all\nargument-hint: [path]\n---\nLint.",
            "~/.claude/commands/mine.md": "# My own\nDo it.",
            "~/private/key.md": "Private.",
        }
    )
    (in_process.project / ".claude/commands/out").symlink_to(in_process.user / "private")
    warnings = []
    commands = ExtensionLoader(in_process.project, in_process.paths, Settings(), warnings.append).commands()
    found = [(each.name, each.about, each.hint) for each in commands]
    assert found[1:] == [("ship", "The skill.", ""), ("lint", "Lints: all", "[path]"), ("mine", "My own", "")]
    assert len(warnings) == 1 and "commands/out is left out: it leads out" in warnings[0]


def test_a_rule_comes_at_the_start_or_once_with_its_paths(say, put, in_process):
    put(
        {
            ".claude/rules/deep/always.md": "Always this.",
            "~/.claude/rules/mine.md": "Mine too.",
            ".claude/rules/api.md": "---\npaths:\n  - api/**/*.{ts,tsx}\n---\nValidate input.",
            ".claude/rules/docs.md": "---\npaths: docs/**\n---\nSpell well.",
            ".claude/rules/wrong.md": "---\npaths: [\n---\nWrong.",
            "api/.claude/rules/inner.md": "Inner.",
            "api/v1/a.ts": "a",
            "b.ts": "b",
            "~/private.md": "Private.",
        }
    )
    (in_process.project / ".claude/rules/out.md").symlink_to(in_process.user / "private.md")
    run = say("Go", call("read", path="b.ts"), *[call("read", path="api/v1/a.ts", limit=n) for n in (1, 2)], "Done.")
    assert [event.files for event in run.of(Instructed)] == [
        ("~/.claude/rules/mine.md", ".claude/rules/deep/always.md"),
        (".claude/rules/api.md", "api/.claude/rules/inner.md"),
    ]
    assert "Validate" not in run.prompts[1] and "rules/api.md:\nValidate input." in run.prompts[2]
    assert "wrong.md is left out" in run.err and "out.md is left out" in run.err
    assert "Validate input." in say("Explain api/v1/a.ts", "Done.").prompts[0]
    assert "Always this." not in say("Go", "Done.", extensions="none").prompts[0]


@pytest.mark.parametrize(
    ("paths", "covered"),
    [
        ("*.ts", ["a.ts", "src/b.ts", "src/gen/c.ts"]),
        ("\n  - **/*.py\n  - /a.ts", ["a.ts", "src/d.py"]),
        ('"src/*.{py,ts}, a.ts"', ["a.ts", "src/b.ts", "src/d.py"]),
        ('[src/, "!src/gen"]', ["src/b.ts", "src/d.py"]),
    ],
)
def test_paths_match_as_in_gitignore(tmp_path, paths, covered):
    rule = RuleFile(tmp_path, None, tmp_path, _globs(f"---\npaths: {paths}\n---\n"))
    names = ["a.ts", "src/b.ts", "src/gen/c.ts", "src/d.py"]
    assert [name for name in names if rule.covers([tmp_path / name])] == covered
