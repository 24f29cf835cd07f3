from inhouse.agent.events import Answered, StepFinished, ToolFinished
from inhouse.agent.tools.definition import external_tool
from inhouse.models.profile import CAPABLE
from inhouse.runtime.session import history, undoing
from inhouse.serving.chat import Tool
from tests.agent.extensions.test_hooks import OWN, hooks
from tests.scripted import call

TRY = """
for attempt in ATTEMPTS:
    try:
        print(eval(attempt))
    except Exception as error:
        print(type(error).__name__, error)
"""


def test_only_the_output_returns_and_the_changes_are_one_step(say, put):
    async def shout(_, called):
        return called.arguments["text"].upper()

    tool = external_tool(
        Tool("my-kit__shout", "Loud. " * 300, {"type": "object", "properties": {"text": {"type": "string"}}}), shout
    )
    put({"big": "é line\n" * 9999, "json.py": "raise SystemExit"})
    code = "n = read('big').count('é')\nwrite('n', content=str(n))\nprint(n, my_kit__shout('é'))\nbash('exit 3')"
    run = say("Count", call("script", code=code), "Done.", tools=[tool])
    assert (
        run.outputs[0].startswith("Exit status 1.\n9999 É\n")
        and "line 4" in run.outputs[0]
        and "status 3" in run.outputs[0]
    )
    assert [result.call.name for result in run.inner(ToolFinished)] == ["read", "write", "my-kit__shout", "bash"]
    assert "é line" not in run.prompts[1] and len(run.inner(ToolFinished)[0].output) < CAPABLE.result_characters + 1000
    assert [[edit.path for edit in step.edits] for step in run.of(StepFinished)] == [["n"]]


def test_what_is_denied_is_denied_in_a_script_too(say, put, in_process):
    rules = [("command", "rm", "deny"), ("path", "locked", "deny"), ("command", "touch", "ask")]
    (in_process.home / "permissions.toml").write_text(
        "".join(f'[[rule]]\n{k} = "{v}"\ndecision = "{d}"\n' for k, v, d in rules)
    )
    put({"keep": "", ".env": "KEY=hunter2", OWN: hooks(PreToolUse=[("Edit", "exit 2")])})
    attempts = {
        "bash('rm keep')": "ToolError Denied",
        "write('locked', 'x')": "ToolError Denied",
        "read('.env')": "ToolError Denied",
        "edit('keep', '', 'x')": "ToolError A hook blocked",
        "bash('touch new')": "ToolError The user refused",
        "bash('true', outside=True)": "ToolError The user refused",
        "open('.env').read().split()": "['#', 'The', 'sandbox', 'hides'",
        "open('locked', 'w')": "PermissionError",
        "__import__('os').system('rm keep')": "PermissionError",
        "__import__('os').remove('keep')": "PermissionError",
    }

    async def refuse(_):
        return Answered("no")

    run = say("Go", call("script", code=f"ATTEMPTS = {list(attempts)}{TRY}"), "Done.", ask=refuse)
    lines = zip(run.outputs[0].splitlines(), attempts.values(), strict=True)
    assert [line for line, start in lines if not line.startswith(start)] == [] and not run.end.changes
    assert "hunter2" not in run.outputs[0]
    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = "bash"\ndecision = "deny"\n')
    assert say("Go", call("script", code="print(1)"), "Done.").outputs[0].startswith("Denied")


def test_a_script_keeps_to_the_limits_on_time_and_calls(say):
    scripts = [call("script", code=code) for code in ("import time; time.sleep(600)", "(")]
    run = say("Go", scripts[0], "Done.", command_timeout=0.5)
    assert run.outputs[0].startswith("Stopped after 0.5 seconds")
    run = say("Go", scripts[1], call("script", code="while True: read('.')"), max_calls=6)
    assert "SyntaxError" in run.outputs[0] and run.end.outcome == "limit" and len(run.inner(ToolFinished)) == 4


def test_wrong_arguments_to_bash_are_only_the_scripts_error(say):
    code = f"ATTEMPTS = {['bash()', 'bash([1, 2])']}{TRY}"
    run = say("Go", call("script", code=code), "Done.")
    assert run.end.outcome == "done" and run.outputs[0].count("ToolError bash:") == 2


def test_undo_names_what_a_script_ran_outside_the_sandbox(say, in_process):
    async def agree(_):
        return Answered("yes")

    say("Go", call("script", code="bash('true', outside=True)"), "Done.", ask=agree)
    undone = undoing.undo(in_process.paths, next(history.records(in_process.paths)), print)
    assert undone.remarks == ("Run outside the sandbox, and not undone: true",)
