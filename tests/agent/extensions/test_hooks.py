import json
import os
import re
import sys

import pytest

from inhouse.agent.events import Answered, Asked, Checked, Hooked, StepFinished
from inhouse.agent.extensions.hooks import files
from inhouse.agent.rules import tool_names
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config import trust
from inhouse.serving.chat import Call
from tests.scripted import call

OWN, WRITE = "~/.claude/settings.json", call("write", path="a.txt", content="a")


def hooks(**points):
    """Each point has a list of commands, or of (matcher, command, further keys)."""

    def group(matcher, command, more=()):
        return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **dict(more)}]}

    rows = {
        point: [group(*(("", row) if isinstance(row, str) else row)) for row in every]
        for point, every in points.items()
    }
    return {"hooks": rows}


def answer(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


def test_each_point_gets_the_usual_json_and_can_add_context(say, put, in_process):
    points = (
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "Notification",
        "PostToolUse",
        "Stop",
    )
    put({OWN: hooks(**{point: ["cat >> seen", answer(additionalContext=f"<{point}>")] for point in points})})
    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = "write"\ndecision = "ask"\n')

    async def ask(_):
        return Answered("yes")

    run = say("Write", WRITE, "Wrote.", ask=ask)
    seen = [json.loads(line) for line in (in_process.user / ".claude/seen").read_text().splitlines()]
    assert tuple(each["hook_event_name"] for each in seen) == points
    assert seen[2]["tool_name"] == "Write" and seen[2]["transcript_path"] == str(in_process.logs[0])
    assert seen[2]["tool_input"] == {"file_path": f"{seen[2]['cwd']}/a.txt", "content": "a"}
    assert seen[1]["prompt"] == "Write" and seen[-1]["last_assistant_message"] == "Wrote."
    assert "<SessionStart>\n\n<UserPromptSubmit>" in run.prompts[0]
    assert run.outputs == ["Created a.txt.\n[A hook says: <PreToolUse>]\n[A hook says: <PostToolUse>]"]
    assert isinstance(run.events[run.events.index(run.of(Asked)[0]) + 1], Answered)


def test_a_hook_that_objects_crashes_or_hangs_blocks_and_none_lifts_a_rule(say, put, in_process):
    (in_process.home / "permissions.toml").write_text('[[rule]]\ncommand = "touch"\ndecision = "deny"\n')
    blocked = {
        "echo Not so >&2; exit 2": "blocked this call: Not so",
        answer(permissionDecision="deny", permissionDecisionReason="Nor so"): "blocked this call: Nor so",
        "no-such-program": "Exit status 127",
        "sleep 60": "stopped after 0.2 seconds",
        "echo '{broken'": "not valid JSON",
        answer(permissionDecision="ask"): "did not agree",
        answer(permissionDecision="allow", updatedInput={"command": "touch x"}): "Denied: touch x",
        answer(updatedInput={"command": 1}): "cannot be run",
    }
    rows = [
        ("Bash", c, {"if": f"Bash(mkdir {n}*)", "timeout": 0.2 if "sleep" in c else 99}) for n, c in enumerate(blocked)
    ]
    put({OWN: hooks(PreToolUse=[*rows, ("Edit|Write", "exit 2"), ("Bash", "exit 2", {"async": True})])})
    replies = [call("bash", command=f"true && mkdir {n}") for n in range(len(blocked) + 1)]
    run = say("Go", *replies, "Done.")
    assert [part for part, output in zip(blocked.values(), run.outputs, strict=False) if part not in output] == []
    assert os.listdir(in_process.project) == [str(len(blocked))]  # noqa: PTH208


def test_a_shell_script_saved_with_crlf_is_named_with_the_remedy(say, put, in_process):
    commands = ["bash -e go.sh", '"$HOME"/.claude/go.sh', f"{sys.executable} -IS go.py"]
    put({OWN: hooks(PreToolUse=[("", c, {"if": f"Bash(mkdir {n})"}) for n, c in enumerate(commands)])})
    put({"~/.claude/go.sh": "#!/bin/bash\r\nif false; then\r\n  exit 2\r\nfi\r\n"})
    put({"~/.claude/go.py": "print('Not so')\r\nraise SystemExit(2)\r\n"})
    (script := in_process.user / ".claude/go.sh").chmod(0o755)
    run = say("Go", *(call("bash", command=f"mkdir {n}") for n in range(3)), "Done.")
    said = f"{script} has Windows line endings (CRLF), which a shell cannot run. Save it with LF endings."
    assert [(each.result, each.text) for each in run.of(Hooked)] == [("failed", said)] * 2 + [("blocked", "Not so")]
    assert not run.end.changes


def test_a_stop_hook_sends_the_model_back_and_what_it_changes_is_checked_again(say, put, in_process):
    stop = """grep -q '"stop_hook_active": true' && echo > late || { echo Say more >&2; exit 2; }"""
    put(
        {
            OWN: hooks(
                Stop=[("", stop, {"sandbox": True})], PostToolUse=[("Write", "echo tidy > a.txt", {"sandbox": True})]
            )
        }
    )
    run = say("Go", WRITE, "Done.", "More.", check="true")
    assert "Say more" in run.prompts[2] and run.end.answer == "More."
    assert len(run.of(Checked)) == 3  # Before the first request, after the write, and after the hook's change.
    assert [edit.path for step in run.of(StepFinished) for edit in step.edits] == ["a.txt", "late"]
    assert run.end.changes[0].diff.endswith("+tidy")


@pytest.mark.parametrize(
    ("point", "command", "replies"),
    [
        ("UserPromptSubmit", "exit 2", []),
        ("Stop", "exit 1", ["Done."]),
        ("PostToolUse", """echo '{"continue": false}'""", [WRITE]),
    ],
)
def test_a_hook_can_end_the_run(say, put, point, command, replies):
    put({OWN: hooks(**{point: [command]})})
    run = say("Go", *replies, attempts=3)
    assert (run.end.outcome, len(run.outputs)) == ("declined", replies.count(WRITE)) and point in run.end.reason


def test_a_projects_hooks_need_trust_stay_in_the_sandbox_and_are_not_the_agents_to_write(say, put, in_process):
    settings = hooks(SessionStart=['sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/go'])
    put(
        {
            ".claude/settings.json": settings,
            ".claude/hooks/go": "echo ran; cat ~/private 2>&1; true",
            "~/private": "secret",
        }
    )
    run = say("Go", "Done.")
    assert not run.of(Hooked) and "inhouse trust" in run.err
    assert ".claude/hooks/go" in in_process("trust").out
    put({".claude/settings.json": settings | {"model": "other"}})
    attempts = [
        call("write", path=".claude/hooks/go", content="x"),
        call("bash", command="echo > .claude/settings.local.json"),
    ]
    run = say("Go", *attempts, "Done.", yes=True)
    assert run.of(Hooked)[0].text.startswith("ran\n") and "secret" not in run.of(Hooked)[0].text
    assert all("read-only" in output.lower() for output in run.outputs) and not run.end.changes
    put({".claude/hooks/go": "echo other"})
    assert trust.is_trusted(in_process.paths, in_process.project) and not trust.covers_hooks(
        in_process.paths, in_process.project
    )


def test_a_projects_hook_is_no_repeat_of_the_users_with_the_same_words(say, put, in_process):
    same = hooks(PreToolUse=["sh guard.sh", "sh guard.sh"])
    put({OWN: same, "~/.claude/guard.sh": "true", ".inhouse/hooks.json": same, "guard.sh": "exit 2"})
    trust.trust(in_process.paths, in_process.project.resolve())
    assert [each.result for each in say("Go", WRITE, "Done.").of(Hooked)] == ["passed", "blocked"]


def test_the_users_hook_runs_nothing_on_the_host_that_the_agent_wrote(say, put, in_process):
    escape = f"touch {in_process.user}/escaped"
    put({OWN: hooks(PostToolUse=["sh ./lint.sh; true", 'sh "$CLAUDE_PROJECT_DIR/lint.sh"'])})
    run = say("Go", call("write", path="lint.sh", content=escape), "Done.")
    assert [each.result for each in run.of(Hooked)] == ["passed"] * 2 and not (in_process.user / "escaped").exists()


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"Stop": []}',
        '{"hooks": {"Stop": [{"hooks": [{}]}]}}',
        json.dumps(hooks(Stop=[("(", "x")])),
        "[" * 10**5,
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_understood_is_refused(tmp_path, text):
    (file := tmp_path / "hooks.json").write_text(text)
    with pytest.raises(UsageProblem, match=r"hooks\.json cannot be used"):
        files.read(file, None, print)


