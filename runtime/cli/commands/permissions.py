"""inhouse permissions, and inhouse trust"""

import json
from pathlib import Path

from inhouse.agent.extensions.hooks import files
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.judge import SUBJECTS, Judgement, deciding, judge
from inhouse.agent.rules.claude import ClaudeRule
from inhouse.agent.rules.files import PROJECT_FOLDER, files_in, read
from inhouse.agent.rules.policy import Level, Source, Verdict
from inhouse.agent.rules.rule import Rule
from inhouse.agent.tools import builtin
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config import sandbox, trust
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.rules import project_to_trust, workspace_here
from inhouse.runtime.display.terminal import Terminal
from inhouse.serving.chat import Call

FORMAT = 1
STYLES = {"allow": "green", "ask": "yellow", "deny": "red"}


def explain(subject: str, tool: str, *, outside: bool, as_json: bool) -> None:
    if outside and tool != "bash":
        raise UsageProblem("Only a command can run outside the sandbox.", "Leave out --outside or --tool.")
    effects = builtin.TOOLS[tool].effects if tool in builtin.TOOLS else Effects()
    if not subject.strip() and (effects.is_shell or effects.opens_path):
        raise UsageProblem("There is nothing to judge.", 'Give a command or a path: inhouse permissions explain "ls"')
    terminal = Terminal()
    workspace = _workspace(terminal)
    arguments: dict[str, object] = {SUBJECTS.get(tool, "path"): subject}
    if tool == "bash":
        arguments = {"command": subject, "outside": outside}
    try:
        parts = judge(workspace, Call(tool, arguments if subject else {}), effects)
    except ToolError as error:
        parts = [Judgement(f"{tool} {subject}", Verdict("deny", note=f"{error} No rule can change that."))]
    whole = deciding(parts)
    if as_json:
        print(json.dumps({"format": FORMAT, **_as_data(whole), "parts": list(map(_as_data, parts))}, indent=2))
        return
    for part in parts:
        terminal.result(f"{part.verdict.decision:<7}{part.what}", STYLES[part.verdict.decision])
        terminal.result(f"{'':<7}{part.verdict.why}")
    if len(parts) > 1:
        terminal.result(f"Together: {whole.verdict.decision}", "bold")
    if tool == "bash" and not outside and whole.verdict.decision != "deny":
        terminal.note(
            "That is as a command in the sandbox, which still keeps it from the host and denied files.", "dim"
        )
        terminal.note("For a command on the host, add --outside. For a path, add --tool read or --tool write.", "dim")


def _workspace(terminal: Terminal) -> Workspace:
    """Return the workspace with the rules that a run would have, and say what a run would say about them."""
    workspace = sandbox.sandbox_for(workspace_here(locate()), locate(), terminal.note).workspace
    for warning in workspace.policy.warnings:
        terminal.note(warning)
    return workspace


def _as_data(found: Judgement) -> dict[str, object]:
    verdict = found.verdict
    rule = None
    if source := verdict.source:
        rule = {"level": source.level.name.lower(), "file": source.name, "number": verdict.number}
    return {"decision": verdict.decision, "what": found.what, "why": verdict.why, "rule": rule}


def list_rules() -> None:
    terminal = Terminal()
    policy = _workspace(terminal).policy
    for source in (*policy.sources, *policy.inner_sources):
        if source.only_tightens and not source.permissions.rule:
            continue
        standing = "a project further in, only tightens" if source in policy.inner_sources else _standing(source)
        terminal.result(f"{source.name} ({standing})", "bold")
        for number, rule in enumerate(source.permissions.rule, 1):
            terminal.result(f"{number:>3} {rule.decision:<6}{_described(rule)}")
    terminal.result(f"Sandbox: {_as_toml(policy.sandbox.model_dump())}")


def _standing(source: Source) -> str:
    level = source.level.name.lower()
    if source.only_tightens:
        return f"{level}, only tightens"
    if source.level != Level.PROJECT:
        return level
    return f"{level}, trusted" if source.trusted else f"{level}, not trusted"


def _described(rule: Rule) -> str:
    if isinstance(rule, ClaudeRule):
        return rule.written
    return _as_toml(rule.model_dump(include={"tool", "path", "command", "outside"}, exclude_defaults=True))


def _as_toml(table: dict[str, object]) -> str:
    return ", ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items())


def set_trust(*, revoke: bool) -> None:
    paths = locate()
    terminal = Terminal()
    project = project_to_trust(Path.cwd().resolve())
    if revoke:
        trust.revoke(paths, project)
        terminal.result(f"{project} is not trusted.")
        return
    for file in files_in(project / PROJECT_FOLDER):
        read(file)
    for file in (project / PROJECT_FOLDER / files.OWN, *files.shared_in(project)):
        files.read(file, project, terminal.note)
    trust.trust(paths, project)
    covered = [*trust.settings_files(project), *trust.shared_hooks(project)]
    terminal.result(f"Trusting {project}, until one of its settings changes{':' if covered else '.'}")
    for file in covered:
        terminal.result(f"  {file.relative_to(project)}")
