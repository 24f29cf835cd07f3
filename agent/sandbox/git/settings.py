"""The user's own git settings that commits in the sandbox need, since home is out of view there."""

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from inhouse.agent.workspace.git.repository import settings_at

IDENTITY = re.compile(r"(user|author|committer)\.(name|email)")
SHOWN = re.compile(
    r"core\.(autocrlf|eol|safecrlf|quotepath|commentchar)|init\.defaultbranch|merge\.(conflictstyle|ff)"
    r"|rebase\.auto(squash|stash)|filter\..+\.(clean|smudge|process|required)"
)
"""Any other setting might hold a secret, or name a program that the sandbox lacks."""
NAMED_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
"""The settings that name a file, each with that file's usual name."""
OVERRIDES = {
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
    "tag.forcesignannotated": "false",
    "core.editor": "true",
    "core.fsmonitor": "false",
    "core.splitindex": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
"""The sandbox has no keys, no terminal and no daemons, and the real repository looks after its own objects."""


def user_files(root: Path, place: Path) -> dict[str, str]:
    """Return the texts of `config` and of the files that it names, for a folder that commands see at `place`."""
    settings = {"include.path": "/etc/gitconfig"}
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    sources = {key: usual / name for key, name in NAMED_FILES.items()}
    for scope, key, value in settings_at(root, root):
        if scope not in ("system", "global"):
            continue
        if IDENTITY.fullmatch(key) or SHOWN.fullmatch(key):
            settings[key] = value
        elif key in sources:
            sources[key] = Path(os.path.expanduser(value))
    files = {}
    for key, source in sources.items():
        with contextlib.suppress(OSError):
            files[NAMED_FILES[key]] = os.fsdecode(source.read_bytes())
            settings[key] = str(place / NAMED_FILES[key])
    return files | {"config": as_config(settings)}


def identity_at(top: Path, root: Path) -> str:
    """Return the name and address that git uses in a checkout, as settings. They may come from a file out of view."""
    return as_config({key: value for _, key, value in settings_at(top, root) if IDENTITY.fullmatch(key)})


def as_config(settings: Mapping[str, str]) -> str:
    """Return settings in the form of git's files."""
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
        lines.append(f"\t{name} = {_quoted(value)}")
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