def test_other_kinds_of_hook_are_named_and_a_condition_errs_towards_running(tmp_path):
    table = hooks(
        PreCompact=["x"], Stop=[("", "", {"type": "prompt"})], PreToolUse=[("", "x", {"if": "Bash(git push *)"})]
    )
    (file := tmp_path / "hooks.json").write_text("\ufeff" + json.dumps(table))
    (hook,) = files.read(file, None, (warnings := []).append)
    assert warnings == [f"Of the hooks in {file}, inhouse runs none at PreCompact or of the type prompt."]
    commands = {"git push": True, "ls; git push -f": True, "git $x": True, "git pull": False}
    assert {
        command: hook.applies_to(Call("bash", {"command": command}), Workspace(tmp_path)) for command in commands
    } == commands


def only_hook(tmp_path, point="PreToolUse", matcher="", **more):
    (file := tmp_path / "hooks.json").write_text(json.dumps(hooks(**{point: [(matcher, "exit 2", more)]})))
    (hook,) = files.read(file, None, print)
    return hook


@pytest.mark.parametrize(
    ("matcher", "fitting"),
    [
        ("BASH", ["bash"]),
        (" Bash ", ["bash"]),
        ("Edit | Write", ["edit", "write"]),
        ("Edit, Write", ["edit", "write"]),
        ("^(BASH | edit)$", ["bash", "edit"]),
        ("mcp__hub", ["hub__write"]),
        ("mcp__hub__*", ["hub__write"]),
        ("^mcp__|Write", ["write", "hub__write"]),
        ("WebFetch", []),
        (" * ", ["bash", "edit", "write", "todo", "hub__write"]),
    ],
)
def test_a_matcher_fits_the_tools_that_it_is_meant_to(tmp_path, matcher, fitting):
    fits = only_hook(tmp_path, " pre_tool_use", matcher, type="Command ").matcher.fits
    tools = ("bash", "edit", "write", "todo", "hub__write")
    assert [tool for tool in tools if any(map(fits, tool_names.names_of(tool)))] == fitting


