"""Calls and their changes, as an editor shows them."""

import contextlib
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acp import schema as acp

from inhouse.agent.events import Edit
from inhouse.agent.text.quoting import fenced
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.undo.patch import is_comparable
from inhouse.hardware.errors import Problem
from inhouse.runtime.display.run_view import SHOWN_CHANGES, call_text, one_line
from inhouse.serving.chat import Call

KINDS = {
    "read": "read",
    "edit": "edit",
    "write": "edit",
    "search": "search",
    "glob": "search",
    "find": "search",
    "bash": "execute",
}


def described(call: Call, root: Path) -> dict[str, Any]:
    """Return the fields that announce a call."""
    path = call.arguments.get("path")
    kind = KINDS.get(call.name, "other")
    titles = {
        "read": f"Read {path}",
        "edit": f"{call.name.capitalize()} {path}",
        "execute": call.arguments.get("command"),
    }
    return {
        "tool_call_id": call.id,
        "title": one_line(str(titles.get(kind) or call_text(call))),
        "kind": kind,
        "raw_input": dict(call.arguments),
        "locations": [acp.ToolCallLocation(path=str(root / path))] if isinstance(path, str) else [],
    }


def plain(text: str) -> acp.ContentToolCallContent:
    """Return the text as a code block. Editors render Markdown, and would fetch an image in it."""
    return acp.ContentToolCallContent(content=acp.TextContentBlock(text=fenced(text)))


def diffs(edits: Sequence[Edit], store: Store, workspace: Workspace) -> list[acp.FileEditToolCallContent]:
    """Return the edits as diffs from the checkpoints, so that a command's changes are shown as an edit's are."""
    found = []
    with contextlib.suppress(Problem, OSError):  # They have been pruned.
        for edit in edits[:SHOWN_CHANGES]:
            sides = [side for side in (edit.before, edit.after) if side]
            if not (all(side.blob and stat.S_ISREG(side.mode) for side in sides) and workspace.may_read(edit.path)):
                continue
            contents = list(store.contents(side.blob for side in sides))
            if all(map(is_comparable, contents)):
                texts = [workspace.masks.masked(data.decode("utf-8-sig", errors="replace")) for data in contents]
                old = texts[0] if edit.before else None
                new = texts[-1] if edit.after else ""
                found.append(
                    acp.FileEditToolCallContent(path=str(workspace.root / edit.path), old_text=old, new_text=new)
                )
    return found
