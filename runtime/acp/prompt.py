"""What an editor sends for a turn, as the text of a task. A mark stands for each image."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from acp import RequestError
from acp import schema as acp

from inhouse.agent.text.quoting import fenced
from inhouse.agent.workspace.files import Workspace
from inhouse.runtime.session import attached_images

SELECTION = re.compile(r"#L([0-9]+)(?:[:-]L?([0-9]+))?$")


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
                if attached_images.is_image_name(path := _path(block.uri, workspace.root)):
                    words.append(f"{attached_images.hold_file(path, workspace)} ")
            case acp.ImageContentBlock():
                words.append(_image(block.data, block.uri or "", workspace))
            case acp.EmbeddedResourceContentBlock(resource=acp.BlobResourceContents() as blob) if _is_image(blob):
                words.append(_image(blob.blob, blob.uri, workspace))
            case acp.EmbeddedResourceContentBlock(resource=acp.TextResourceContents() as resource):
                name = _name(resource.uri, workspace.root)
                words.append(f" {name} ")
                path = _path(resource.uri, workspace.root)
                if not path or workspace.restriction(path).decision != "deny":
                    attached.append(f"{name}:\n{fenced(workspace.masks.masked(resource.text))}")
            case _:
                raise RequestError(
                    -32602, "inhouse takes only text, text files and images. Leave out the other attachments."
                )
    return "\n\n".join([_joined(words), *attached]).strip()


def _is_image(blob: acp.BlobResourceContents) -> bool:
    return (blob.mime_type or "").startswith("image/")


def _image(encoded: str, uri: str, workspace: Workspace) -> str:
    if path := _path(uri, workspace.root):
        attached_images.require_open(path, workspace)
    return f" {attached_images.hold_base64(encoded)} "


def _joined(pieces: Sequence[str]) -> str:
    text = ""
    for piece in pieces:
        text += piece.removeprefix(" ") if text.endswith(" ") else piece
    return text.strip()


def _path(uri: str, root: Path) -> str:
    """Return the path of the file that `uri` names, or "" if it names none. Zed also has a scheme of its own."""
    parts = urlsplit(uri)
    written = {"file": unquote(parts.path), "zed": dict(parse_qsl(parts.query)).get("path")}.get(parts.scheme)
    if not written:
        return ""
    path = Path(written).resolve()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _name(uri: str, root: Path) -> str:
    path = _path(uri, root)
    if not path:
        return uri
    selection = SELECTION.search(uri)
    if not selection:
        return path
    first, last = selection.groups()
    return f"{path} (line {first})" if last in (None, first) else f"{path} (lines {first}-{last})"