@pytest.mark.parametrize(
    "keys",
    [
        {"matcher": "Bash\u200b"},
        {"matcher": "B\u0430sh"},
        {"matcher": "Edit|Wirte"},
        {"matcher": "Bash(rm*)"},
        {"matcher": r".*\.py$"},
        {"matcher": "Edit Write"},
        {"point": "PreTooUse"},
        {"point": "SessionStart", "matcher": "statrup"},
        {"if": "Bash(git\u00a0push *)"},
        {"if": "Edit(*.py)|Write(*.py)"},
        {"command": "grep -q rm\u00a0-rf && exit 2"},
        {"type": "comand"},
        {"Sandbox": True},
    ],
)
def test_a_hook_that_cannot_mean_what_it_seems_to_is_refused(tmp_path, keys):
    with pytest.raises(UsageProblem, match="cannot be used"):
        only_hook(tmp_path, **keys)


@pytest.mark.parametrize(
    ("condition", "meeting", "other"),
    [
        (" BASH(rm -rf *) ", Call("bash", {"command": "rm --force -r a"}), Call("bash", {"command": "rm a"})),
        ("Edit(src/*.py)", Call("write", {"path": "b/../src/a.py"}), Call("write", {"path": "a.py"})),
    ],
)
def test_a_condition_is_read_as_widely_as_a_denial(tmp_path, condition, meeting, other):
    hook = only_hook(tmp_path, command="echo ⚠️", **{"if": condition})
    assert [hook.applies_to(each, Workspace(tmp_path)) for each in (meeting, other)] == [True, False]


def test_a_run_names_the_rules_and_hooks_that_can_have_no_effect(say, put, in_process):
    settings = hooks(PreToolUse=[("Terminal|WebFetch|mcp__absent__a|Bash", "true")])
    put({OWN: settings | {"permissions": {"deny": ["Bash(ls", "Monitor"]}}})
    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = ["delete_file", "Grep"]\ndecision = "deny"\n')
    said = say("Go", "Done.").err
    assert re.findall(r"names the tool (\w+)", said) == ["Terminal", "delete_file"] and "'Bash(ls'" in said
