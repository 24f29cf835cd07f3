"""What models send by habit, from their training in Claude Code, Qwen Code, OpenCode, SWE-agent and the like.

Names are compared as `folded` gives them, so `old_string` here stands for `oldString` too.
"""

import contextlib
import json
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

Arguments = dict[str, Any]

TOOL_NAMES = {
    "read": "read_file view view_file open_file cat ls list list_dir list_directory list_files notebook_read",
    "search": "grep grep_search search_file_content search_files search_dir search_file search_code rg",
    "glob": "find_files find_file file_search",
    "edit": "edit_file replace str_replace search_replace replace_in_file",
    "write": "write_file create create_file write_to_file",
    "bash": "shell run_shell_command execute_bash execute_command exec_command run_command run_terminal_cmd terminal",
    "poll": "bash_output",
    "todo": "todo_write update_plan",
    "ask": "ask_user ask_user_question question",
    "remember": "save_memory",
    "task": "agent",
    "str_replace_editor": "str_replace_based_edit_tool file_editor",
}
"""For each tool, its other names."""
ADVICE = {
    "multi_edit": "Call edit once for each change. One reply can have several calls.",
    "apply_patch patch": "Use edit, or git apply in bash.",
    "notebook_edit": "Use edit on the cells as read shows them.",
    "read_many_files": "Call read once for each file. One reply can have several calls.",
    "kill_shell kill_bash": "Use poll with stop.",
    "web_fetch web_search": "There is no network.",
    "submit finish attempt_completion exit_plan_mode": "To finish, reply without a call.",
}
"""What to do instead of calling a tool that has no equal here."""
ARGUMENT_NAMES = {
    "path": "file_path absolute_path file filename file_name target_file notebook_path dir dir_path directory folder",
    "offset": "line start_line start from_line line_start",
    "page": "pages page_number",
    "limit": "head_limit max_results max_lines num_lines n_lines",
    "old": "old_string old_str old_text search find",
    "new": "new_string new_str new_text replace replacement insert_text",
    "replace_all": "all allow_multiple",
    "expected_count": "expected_replacements",
    "after_line": "insert_line",
    "content": "contents file_text text file_content",
    "pattern": "query regex search_term glob glob_pattern",
    "glob": "include include_pattern file_pattern",
    "file_type": "type",
    "ignore_case": "-i case_insensitive",
    "files_only": "-l files_with_matches",
    "command": "cmd",
    "background": "run_in_background is_background",
    "outside": "dangerously_disable_sandbox",
    "job": "bash_id shell_id job_id id",
    "question": "prompt",
    "text": "fact",
    "agent": "subagent_type",
    "name": "skill",
}
"""For each of our parameters, its other names. They hold for any tool that has the first and not the other."""
REMARKS = (
    "description explanation reason reasoning rationale justification purpose intent thought thoughts comment note "
    "title summary instruction security_risk task_progress"
)
"""Arguments that only say why a call is made."""
USUAL_VALUES: Mapping[str, tuple[object, ...]] = {
    "encoding": ("utf-8", "utf8"),
    "overwrite create_dirs create_directories create_parents make_dirs parents": (True,),
    "-n line_numbers show_line_numbers requires_approval modified_by_user": (True, False),
    "is_regex is_regexp use_regex respect_git_ignore block wait": (True,),
    "append dry_run multiline is_input restart background": (False,),
    "mode": ("w", "overwrite"),
    "shell": ("bash", "/bin/bash", "sh", True),
}
"""Arguments that ask for what the tools do anyway, if they have one of these values."""


def folded(name: str) -> str:
    """Return a name in lower case, without the marks between its words."""
    return re.sub(r"[_\W]", "", name).lower()


def is_among(name: str, names: str) -> bool:
    """Say whether `name` is one of the space-separated `names`, however it is spelt."""
    return folded(name) in map(folded, names.split())


