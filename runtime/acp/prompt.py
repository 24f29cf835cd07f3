"""What an editor sends for a turn, as the text of a task."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import RequestError
from acp import schema as acp

from inhouse.agent.text.quoting import fenced
from inhouse.agent.workspace.files import Workspace


def task_of(blocks: Sequence[object], workspace: Workspace) -> str:
    """Return the task's text. An attached file is held to the rules and masks, as it would be if the model read it."""
    words = []
    attached = []
    for block in blocks:
        match block:
            case acp.TextContentBlock():
                words.append(block.text)
            case acp.ResourceContentBlock():
                words.append(f" {_name(block.uri, workspace.root)} ")
            case acp.EmbeddedResourceContentBlock(resource=acp.TextResourceContents() as resource):
                name = _name(resource.uri, workspace.root)
                words.append(f" {name} ")
                if name == resource.uri or workspace.restriction(name).decision != "deny":
                    attached.append(f"{name}:\n{fenced(workspace.masks.masked(resource.text))}")
            case _:
                raise RequestError(-32602, "inhouse takes only text and text files. Leave out the other attachments.")
    return "\n\n".join([_joined(words), *attached]).strip()


def _joined(pieces: Sequence[str]) -> str:
    text = ""
    for piece in pieces:
        text += piece.removeprefix(" ") if text.endswith(" ") else piece
    return text.strip()


def _name(uri: str, root: Path) -> str:
    if not uri.startswith("file:"):
        return uri
    path = Path(unquote(urlsplit(uri).path)).resolve()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
