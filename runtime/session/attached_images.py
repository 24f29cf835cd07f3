"""The images that come with a user's message. The message stays text, which names each of them.

`@shot.png` names a file. An image that was pasted or given in another way is held in memory, and the message has a
mark such as `[image:0123456789ab]`. So a message keeps its images when it is queued, taken back or sent again.
"""

import base64
import os
import re
from pathlib import Path

from inhouse.agent.text.quoting import without_code_blocks
from inhouse.agent.tools.image_store import NAME, ImageStore, name_of
from inhouse.agent.workspace.disk import read_file
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.serving.chat import Image
from inhouse.serving.images import FORMATS, MAX_BYTES, prepare_image

MENTION = re.compile(r'(?<!\S)@("[^"\n]+"|\S*[^\s.,:;!?)])')
MARK = re.compile(rf"\[({NAME.pattern})\]")
MOST_IN_A_MESSAGE = 20
MOST_HELD = 100
Prepared = tuple[Image, bytes]

_held: dict[str, Prepared] = {}
"""The images that this process was given last, by name. Only the turn that takes one writes it to disk."""


def is_image_name(name: str) -> bool:
    return Path(name).suffix.lower() in FORMATS


def hold(data: bytes, name: str = "The image") -> str:
    """Check and hold a picture, and return the mark that stands for it in a message. Raise BadImage."""
    return _marked(prepare_image(data, name))


def hold_base64(encoded: str, name: str = "The image") -> str:
    try:
        data = base64.b64decode(encoded)
    except ValueError as error:
        raise UsageProblem(f"{name} is not in base64.", "Attach it again.") from error
    return hold(data, name)


def hold_file(path: str, workspace: Workspace) -> str:
    """Do what `hold` does with a file that the user has chosen, wherever it is, unless a rule closes it."""
    return _marked(_from_file(path, workspace, anywhere=True))


def find(name: str, store: ImageStore) -> Prepared | None:
    """Return an image that is held, or that some turn has stored."""
    return _held.get(name) or store.named(name)


def named_in(text: str) -> list[re.Match[str]]:
    """Return the marks and the mentions of images in a message, in their order.

    What it quotes does not count, unless it is the mark of an image that has just been attached.
    """
    words = without_code_blocks(text)
    mentions = [found for found in MENTION.finditer(words) if is_image_name(found[1].strip('"'))]
    marks = [found for found in MARK.finditer(text) if found[0] in words or found[1] in _held]
    return sorted([*mentions, *marks], key=lambda found: text.find(found[0]))


def gather(text: str, workspace: Workspace, store: ImageStore, *, anywhere: bool) -> tuple[list[Prepared], list[str]]:
    """Return a message's images, and the names in it that are no files. Raise a Problem if one cannot be shown.

    Only with `anywhere` may a file be outside the workspace.
    """
    images = []
    missing = []
    names = {found[1].strip('"'): found.re is MARK for found in named_in(text)}
    if len(names) > MOST_IN_A_MESSAGE:
        raise UsageProblem(f"A message can have only {MOST_IN_A_MESSAGE} images.", "Send the others in the next.")
    for name, is_mark in names.items():
        if is_mark:
            if not (found := find(name, store)):
                raise UsageProblem(f"[{name}] is no longer kept.", "Remove that mark, and attach the image again.")
            images.append(found)
        elif os.path.exists(_place(name, workspace)):
            images.append(_from_file(name, workspace, anywhere=anywhere))
        else:
            missing.append(name)
    return images, missing


def require_open(name: str, workspace: Workspace) -> None:
    """Raise a Problem unless the rules let the model read a file unasked."""
    verdict = workspace.restriction(_place(name, workspace))
    if verdict.decision != "allow":
        raise UsageProblem(f"{name} is off limits. {verdict.why}", "Leave it out, or change that rule.")


def _place(name: str, workspace: Workspace) -> str:
    return str((workspace.home or workspace.root) / os.path.expanduser(name))


def _from_file(name: str, workspace: Workspace, *, anywhere: bool) -> Prepared:
    require_open(name, workspace)
    path = _place(name, workspace)
    try:
        file = Path(os.path.realpath(path)) if anywhere else workspace.resolve(path)
        if not file.is_file():
            raise UsageProblem(f"{name} is not a file.", "Name an image's file.")
        return prepare_image(read_file(file, MAX_BYTES + 1), name)
    except ToolError as error:
        raise UsageProblem(f"{name} is outside the workspace.", "Copy it there, or attach the image itself.") from error
    except OSError as error:
        raise Problem(f"{name} cannot be read: {error.strerror}.", "Check its permissions.") from error


def _marked(prepared: Prepared) -> str:
    name = name_of(prepared[0])
    _held.pop(name, None)
    _held[name] = prepared
    for old in list(_held)[:-MOST_HELD]:
        _held.pop(old, None)
    return f"[{name}]"