def parsed(value: object) -> Any:
    """Return the number, truth value, list or object that a text spells. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    if value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value)
    return value


def as_seconds(timeout: float) -> float:
    """Return a timeout in seconds. 1200 and 3600 are seconds already, while 1500 and 120000 are milliseconds."""
    is_milliseconds = timeout >= 10_000 or (timeout >= 1000 and timeout % 500 == 0)
    return timeout / 1000 if is_milliseconds else timeout


def _lines(value: Any, given: Arguments) -> Arguments:
    first, last = map(int, re.findall(r"(?<!\d)-?\d+", str(value)))
    return {"offset": first, **_last_line(last, {"offset": first})}


def _last_line(value: Any, given: Arguments) -> Arguments:
    if int(value) < 0:
        return {}
    limit = int(value) - max(1, int(given.get("offset", 1))) + 1
    if limit < 1:
        raise ValueError(value)
    return {"limit": limit}


def _in_folder(value: Any, given: Arguments) -> Arguments:
    if value in (".", "./"):
        return {}
    return {"command": f"cd {shlex.quote(value)} || exit; {given['command']}"}


def _context(value: Any, given: Arguments) -> Arguments:
    return {"context": max(int(value), int(given.get("context", 0)))}


def _output_mode(value: Any, given: Arguments) -> Arguments:
    modes = {"content": {}, "files_with_matches": {"files_only": True}, "count": {"counts_only": True}}
    return modes[value]


def _as_literal(value: Any, given: Arguments) -> Arguments:
    return {"pattern": re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", given["pattern"])} if value else {}


def _todo_list(value: Any, given: Arguments) -> Arguments:
    if isinstance(value, str):
        return {"items": value}
    lines = []
    for item in value:
        if isinstance(item, str):
            lines.append(item if item.startswith("[") else f"[ ] {item}")
            continue
        box = "[x]" if item.get("status") in ("completed", "done", "cancelled") else "[ ]"
        lines.append(f"{box} {item.get('content') or item.get('step') or item['text']}")
    return {"items": "\n".join(lines)}


def _questions(value: Any, given: Arguments) -> Arguments:
    lines = []
    for asked in value:
        lines.append(asked["question"])
        lines += [f"- {option['label']}" for option in asked.get("options", ())]
    return {"question": "\n".join(lines)}


def _command_line(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return value[0] if len(value) == 1 else shlex.join(value)


def _comma_separated(value: Any) -> Any:
    names = parsed(value)
    return ",".join(names) if isinstance(names, list) else value


def _file_text(value: Any) -> Any:
    """Return the text of a JSON file that came as an object, as it does from a server that parses every value."""
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n" if isinstance(value, dict) else value


CONVERSIONS: Mapping[str, Mapping[str, Callable[[Any, Arguments], Arguments]]] = {
    "read": {"range view_range line_range": _lines, "end_line end to_line line_end": _last_line},
    "search": {
        "-A -B -C context_lines before_context after_context": _context,
        "output_mode": _output_mode,
        "case_sensitive": lambda value, _: {"ignore_case": not value},
        "literal fixed_strings -F": _as_literal,
    },
    "bash": {
        "cwd workdir working_directory directory dir_path": _in_folder,
        "timeout_ms": lambda value, _: {"timeout": value / 1000},
        "timeout_s timeout_sec timeout_seconds": lambda value, _: {"timeout": value},
    },
    "poll": {"timeout": lambda value, _: {"seconds": round(as_seconds(value))}},
    "todo": {"todos plan": _todo_list},
    "ask": {"questions": _questions},
}
"""For each built-in tool, the arguments that take more than a new name.

A function gets the value and our arguments so far, and returns those to set. It may raise on a value of the wrong form.
"""
ADJUSTMENTS: Mapping[tuple[str, str], Callable[[Any], Any]] = {
    ("bash", "command"): _command_line,
    ("bash", "timeout"): lambda value: as_seconds(float(value)),
    ("search", "glob"): _comma_separated,
    ("remember", "files"): _comma_separated,
    ("todo", "items"): lambda value: _todo_list(parsed(value), {})["items"],
    ("write", "content"): _file_text,
}
"""For some parameters of the built-in tools, what turns another form of the value into ours."""
